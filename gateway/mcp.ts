/** `hermes-keeper mcp`: one profile's host, for its agent. Hermes starts it, and ends it by closing its input. */
import { once } from 'node:events';
import { fstatSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { serveMcp } from '../adapters/mcp/server.js';
import type { Input } from '../commands/command.js';
import type { Reply } from '../commands/reply.js';
import { attempt, Refusal } from '../core/errors.js';
import { listProfiles } from '../core/home/profiles.js';
import { enterRoot } from './enter-root.js';
import type { LocalHost } from './host.js';
import { checkSettings, required, type Settings } from './settings.js';
import { VERSION } from './version.js';

export async function run({ values }: Input): Promise<number> {
  const checked = checkSettings(values);
  // A mistake in a bot's settings is no reason for the agent to forget.
  const settings = checked.settings ?? required(checked);
  enterRoot(settings);
  let host: Promise<LocalHost> | undefined;
  // Not the active profile, which is the terminal's choice and may change.
  const profile = settings.home.profile ?? 'default';
  const stranger = startedByOther(settings.root, profile);
  serveMcp(VERSION, profile, async (request) => {
    if (stranger)
      throw new Refusal(
        `These tools were set up for another profile. To give ${stranger} its own, run "hermes-keeper setup --mcp add", and restart Hermes.`,
      );
    host ??= openHost(settings);
    return withoutTrashPath(await (await host).run(request, { progress() {}, notice() {} }), settings);
  });
  await Promise.race([once(process.stdin, 'end'), once(process, 'SIGTERM'), once(process, 'SIGINT')]);
  await (await host)?.state.stop();
  return 0;
}

/**
 * A cloned profile has a copy of our entry, which names the original's home. Hermes sends our standard error to a log in
 * its own home, and that shows who started us. The default profile is no clone, and its gateway may serve the others.
 */
function startedByOther(root: string, own: string): string | undefined {
  const { dev, ino } = fstatSync(process.stderr.fd);
  return listProfiles(root).find(({ name, home }) => {
    const log = attempt(() => statSync(join(home, 'logs', 'mcp-stderr.log')));
    return ![own, 'default'].includes(name) && log?.dev === dev && log.ino === ino;
  })?.name;
}

/** Most of these processes are never called, so they do without it. */
async function openHost(settings: Settings): Promise<LocalHost> {
  const [{ LocalHost }, { Journal }] = await Promise.all([import('./host.js'), import('./journal.js')]);
  return new LocalHost(settings, new Journal(settings.stateDir));
}

/** A trash on another disk is the one place outside Hermes that a reply about conversations can name. */
function withoutTrashPath(reply: Reply, { trashDir }: Settings): Reply {
  if (!trashDir) return reply;
  return JSON.parse(JSON.stringify(reply).replaceAll(JSON.stringify(trashDir).slice(1, -1), 'KEEPER_TRASH_DIR'));
}
