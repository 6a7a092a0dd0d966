/** Transcript files whose session is in no store. Where a store may have lost rows, they are the only copy, and stay. */
import { messageOf } from '../errors.js';
import { readPolicy } from '../home/policy.js';
import { listProfiles, unreadableProfiles } from '../home/profiles.js';
import { assertUnderstood, hasStore, readStore } from '../sessions/store.js';
import { spellings, stemsOf } from '../sessions/transcripts.js';
import { inChunks } from '../sqlite/chunks.js';
import { DAY } from '../units.js';
import { DAMAGED_STORE } from './copies.js';
import { listIn, type Pass, type PlaceRule } from './places.js';
import { byAge, keep } from './sweep.js';

export const unclaimedTranscripts: PlaceRule = async (folder) => {
  const { work, profile, limits } = folder;
  const { retentionDays, retentionProblem } = readPolicy(work.settings, profile);
  const ageMs = limits.olderThanMs ?? (retentionDays ?? Number.NaN) * DAY;
  let claims: Claims | undefined;
  const reason = Number.isNaN(ageMs) ? retentionProblem : !hasStore(profile) && 'its profile has no database';
  return async ({ name, entry }) => {
    if (name === 'sessions.json' || /^(\.|request_dump_)/.test(name)) return undefined;
    if (reason) return keep(reason);
    claims ??= await folder.once(readClaims);
    const { stems, doubt, damagedAt } = claims;
    if (doubt) return keep(doubt);
    if (stemsOf(name).some((stem) => stems.has(stem))) return undefined;
    if (entry.modifiedAt < damagedAt) return keep('it is from before a database was damaged, and may be the only copy');
    // A new session's file can be written before its row.
    return byAge(entry.modifiedAt, Math.max(DAY, ageMs), work);
  };
};

interface Claims {
  /** Each session's id, as a file's name may spell it. */
  stems: Set<string>;
  /** Why no file can be called unclaimed. */
  doubt?: string;
  damagedAt: number;
}

/** Over all profiles, since two can share a folder. */
async function readClaims({ work }: Pass): Promise<Claims> {
  const claims: Claims = { stems: new Set(), damagedAt: 0 };
  if (unreadableProfiles(work.settings.root).length > 0) return { ...claims, doubt: 'a profile cannot be read' };
  for (const profile of listProfiles(work.settings.root)) {
    try {
      // A Hermes that loses its log halts its writes, and spills each chat to a file.
      const [retired] = listIn(profile.home, { name: 'state.db.retired-wal-*', type: 'any' });
      if (retired)
        return { ...claims, doubt: `Hermes halted its writes (${retired.name}), so it may be the only copy` };
      for (const { entry } of listIn(profile.home, { name: DAMAGED_STORE })) {
        claims.damagedAt = Math.max(claims.damagedAt, entry.modifiedAt);
      }
      await readStore(profile, (store) => {
        assertUnderstood(store);
        const ids = store.db
          .prepare<object, string>(
            'SELECT CAST(id AS TEXT) FROM sessions WHERE id NOT NULL AND rowid BETWEEN :first AND :last',
          )
          .pluck();
        return inChunks(store.db, 'sessions', work.signal, (range) => {
          for (const stem of ids.all(range).flatMap(spellings)) claims.stems.add(stem);
        });
      });
    } catch (error) {
      return { ...claims, doubt: `the database of ${profile.name} cannot be read: ${messageOf(error)}` };
    }
  }
  return claims;
}
