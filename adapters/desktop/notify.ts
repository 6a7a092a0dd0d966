import { execFile } from 'node:child_process';
import { readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import pLimit from 'p-limit';
import type { Reply } from '../../commands/reply.js';
import { codeOf } from '../../core/errors.js';
import { SECOND } from '../../core/units.js';
import type { Log } from '../adapter.js';
import { fit } from '../chat/fit.js';
import { entities, plainMarkup, renderBlocks, terminalSpelling } from '../text.js';

const TITLE = 'hermes-keeper';
const MAX_BODY_CHARS = 2000;
const DEADLINE_MS = 5 * SECOND;
const BUS = 'org.freedesktop.DBus';
const DAEMON = 'org.freedesktop.Notifications';

/** The text arrives as arguments, so none of it is ever read as AppleScript. */
const APPLESCRIPT = ['on run argv', 'display notification (item 2 of argv) with title (item 1 of argv)', 'end run'];

/** Neither method throws: each logs why it failed, and gives false. macOS can neither replace nor withdraw. */
export interface Desktop {
  /** Stays on screen until dismissed, in place of the earlier notification with this key. */
  show(key: string, reply: Reply): Promise<boolean>;
  withdraw(key: string): Promise<boolean>;
}

function bodyOf(reply: Reply): string {
  const markup = plainMarkup(terminalSpelling);
  return renderBlocks(fit(reply, markup, MAX_BODY_CHARS), markup);
}

export function desktopNotifier(log: Log, env = process.env, platform = process.platform): Desktop {
  const remembered = new Map<string, string>();

  async function run(program: string, args: string[]): Promise<string> {
    try {
      return (await promisify(execFile)(program, args, { env, timeout: DEADLINE_MS })).stdout.trim();
    } catch (error) {
      const said = (error as { stderr?: string }).stderr?.trim() || 'no answer';
      throw new Error(codeOf(error) === 'ENOENT' ? `${program} is not installed` : `${program}: ${said}`);
    }
  }

  function call(name: string, method: string, ...args: string[]): Promise<string> {
    const path = `/${name.replaceAll('.', '/')}`;
    return run('gdbus', ['call', '--session', '-d', name, '-o', path, '-m', `${name}.${method}`, ...args]);
  }

  /** Ids start again with each daemon, so an id from an earlier one may now be another program's. */
  async function daemonNow(): Promise<string> {
    return Promise.all([call(BUS, 'GetId'), call(BUS, 'GetNameOwner', DAEMON)]).then(String, () => 'unknown');
  }

  /** The runtime folder is in memory, so it outlives a restart of the service and takes a write on a full disk. */
  const fileFor = (key: string): string | undefined =>
    env.XDG_RUNTIME_DIR && join(env.XDG_RUNTIME_DIR, `hermes-keeper-${encodeURIComponent(key)}.notification`);

  async function shownId(key: string): Promise<string | undefined> {
    const file = fileFor(key);
    const record = remembered.get(key) ?? (file && (await readFile(file, 'utf8').catch(() => '')));
    const [, id, daemon] = /^(\d+) (.+)$/.exec(record ?? '') ?? [];
    return id && daemon === (await daemonNow()) ? id : undefined;
  }

  async function show(key: string, reply: Reply): Promise<unknown> {
    if (platform === 'darwin')
      return run('osascript', [...APPLESCRIPT.flatMap((line) => ['-e', line]), TITLE, bodyOf(reply)]);
    // notify-send expands backslash escapes, and the daemon then reads markup.
    const body = entities(bodyOf(reply)).replaceAll('\\', '\\\\');
    const replace = `--replace-id=${(await shownId(key)) ?? 0}`;
    const flags = [
      `--app-name=${TITLE}`,
      '--icon=drive-harddisk',
      '--urgency=critical',
      '--expire-time=0',
      '--print-id',
    ];
    const record = `${await run('notify-send', [...flags, replace, '--', TITLE, body])} ${await daemonNow()}`;
    remembered.set(key, record);
    const file = fileFor(key);
    return file && writeFile(file, record).catch(() => log.debug(`${file} could not be written.`));
  }

  async function withdraw(key: string): Promise<void> {
    const id = await shownId(key);
    if (id) await call(DAEMON, 'CloseNotification', id);
    remembered.delete(key);
    const file = fileFor(key);
    if (file) await rm(file, { force: true });
  }

  // One at a time, so that a withdrawal sees the id of a notification that was still on its way.
  const limit = pLimit(1);
  const inTurn = (work: () => Promise<unknown>): Promise<boolean> =>
    limit(work).then(
      () => true,
      (error) => {
        log.warn(
          `A desktop notification failed (${error.message}). It needs a desktop session, and on Linux libnotify 0.8.`,
        );
        return false;
      },
    );

  return { show: (key, reply) => inTurn(() => show(key, reply)), withdraw: (key) => inTurn(() => withdraw(key)) };
}
