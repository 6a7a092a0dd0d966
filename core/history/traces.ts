/** Where the text of an erased conversation may remain, in places that are not ours to change. It only looks. */
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { attempt } from '../errors.js';
import type { Profile } from '../home/profiles.js';
import { LISTED } from '../sqlite/open.js';
import type { Work } from '../work.js';
import { listBackups } from './search/backups.js';
import { readStore } from './store/store.js';

export interface Traces {
  /** The erased sessions that have rows in Hermes's ledger, with what was asked and answered. */
  inLedger: string[];
  backups: number;
  hasLogs: boolean;
}

export async function findTraces(work: Work, profile: Profile, ids: string[]): Promise<Traces> {
  const sql = `SELECT DISTINCT target_session_id FROM session_admissions WHERE target_session_id ${LISTED}`;
  const inLedger = await readStore(profile, ({ db, schema }) =>
    schema.tables.has('session_admissions') ? db.prepare<[string], string>(sql).pluck().all(JSON.stringify(ids)) : [],
  ).catch(() => []);
  return {
    inLedger: inLedger ?? [],
    backups: listBackups(work.settings, profile).length,
    hasLogs: (attempt(() => readdirSync(join(profile.home, 'logs')).length) ?? 0) > 0,
  };
}
