import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { accessSync, constants, statSync } from 'node:fs';
import { delimiter, resolve } from 'node:path';
import type { Profile } from '../../home/profiles.js';
import { sumOver } from '../../sqlite/chunks.js';
import { sizeOf, slackBytes } from '../../sqlite/size.js';
import { readDisk } from '../../system/disk.js';
import { HOUR } from '../../units.js';
import type { Work } from '../../work.js';
import { hasLegacyIndex } from '../store/schema.js';
import { assertUnderstood, readStore, type Store } from '../store/store.js';
import { measureIndexes } from '../store/weights.js';
import { HIDDEN_HOLDER, hermesPresence } from './outlook.js';
import { isHeld } from './room.js';

/** Moving to the compact index layout is left to Hermes, because the layout must match the installed release. */

export interface Conversion {
  /** False if the layout is compact already. */
  needed: boolean;
  /** The Hermes that last opened the store has no command for it. */
  hermesTooOld: boolean;
  gainBytes: number;
  /** With room for the new index but not for a rewrite, the gain is left as free pages. */
  vacuum: boolean;
  /** How much more free space it needs before it can start. */
  shortBytes: number;
  /** What must be stopped first. */
  running?: string;
  /** A snapshot holds the store, so converting it would only use more space. */
  held?: true;
}

const ROOM_SHARE_WITHOUT_VACUUM = 0.3;
const DEADLINE_MS = 12 * HOUR;

/** The compact layout, and the command that moves to it, came with this schema. */
const FIRST_VERSION_THAT_CONVERTS = 23;
/** What Python's argument parser exits with when it does not know a command. */
const UNKNOWN_COMMAND = 2;

/** Undefined if there is no store. */
export function planConversion(work: Work, profile: Profile): Promise<Conversion | undefined> {
  return readStore(profile, (store) => conversionOf(store, work));
}

export async function conversionOf(store: Store, work: Work): Promise<Conversion> {
  assertUnderstood(store);
  const { db, schema } = store;
  const interrupted = [...schema.tables.keys()].some((table) => table.startsWith('fts_v22_trash'));
  const hermesTooOld = schema.version < FIRST_VERSION_THAT_CONVERTS && !interrupted;
  if (!hasLegacyIndex(schema) && !interrupted) {
    return { needed: false, hermesTooOld, gainBytes: 0, vacuum: false, shortBytes: 0 };
  }

  const indexes = await measureIndexes(store, work.signal);
  const toolBytes = await sumOver(db, 'messages', "iif(role = 'tool', octet_length(content), 0)", work.signal);
  const textBytes = await sumOver(db, 'messages', 'octet_length(content)', work.signal);
  const size = sizeOf(db);
  const { freeBytes } = readDisk(store.path);
  const presence = hermesPresence(work, store.profile, store.path);
  return {
    needed: true,
    hermesTooOld,
    // The compact layout keeps no copy of the text, and leaves tool output out of the trigram index.
    gainBytes: Math.round(slackBytes(size) + indexes.copyBytes + (indexes.trigramBytes * toolBytes) / (textBytes || 1)),
    vacuum: freeBytes >= size.fileBytes,
    shortBytes: Math.max(0, ROOM_SHARE_WITHOUT_VACUUM * size.fileBytes - freeBytes),
    running: presence?.kind === 'running' ? presence.who : store.alone === false ? HIDDEN_HOLDER : undefined,
    ...(isHeld(store.path) && { held: true }),
  };
}

/** The profile is always named, or Hermes would pick its active one. */
export function hermesArguments(profile: Profile, vacuum: boolean): string[] {
  return ['-p', profile.name, 'sessions', 'optimize-storage', ...(vacuum ? [] : ['--no-vacuum'])];
}

export function findHermes(bin: string): string | undefined {
  const folders = bin.includes('/') ? [''] : (process.env.PATH ?? '').split(delimiter).filter(Boolean);
  return folders.map((folder) => resolve(folder, bin)).find(isExecutable);
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** Runs Hermes's command, and says how it failed if it did. Its output is read for a percentage and never repeated. */
export async function runConversion(
  work: Work,
  profile: Profile,
  bin: string,
  vacuum: boolean,
): Promise<string | undefined> {
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith('KEEPER_'));
  const child = spawn(bin, [...hermesArguments(profile, vacuum), '--yes'], {
    env: { ...Object.fromEntries(inherited), HERMES_HOME: work.settings.root, PYTHONUNBUFFERED: '1' },
    stdio: ['ignore', 'pipe', 'ignore'],
    timeout: DEADLINE_MS,
  });
  const step = 'Hermes is rebuilding the search index';
  work.progress({ step });
  child.stdout.setEncoding('utf8').on('data', (text: string) => {
    const percent = [...text.matchAll(/(\d{1,3})(?:\.\d+)?%/g)].at(-1)?.[1];
    if (percent) work.progress({ step, done: Number(percent), total: 100 });
  });
  // Hermes picks up where it was stopped.
  const cancel = (): boolean => child.kill();
  work.signal.addEventListener('abort', cancel);
  if (work.signal.aborted) cancel();
  try {
    const [status] = await once(child, 'exit');
    if (status === 0) return undefined;
    if (status === UNKNOWN_COMMAND) return 'does not know that command. Update Hermes';
    return status === null ? 'was stopped before it finished' : `failed with exit code ${status}`;
  } finally {
    work.signal.removeEventListener('abort', cancel);
    child.stdout.destroy();
  }
}
