/** Files that belong to a conversation: its transcripts, and its spilled tool results. One goes only if none claims it. */
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { messageOf, unlessMissing } from '../errors.js';
import { readSchema } from '../history/store/schema.js';
import { findSpillNames, spillNamesIn } from '../history/store/spillover.js';
import { assertUnderstood, readStore, type Store } from '../history/store/store.js';
import { spellings, stemsOf } from '../history/store/transcripts.js';
import { trashFiles, undoFiles } from '../history/trash/files.js';
import { readLines, readParts } from '../history/trash/format.js';
import { readPolicy } from '../home/policy.js';
import { listProfiles, type Profile, unreadableProfiles } from '../home/profiles.js';
import { inChunks } from '../sqlite/chunks.js';
import { type PathEntry, yieldIfDue } from '../system/tree.js';
import { DAY, SECOND } from '../units.js';
import type { Work } from '../work.js';
import { type Loss, lossesIn, mayBeOnlyCopy } from './losses.js';
import type { Folder, Pass, PlaceRule } from './places.js';
import { byAge, keep } from './sweep.js';
import { readCopy } from './vanished.js';

/** An outline that cannot read every message in this time offers no spilled result. */
const QUICK_MS = 2 * SECOND;

export const unclaimedTranscripts: PlaceRule = (folder) => {
  // A new session's file can be written before its row.
  const ageMs = Math.max(DAY, folder.limits.olderThanMs ?? retentionIn(folder));
  return async (found) => {
    if (found.name === 'sessions.json' || /^(\.|request_dump_)/.test(found.name)) return undefined;
    const claims = await folder.once(sessionClaims);
    if (stemsOf(found.name).some((stem) => claims.names.has(stem))) return undefined;
    const doubt = doubtAbout(found, claims, folder);
    return doubt ? keep(doubt) : byAge(found.entry.modifiedAt, ageMs, folder.work);
  };
};

/** Hermes's own rule. No age that the user asks for shortens it. */
export const unclaimedSpill: PlaceRule = (folder) => {
  const ageMs = Math.max(DAY, retentionIn(folder), folder.limits.olderThanMs ?? 0);
  return async (found) => {
    const aged = byAge(found.entry.modifiedAt, ageMs, folder.work);
    if (aged.verdict === 'keep') return aged;
    const claims = await folder.once(spillClaims);
    const place = claims.names.get(found.name);
    const reason = place ? `a conversation in ${place} needs it` : doubtAbout(found, claims, folder);
    return reason ? keep(reason) : aged;
  };
};

function retentionIn({ work, profile }: Folder): number {
  const { retentionDays } = readPolicy(work.settings, profile);
  if (retentionDays === undefined) throw new Error('sessions.retention_days is not a number');
  return retentionDays * DAY;
}

interface Claims {
  /** What is claimed, and where the claim is. */
  names: Map<string, 'the store' | 'the trash' | 'a backup'>;
  /** The profiles that have a store with a session in it. */
  inUse: Set<string>;
  lastLoss?: Loss;
  /** Why no file can be called unclaimed. */
  doubt?: string;
}

/** Why a file that nothing claims may still be part of a conversation. */
function doubtAbout({ entry }: PathEntry, { doubt, lastLoss, inUse }: Claims, { profile }: Folder): string | undefined {
  if (doubt) return doubt;
  // Hermes may have named the file that it set aside in another time zone.
  if (lastLoss && entry.modifiedAt < lastLoss.setAsideAt + DAY) return mayBeOnlyCopy(lastLoss);
  return inUse.has(profile.name) ? undefined : 'it may be the only copy, since the database is missing or empty';
}

/** Each session's id, as a file's name may spell it. */
function sessionClaims({ work }: Pass): Promise<Claims> {
  return readClaims(work, ({ db }, { names }) => {
    const ids = db
      .prepare<object, string>(
        'SELECT CAST(id AS TEXT) FROM sessions WHERE id NOT NULL AND rowid BETWEEN :first AND :last',
      )
      .pluck();
    return inChunks(db, 'sessions', work.signal, (range) => {
      for (const stem of ids.all(range).flatMap(spellings)) names.set(stem, 'the store');
    });
  });
}

async function spillClaims({ work, quick }: Pass): Promise<Claims> {
  const signal = quick ? AbortSignal.any([work.signal, AbortSignal.timeout(QUICK_MS)]) : work.signal;
  const claims = await readClaims(work, (store, { names }) =>
    findSpillNames(store, signal, (name) => names.set(name, 'the store')),
  );
  for (const profile of claims.doubt ? [] : listProfiles(work.settings.root)) {
    for (const lines of trashedLines(work, profile)) {
      for (const name of spillNamesIn(lines)) if (!claims.names.has(name)) claims.names.set(name, 'the trash');
      await yieldIfDue(signal);
    }
    for (const path of storeCopies(profile)) {
      const note = (name: string): unknown => claims.names.has(name) || claims.names.set(name, 'a backup');
      // Nothing can be restored from one that SQLite cannot read.
      await readCopy(path, (db) => findSpillNames({ db, schema: readSchema(db) }, signal, note)).catch(() =>
        signal.throwIfAborted(),
      );
    }
  }
  return claims;
}

/** The copies of the store that Hermes makes outside a zip. One may be all that is left of a conversation. */
function storeCopies({ home }: Profile): string[] {
  const pathsIn = (folder: string): string[] =>
    (unlessMissing(() => readdirSync(folder)) ?? []).map((name) => join(folder, name));
  return [
    ...pathsIn(join(home, 'state-snapshots')).map((snapshot) => join(snapshot, 'state.db')),
    ...pathsIn(home).filter((path) => /\/state\.db\.pre-update-emergency-[^/]*\.bak$/.test(path)),
  ];
}

/** A damaged part is passed by, since nothing can be restored from it. */
function* trashedLines({ settings }: Work, profile: Profile): Generator<Buffer | undefined> {
  for (const { path } of [...trashFiles(settings, profile), ...undoFiles(settings, profile)]) {
    for (const part of readParts(path)) yield part && readLines(path, part.place);
  }
}

/** Over all profiles: two can share a folder, and a cloned one names the files of its original. */
async function readClaims({ settings }: Work, read: (store: Store, claims: Claims) => Promise<void>): Promise<Claims> {
  const claims: Claims = { names: new Map(), inUse: new Set() };
  if (unreadableProfiles(settings.root).length > 0) return { ...claims, doubt: 'a profile cannot be read' };
  for (const profile of listProfiles(settings.root)) {
    try {
      for (const loss of lossesIn(profile.home)) {
        // A Hermes that loses its log halts its writes, and from then on saves each conversation to a file.
        if (loss.name.includes('.retired-wal-'))
          return { ...claims, doubt: `Hermes halted its writes (${loss.name}), so it may be the only copy` };
        if (loss.setAsideAt > (claims.lastLoss?.setAsideAt ?? 0)) claims.lastLoss = loss;
      }
      await readStore(profile, (store) => {
        assertUnderstood(store);
        if (store.db.prepare('SELECT 1 FROM sessions').get()) claims.inUse.add(profile.name);
        return read(store, claims);
      });
    } catch (error) {
      return { ...claims, doubt: `the database of ${profile.name} cannot be read: ${messageOf(error)}` };
    }
  }
  return claims;
}
