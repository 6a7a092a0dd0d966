import { readPolicy } from '../../home/policy.js';
import type { Profile } from '../../home/profiles.js';
import { inChunks } from '../../sqlite/chunks.js';
import { DAY, SECOND } from '../../units.js';
import type { RootSettings, Work } from '../../work.js';
import { readConversations, UNWEIGHED } from './chains.js';
import { lastActivity, PLAUSIBLE } from './filters.js';
import { isPinned, readOwnPins } from './pins.js';
import { autoSelection, pruneRule, retentionOf } from './rule.js';
import { hasColumn, type Schema } from './schema.js';
import { assertUnderstood, readStore, type Store } from './store.js';

/** What Hermes's own pruner, which `sessions.auto_prune` turns on, would do to a store. Plain JSON. */
export interface HermesPruner {
  /** Its rule takes what ours keeps, today or once such a session is old enough. */
  takesMore: boolean;
  /** It deletes the old first part of a conversation that is still in use. */
  cutsChains: boolean;
  /** A pin does not stop it. Also true of a Hermes that has no pins. */
  ignoresPins: boolean;
  /** It goes by when a session began, so it deletes a long one that ended yesterday. */
  agesByStart: boolean;
  /** How many sessions are pinned now. */
  pinned: number;
  /** How many sessions it would delete today that ours keeps. */
  extraSessions: number;
  /** When it last ran, in milliseconds. Absent if it never has. */
  lastPrunedAt?: number;
}

/**
 * Hermes's rule by schema. Up to 22 (release 0.19.0): ended, and begun before the cutoff. At 26: ended, and no message
 * since the cutoff. Later, with the runtime ledger: our rule. Any other schema counts as the older, which takes more.
 */
export function hermesRule(
  schema: Schema,
): Pick<HermesPruner, 'takesMore' | 'cutsChains' | 'ignoresPins' | 'agesByStart'> {
  const careful =
    schema.version > 26 && schema.tables.has('session_admissions') && hasColumn(schema, 'sessions', 'pinned');
  const agesByStart = !careful && (schema.version < 26 || !hasColumn(schema, 'sessions', 'last_activity_at'));
  return { takesMore: !careful, cutsChains: !careful, ignoresPins: !careful, agesByStart };
}

/** SQL: whether Hermes's rule matches the session `s`, before any guard on its chain. It reads `:cutoff`, in seconds. */
export function hermesTakes(store: Store): string {
  const { takesMore, agesByStart } = hermesRule(store.schema);
  const newestMessage = agesByStart ? 'NULL' : '(SELECT max(timestamp) FROM messages WHERE session_id = s.id)';
  const isOld = takesMore
    ? `coalesce(${newestMessage}, s.started_at) < :cutoff`
    : `${lastActivity(store)} < :cutoff AND s.pinned IS NOT TRUE`;
  return `(s.ended_at IS NOT NULL AND ${isOld})`;
}

/** Whether Hermes prunes by itself. Some releases do with no key set, and only their mark in the store shows it. */
export function isArmed(settings: RootSettings, store: Store): boolean {
  const { hermesPrunes, origin } = readPolicy(settings, store.profile);
  return hermesPrunes || (origin === 'default' && lastPrunedAt(store) !== undefined);
}

/** It only reads. Undefined if there is no store. */
export function readHermesPruner(work: Work, profile: Profile): Promise<HermesPruner | undefined> {
  return readStore(profile, async (store) => {
    assertUnderstood(store);
    const rule = hermesRule(store.schema);
    // No Hermes reads our own list.
    if (readOwnPins(profile).size > 0) [rule.takesMore, rule.ignoresPins] = [true, true];
    return {
      ...rule,
      pinned: await countPinned(store, work),
      extraSessions: rule.cutsChains ? await countExtra(store, work) : 0,
      lastPrunedAt: lastPrunedAt(store),
    };
  });
}

async function countPinned(store: Store, { signal }: Work): Promise<number> {
  const sql = `SELECT count(*) FROM sessions AS s WHERE rowid BETWEEN :first AND :last AND ${isPinned(store)}`;
  const query = store.db.prepare<object, number>(sql).pluck();
  let pinned = 0;
  await inChunks(store.db, 'sessions', signal, (range) => {
    pinned += query.get(range) ?? 0;
  });
  return pinned;
}

async function countExtra(store: Store, work: Work): Promise<number> {
  const days = retentionOf(work.settings, store.profile).days;
  const sql = `SELECT id FROM sessions AS s WHERE rowid BETWEEN :first AND :last AND ${hermesTakes(store)}`;
  const old = store.db.prepare<object, string>(sql).pluck();
  const cutoff = (work.now() - days * DAY) / SECOND;
  const taken = new Set<string>();
  await inChunks(store.db, 'sessions', work.signal, (range) => {
    for (const id of old.all({ ...range, cutoff })) taken.add(id);
  });

  let extra = 0;
  await readConversations(
    store,
    pruneRule(store, autoSelection(days, work.now())),
    work,
    ({ hold, sessions }) => {
      if (hold) extra += sessions.filter(({ id }) => taken.has(id)).length;
    },
    UNWEIGHED,
  );
  return extra;
}

function lastPrunedAt({ db, schema }: Store): number | undefined {
  if (!schema.tables.has('state_meta')) return undefined;
  const seconds = db
    .prepare<[], number>(
      `SELECT CAST(value AS REAL) AS seconds FROM state_meta WHERE key = 'last_auto_prune' AND seconds ${PLAUSIBLE}`,
    )
    .pluck()
    .get();
  return seconds ? Math.round(seconds * SECOND) : undefined;
}
