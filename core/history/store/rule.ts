import { attempt, messageOf } from '../../errors.js';
import { DEFAULTS } from '../../home/config.js';
import { readPolicy } from '../../home/policy.js';
import type { Profile } from '../../home/profiles.js';
import { OFF, readEntries } from '../../home/rules-file.js';
import { DAY, HOUR, SECOND } from '../../units.js';
import type { RootSettings } from '../../work.js';
import { type Clause, type Filters, lastActivity, matching, PLAUSIBLE } from './filters.js';
import { isPinned } from './pins.js';
import { hasColumn, type Schema, sessionColumn } from './schema.js';
import type { Store } from './store.js';

/** Which sessions a prune is to take. Plain JSON. */
export interface Selection {
  /** `older-than` is the cutoff. */
  filters: Filters;
  includeArchived: boolean;
  /** Also those that never ended and are idle past the cutoff. See `isOpenChat` for which keep their rows. */
  includeOpen?: boolean;
  onlyArchived?: boolean;
  /** Only these, whatever their age, open or archived. */
  named?: Named;
}

export interface Named {
  /** Whole session ids. Each stands for its conversation. */
  ids: string[];
  /** The highest message id when they were named. A conversation that has gone on since then stays. */
  lastId: number;
}

export function newestMessageId({ db }: Store): number {
  return db.prepare<[], number>('SELECT ifnull(max(id), 0) FROM messages').pluck().get() as number;
}

/** Why a session stays. */
export type Hold = 'recent' | 'filtered' | 'pinned' | 'busy' | 'open' | 'archived' | 'linked' | 'emptied';

/** For reports, which a broken config should not stop. With a `problem`, `days` is only Hermes's default: delete nothing by it. */
export function retentionOf(settings: RootSettings, profile: Profile): { days: number; problem?: string } {
  const usual = DEFAULTS.sessions.retention_days;
  try {
    const { retentionDays = usual, retentionProblem } = readPolicy(settings, profile);
    return { days: retentionDays, problem: retentionProblem };
  } catch (error) {
    return { days: usual, problem: messageOf(error) };
  }
}

/** Whoever has said by rule which chats may go, and has not turned auto-prune on, wants the others kept. */
export function keepsOtherChats(settings: RootSettings, profile: Profile): boolean {
  const entries = attempt(() => readEntries(settings.root)) ?? [];
  const hasRule = entries.some(
    (rule) =>
      rule.name.startsWith('sessions ') && !OFF.test(rule.value) && (rule.profile ?? profile.name) === profile.name,
  );
  return hasRule && readPolicy(settings, profile).autoPrune !== 'on';
}

/** What auto-prune takes. */
export function autoSelection(retentionDays: number, now: number): Selection {
  return { filters: { 'older-than': now - retentionDays * DAY }, includeArchived: true };
}

/**
 * The sources whose idle sessions Hermes itself closes. Any other may be a chat that somebody comes back to. Hermes
 * goes by the stored source here, so it closes no `local` chat, whatever its surface.
 */
const AUTOMATION = "('cli', 'cron', 'kanban', 'acp', 'api_server', 'subagent', 'tool', 'recovered')";

/** Whether no person took part in a conversation. */
export const isAutomation = ({ source }: { source: string }): boolean =>
  ['cron', 'subagent', 'tool', 'kanban'].includes(source);

/** An older Hermes takes no lease for a turn, so a session that is open and was active this lately may be in one. */
const LONGEST_TURN_MS = HOUR;

/**
 * SQL: whether the session `s` is the one through which Hermes's own interface talks to a bot. It starts hidden, but
 * compression moves its title to a session that is not.
 */
export function isBotChat(schema: Schema): string {
  return `(${sessionColumn(schema, 'title')} IS 'Bot Chat')`;
}

/** SQL: whether Hermes may still route messages to the session `s`. Closing or deleting its row would break that. */
export function isOpenChat(schema: Schema): string {
  return `(s.ended_at IS NULL AND (s.source NOT IN ${AUTOMATION} OR ${isBotChat(schema)}))`;
}

/** SQL: whether Hermes holds a lock, a lease or an unfinished task for the session `s`. It reads `:now`, in seconds. */
export function isMidTurn(schema: Schema): string {
  const has = (table: string, column: string, condition: string): string =>
    schema.tables.has(table) ? `EXISTS (SELECT 1 FROM ${table} WHERE ${column} = s.id AND ${condition})` : 'FALSE';
  return `(${has('compression_locks', 'session_id', 'expires_at > :now')}
    OR ${has('session_turn_leases', 'conversation_id', 'expires_at > :now')}
    OR ${has('session_admissions', 'target_session_id', "status IS NOT 'terminal'")}
    OR ${has('worker_executions', 'session_id', "status IS NOT 'terminal'")})`;
}

