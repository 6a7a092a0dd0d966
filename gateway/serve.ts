/** The bot, put together: the chat connections, the router, this host and its watcher, and the fleet if there is Redis. */
import type { Input } from '../commands/command.js';
import { COMMANDS } from '../commands/registry.js';
import { UsageError } from '../core/errors.js';
import { Channels } from './alerts/channels.js';
import { Chat } from './chat.js';
import { enterRoot, isRootless } from './enter-root.js';
import { connectPlatforms } from './platforms.js';
import { Router } from './router.js';
import { Service } from './service.js';
import { loadSettings, type Settings, variableOf } from './settings.js';
import { VERSION } from './version.js';

export async function run(input: Input): Promise<number> {
  const settings = loadSettings(input.values);
  const service = new Service(settings);
  const { log, journal } = service;
  await service.listen();
  const rootless = isRootless(settings);
  if (rootless) checkRootless(settings);
  else enterRoot(settings);

  const connections = await connectPlatforms(settings, log);
  const channels = new Channels(
    connections,
    journal,
    log,
    settings.host,
    settings.hermesSend.length > 0 ? settings : undefined,
  );
  service.channels = channels;
  await service.open(!rootless);
  const { host, redis } = service;
  const gateway = redis && (await (await import('./fleet/gateway.js')).openGateway(service, redis, channels));
  channels.inFleet = () => Boolean(gateway?.fleet.workers().length);
  const chat = new Chat(new Router(host, gateway?.fleet, COMMANDS), channels, log);
  for (const connection of connections) connection.adapter.start(chat.inboxFor(connection));
  service.watch(channels);
  const platforms =
    [
      ...settings.platforms.map(({ platform }) => platform),
      ...settings.hermesSend.map((name) => `${name} through Hermes`),
    ].join(', ') || 'no chat platform';
  log.info(
    `hermes-keeper ${VERSION} is serving ${host ? settings.root : 'a fleet'} as ${settings.host}, with ${platforms}.`,
  );

  await service.signalled;
  await service.stop(async (jobsEnded) => {
    await Promise.all([jobsEnded, gateway?.stop()]);
    await chat.drain();
    await Promise.all(connections.map(({ adapter }) => adapter.stop()));
  });
  return 0;
}

function checkRootless({ root, stateDirIsExplicit, platforms }: Settings): void {
  const missing = [
    ...(stateDirIsExplicit ? [] : ['KEEPER_STATE_DIR, for its journal']),
    ...platforms
      .filter(({ receive }) => receive === undefined)
      .map(
        ({ platform }) => `${variableOf(platform, 'RECEIVE')}, since it cannot tell whether Hermes shares the token`,
      ),
  ];
  if (missing.length > 0) {
    throw new UsageError(
      `There is no Hermes data root at ${root}. Set HERMES_HOME; or, for a gateway without one, set ${missing.join(', and ')}.`,
    );
  }
}
