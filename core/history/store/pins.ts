/**
 * Hermes 0.19 and older have no pins, so we keep our own list there. It is in the profile's home, and so follows a
 * rename. It still counts after Hermes is updated, until `handOverPins` has moved it into the store.
 */
import { mkdirSync, readFileSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { attempt, codeOf, isDiskFull, Refusal, unlessMissing } from '../../errors.js';
import type { Profile } from '../../home/profiles.js';
import { saveText, syncPath } from '../../system/save.js';
import { sessionColumn } from './schema.js';
import type { Store } from './store.js';

const VERSION = 1;

const listPath = ({ home }: Profile): string => join(home, 'keeper', 'pins.json');

/** The ids of the sessions in our list. It refuses a list that cannot be read, since that may name any session. */
export function readOwnPins(profile: Profile): Set<string> {
  const path = listPath(profile);
  const refuse = (problem: string, fix: string): Refusal =>
    new Refusal(`The list of pins, ${path}, ${problem}. Every conversation is kept until you ${fix}.`);
  let text: string | undefined;
  try {
    // Trimming also takes away a byte order mark.
    text = unlessMissing(() => readFileSync(path, 'utf8'))?.trim();
  } catch (error) {
    throw refuse(`cannot be read (${codeOf(error)})`, 'make it readable');
  }
  if (!text) return new Set();
  const { version, sessions }: { version?: unknown; sessions?: unknown } = attempt(() => JSON.parse(text)) ?? {};
  if (typeof version === 'number' && version > VERSION) throw refuse('is from a newer release', 'update hermes-keeper');
  if (version === VERSION && Array.isArray(sessions) && sessions.every((id) => typeof id === 'string')) {
    return new Set(sessions);
  }
  throw refuse('is damaged', 'repair it, or delete it and pin again');
}

export function addOwnPins(profile: Profile, ids: string[]): void {
  const pins = readOwnPins(profile);
  if (ids.some((id) => !pins.has(id))) save(profile, new Set([...pins, ...ids]));
}

export function removeOwnPins(profile: Profile, ids: string[]): void {
  const pins = readOwnPins(profile);
  if (ids.filter((id) => pins.delete(id)).length > 0) save(profile, pins);
}

function save(profile: Profile, pins: Set<string>): void {
  const path = listPath(profile);
  try {
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    saveText(path, `${JSON.stringify({ version: VERSION, sessions: [...pins] }, undefined, 2)}\n`);
    for (const folder of [dirname(path), profile.home]) syncPath(folder);
  } catch (error) {
    if (isDiskFull(error)) throw new Refusal('The disk is too full to save the pin. Run reclaim, then try again.');
    throw new Refusal(`The list of pins, ${path}, cannot be written (${codeOf(error)}).`);
  }
}

/** Gives a function that gives the list as it is now. It looks at the file once in each stretch of synchronous work. */
function pinWatcher(profile: Profile): () => Set<string> {
  let known: { stamp: string; pins: Set<string> } | undefined;
  let isFresh = false;
  return () => {
    if (known && isFresh) return known.pins;
    const stat = attempt(() => statSync(listPath(profile)));
    const stamp = `${stat?.ino} ${stat?.size} ${stat?.ctimeMs}`;
    if (stamp !== known?.stamp) known = { stamp, pins: readOwnPins(profile) };
    isFresh = true;
    queueMicrotask(() => {
      isFresh = false;
    });
    return known.pins;
  };
}

/** SQL: whether the session `s` is pinned, by Hermes or in our list. It is for the connection `db` only. */
export function isPinned({ db, schema, profile }: Pick<Store, 'db' | 'schema' | 'profile'>): string {
  const pins = pinWatcher(profile);
  // A list that cannot be read is refused now, before any work begins.
  pins();
  db.function('has_own_pin', (id) => Number(pins().has(id as string)));
  return `(${sessionColumn(schema, 'pinned')} IS TRUE OR has_own_pin(s.id))`;
}
