import type { Log } from '../adapters/adapter.js';
import { COMMANDS } from '../commands/registry.js';
import { UsageError } from '../core/errors.js';
import { listProfiles } from '../core/home/profiles.js';
import { Chat } from './chat/chat.js';
import { type Connection, Poster } from './chat/poster.js';
import { Desk, type Hosts } from './desk/desk.js';
import { enterRoot, isRootless } from './enter-root.js';
import { ownHosts } from './host/own.js';
import { connectPlatforms } from './platforms.js';
import { variableOf } from './settings/platforms.js';
import type { Settings } from './settings.js';
import { openStation, type Station } from './station.js';
import { homesOf } from './watch/alert.js';

export interface Service {
  station: Station;
  connections: Connection[];
  poster: Poster;
  stop(): Promise<void>;
}

/** The bot, put together: chat connections, the desk, this host and its watcher, and the fleet if there is Redis. */
export async function startService(settings: Settings, log: Log): Promise<Service> {
  const rootless = isRootless(settings);
  if (rootless) checkRootless(settings);
  else enterRoot(settings);

  const connections = await connectPlatforms(settings, log);
  const station = await openStation(settings, log, !rootless);
  const { journal, redis, runtime } = station;
  const poster = new Poster(connections, journal, log);
  let hosts: Hosts = ownHosts(settings, runtime);
  if (redis) {
    const { checkIntervalMs } = settings;
    const homes = (): ReturnType<typeof homesOf> => homesOf(settings, listProfiles(settings.root));
    const { openGateway } = await import('./fleet/gateway.js');
    hosts = await openGateway({
      own: hosts,
      redis,
      journal,
      poster,
      homes,
      checkIntervalMs,
      log,
    });
  }
  const chat = new Chat(new Desk(hosts, COMMANDS), log);
  for (const { adapter, settings: own } of connections) adapter.start(chat.inboxFor(own));
  station.watch(poster);

  const stop = async (): Promise<void> => {
    await Promise.all([station.windDown(), hosts.stop()]);
    await chat.drain();
    await Promise.all(connections.map(({ adapter }) => adapter.stop()));
    station.close();
  };
  return { station, connections, poster, stop };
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
