import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { Journal } from '../../gateway/journal.js';
import { keeper } from './cli.js';
import { addInstall } from './installs.js';
import { standIn } from './platforms/index.js';
import { until } from './processes.js';
import { startRedis } from './redis.js';
import { scratch, writeFiles } from './root.js';
import { launch, serveOn } from './service.js';
import { buildStore, oldAndNew } from './store.js';

/** What a job shows while `holdLock(root)` keeps it running. */
export const HELD = 'Waiting for another job';

/** A root that raises no alert, with `old` sessions to prune and one orphaned install for `pm gc`. */
export function quietRoot(old = 3) {
  const root = writeFiles(scratch(), { 'config.yaml': 'sessions:\n  auto_prune: false\n' });
  buildStore(root, { sessions: oldAndNew(old, 1, 3) });
  const orphan = addInstall(root, join(root, 'gone'));
  return { root, store: join(root, 'state.db'), hasOrphan: () => existsSync(orphan) };
}

/** The jobs in a root's journal, oldest first, as `title: state`. */
export function jobsAt(root) {
  const jobs = [...new Journal(join(root, 'keeper')).all('job').values()];
  return jobs.sort((a, b) => a.at - b.at).map(({ title, state }) => `${title}: ${state}`);
}

/** How many receipts a root's host has yet to see delivered. */
export const receiptsAt = (root) => new Journal(join(root, 'keeper')).all('receipt').size;

export const timesSaid = (chat, text) => chat.messages.filter((message) => message.text.includes(text)).length;

/**
 * A real Redis and a chat stand-in, with the means to start a gateway and workers on them. Each has `start()`, for
 * after it has been stopped. A host counts as silent after 3.5 s.
 */
export async function fleetOn(platform = 'telegram', redis = undefined, settings = {}) {
  const chat = await standIn(platform);
  redis ??= await startRedis();
  const env = { KEEPER_REDIS_URL: redis.url, KEEPER_CHECK_INTERVAL: '500ms', KEEPER_DISK_WARNINGS: 'off', ...settings };
  const stateDir = scratch();
  const rootless = { HERMES_HOME: undefined, KEEPER_STATE_DIR: stateDir };

  async function restartable(fields, start) {
    const member = { ...fields, start: async () => Object.assign(member, { process: await start() }) };
    member.stop = (signal) => member.process.stop(signal);
    return member.start();
  }

  return {
    chat,
    redis,
    env,
    /** Named `hub`. It has no data root unless it is given one. */
    gateway(data = undefined) {
      const own = { ...env, KEEPER_HOST: 'hub', [`KEEPER_${platform.toUpperCase()}_RECEIVE`]: 'true' };
      return restartable(data, () => serveOn(chat, data?.root ?? stateDir, { ...own, ...(!data && rootless) }));
    },
    worker: (name, data = quietRoot(), own = {}) =>
      restartable(data, () => launch('worker', data.root, { ...env, KEEPER_HOST: name, ...own })),
    /** The CLI on a machine that has neither a data root nor the gateway's journal. */
    cli: (text, own = {}) => keeper(scratch(), text.split(' '), { env: { ...env, HERMES_HOME: undefined, ...own } }),
    /** Repeats a harmless command until the reply matches, as after a restart. */
    eventually: (text, pattern) =>
      until(async () => {
        chat.say(text);
        const reply = await chat.next(/Host \w+$|seen .* ago|not run|No host|no host|was lost\./);
        if (pattern.test(reply.text)) return reply;
        await new Promise((resolve) => setTimeout(resolve, 250));
      }),
  };
}
