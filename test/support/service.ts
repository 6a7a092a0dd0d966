import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Journal } from '../../gateway/journal.js';
import { BIN, envFor } from './cli.js';
import { mountFilesystem } from './mount.js';
import { start, until } from './processes.js';
import { writeFiles } from './root.js';
import { buildStore, oldAndNew } from './store.js';

/** The settings that connect the service to a stand-in, with its admin and its channel as home. */
export function settingsFor(chat, { home = true } = {}) {
  const prefix = `KEEPER_${chat.platform.toUpperCase()}`;
  return { ...chat.env, [`${prefix}_ADMINS`]: chat.admin, ...(home && { [`${prefix}_HOME_CHANNEL`]: chat.channel }) };
}

/** Starts the built program's `serve` or `worker`, checking five times a second, and waits until it is up. */
export async function launch(program, root, env = {}) {
  const quick = { KEEPER_CHECK_INTERVAL: '200ms', KEEPER_LOG_LEVEL: 'debug', KEEPER_AUTO_GC: 'off' };
  const service = start(process.execPath, [BIN, program], { env: envFor(root, { ...quick, ...env }) });
  await until(() => /is serving|has joined/.test(service.output) || service.child.exitCode !== null);
  if (service.child.exitCode !== null) throw new Error(`${program} exited: ${service.output}`);
  return service;
}

/** `serve`, connected to a stand-in. */
export async function serveOn(chat, root, env = {}) {
  const service = await launch('serve', root, { ...settingsFor(chat), ...env });
  await chat.connected();
  return service;
}

/** A data root on a filesystem so small that it counts as low, with old and recent sessions. */
export function lowRoot({ type = 'tmpfs', megabytes = 128, config = 'model: test\n', old = 20, recent = 5 } = {}) {
  const root = join(mountFilesystem(type, megabytes), 'hermes');
  buildStore(root, { sessions: oldAndNew(old, recent) });
  return writeFiles(root, { 'config.yaml': config });
}

export const configOf = (home) => readFileSync(join(home, 'config.yaml'), 'utf8');
export const snoozeFile = (home) => join(home, '.auto_prune_prompt.json');

/** Sends a command, and waits for the message that matches. */
export function ask(chat, text, pattern, event) {
  chat.say(text, event);
  return chat.next(pattern);
}

/** Waits until a running service has begun `count` more checks, going by the readings in its journal. */
export async function checks(root, count) {
  const journal = new Journal(join(root, 'keeper'));
  const seen = new Set();
  await until(() => {
    const reading = journal.get('samples', 'default')?.at(-1);
    return reading && seen.add(reading.at).size >= count;
  });
}