/** SQL: whether the session `s` may be in a turn of which the store has no record. It reads `:now`. */
function mayBeMidTurn(store: Store): string {
  return `(s.ended_at IS NULL AND ${lastActivity(store)} > :now - ${LONGEST_TURN_MS / SECOND})`;
}

/** SQL: a Hermes that takes no lease for a turn is in one while a recent message still waits for its answer. */
function awaitsAnswer(schema: Schema): string {
  if (schema.tables.has('session_turn_leases')) return 'FALSE';
  const calls = hasColumn(schema, 'messages', 'tool_calls') ? 'tool_calls IS NOT NULL' : 'FALSE';
  return `s.ended_at IS NULL AND (
    SELECT (role IN ('user', 'tool') OR ${calls}) AND timestamp > :now - ${HOUR / SECOND}
    FROM messages WHERE session_id = s.id AND timestamp ${PLAUSIBLE} ORDER BY timestamp DESC, id DESC LIMIT 1)`;
}

/**
 * The rule for a change that does not ask whether a session is idle: only a filter, a pin or a turn holds it. One
 * session that is held holds its whole conversation. It reads `:now`.
 */
export function anyAgeRule(store: Store, filters: Filters): Clause {
  const { sql, values } = matching(store, filters);
  return {
    values,
    sql: `CASE
      WHEN (${sql}) IS NOT TRUE THEN 'filtered'
      WHEN ${isPinned(store)} THEN 'pinned'
      WHEN ${isMidTurn(store.schema)} OR ${awaitsAnswer(store.schema)} THEN 'busy'
    END`,
  };
}

/** The prune rule for one session: its Hold, or NULL if it may go. It reads `:now`, in seconds. */
export function pruneRule(store: Store, selection: Selection): Clause {
  const { named, onlyArchived } = selection;
  const { sql, values } = named ? namedRule(store, selection.filters, named) : ageRule(store, selection);
  return { sql: onlyArchived ? `iif(${sessionColumn(store.schema, 'archived')}, ${sql}, 'filtered')` : sql, values };
}

/** It does not look at the ids, since a session may belong to a named conversation under any id. See `namedJudge`. */
function namedRule(store: Store, filters: Filters, { lastId }: Named): Clause {
  const { sql, values } = anyAgeRule(store, filters);
  const hasGoneOn = 'EXISTS (SELECT 1 FROM messages WHERE session_id = s.id AND +id > :lastId)';
  return { sql: `coalesce(${sql}, iif(${hasGoneOn}, 'recent', NULL))`, values: { ...values, lastId } };
}

function ageRule(store: Store, selection: Selection): Clause {
  const { schema } = store;
  const { 'older-than': olderThan, ...others } = selection.filters;
  const filters = matching(store, others);
  const values: Clause['values'] = {
    ...filters.values,
    cutoff: (olderThan ?? Number.MAX_SAFE_INTEGER) / SECOND,
    // `--before` asks only when a session began. One that never ended must have been idle since then too.
    idleSince: (olderThan ?? others.before ?? Number.MAX_SAFE_INTEGER) / SECOND,
  };

  const sql = `CASE
    WHEN (${filters.sql}) IS NOT TRUE THEN 'filtered'
    WHEN (${lastActivity(store)} < :cutoff) IS NOT TRUE THEN 'recent'
    WHEN ${isPinned(store)} THEN 'pinned'
    WHEN ${isMidTurn(schema)} THEN 'busy'
    WHEN s.ended_at IS NULL AND ${selection.includeOpen ? 'FALSE' : 'TRUE'} THEN 'open'
    WHEN s.ended_at IS NULL AND (max(s.started_at, ${lastActivity(store)}) < :idleSince) IS NOT TRUE THEN 'recent'
    WHEN ${mayBeMidTurn(store)} THEN 'busy'
    -- Hermes closed this one itself, and gives its user one more retention period to come back to it.
    WHEN s.end_reason = 'startup_orphan_reap' AND s.ended_at >= :cutoff THEN 'recent'
    WHEN ${selection.includeArchived ? 'FALSE' : sessionColumn(schema, 'archived')} THEN 'archived'
  END`;
  return { sql, values };
}
