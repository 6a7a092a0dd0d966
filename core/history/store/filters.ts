import { UsageError } from '../../errors.js';
import { SECOND } from '../../units.js';
import { hasColumn, type Schema, sessionColumn } from './schema.js';
import type { Store } from './store.js';

/** Hermes's filters by option name, all of which must hold. Times are moments in milliseconds. */
export type Filters = Partial<Record<'older-than' | 'newer-than' | 'before' | 'after', number>> &
  Partial<Record<keyof typeof TESTS | 'source', string | number>>;

/** A piece of SQL about the session `s`, and the values that it names. */
export interface Clause {
  sql: string;
  values: Record<string, string | number>;
}

/** A column that each filter reads, and its test. `#` stands for the column and `?` for the user's value. */
const TESTS = {
  title: ['title', 'contains(#, ?)'],
  model: ['model', 'contains(#, ?)'],
  branch: ['git_branch', 'contains(#, ?)'],
  'end-reason': ['end_reason', '# = ? COLLATE NOCASE'],
  user: ['user_id', '# = ?'],
  'chat-id': ['chat_id', '# = ?'],
  cwd: ['cwd', "instr(# || '/', rtrim(?, '/') || '/') = 1"],
  'min-messages': ['message_count', '# >= ?'],
  'max-messages': ['message_count', '# <= ?'],
  provider: ['billing_provider', '# = ? COLLATE NOCASE'],
  'chat-type': ['chat_type', '# = ? COLLATE NOCASE'],
  'min-tokens': ['input_tokens', 'ifnull(#, 0) + ifnull(s.output_tokens, 0) >= ?'],
  'max-tokens': ['input_tokens', 'ifnull(#, 0) + ifnull(s.output_tokens, 0) <= ?'],
  'min-cost': ['actual_cost_usd', 'coalesce(#, s.estimated_cost_usd, 0) >= ?'],
  'max-cost': ['actual_cost_usd', 'coalesce(#, s.estimated_cost_usd, 0) <= ?'],
  'min-tool-calls': ['tool_call_count', 'ifnull(#, 0) >= ?'],
  'max-tool-calls': ['tool_call_count', 'ifnull(#, 0) <= ?'],
} as const;

/** Every column of `sessions` that a filter reads, but for those on the source and the last activity. */
export const FILTERED_COLUMNS = [
  ...new Set(['started_at', 'output_tokens', 'estimated_cost_usd', ...Object.values(TESTS).map(([column]) => column)]),
];

/** Hermes ignores a time that is not a number in this range. Text sorts above every number, so it is left out too. */
export const PLAUSIBLE = 'BETWEEN 0 AND 4200000000';

/** The later of the session's heartbeat and its newest message; its start only if it has neither. */
export function lastActivity({ schema }: Pick<Store, 'schema'>): string {
  const plausible = (column: string): string => `iif(${column} ${PLAUSIBLE}, ${column}, NULL)`;
  const heartbeat = plausible(sessionColumn(schema, 'last_activity_at'));
  const newest = `(SELECT max(timestamp) FROM messages WHERE session_id = s.id AND timestamp ${PLAUSIBLE})`;
  return `coalesce(nullif(max(coalesce(${heartbeat}, -1), coalesce(${newest}, -1)), -1), ${plausible('s.started_at')})`;
}

/**
 * SQL: the source of the session `s` as Hermes's listings show it. The newest Hermes stores a chat from its CLI, TUI,
 * desktop or ACP as `local`, with that surface beside it. A later part of the chat may lack it, and has the first's.
 */
export function shownSource(schema: Schema): string {
  if (!hasColumn(schema, 'sessions', 'created_source')) return 's.source';
  const surface = "iif(created_source IN ('', 'unknown', 'local'), NULL, created_source)";
  const first = `(SELECT ${surface} FROM sessions WHERE id = ${sessionColumn(schema, 'chat_id')})`;
  return `iif(s.source = 'local', coalesce(${surface}, ${first}, s.source), s.source)`;
}

/** SQL: whether the session `s` is from the source that `name` gives. `local` stands for every local surface. */
function hasSource(schema: Schema, name: string): string {
  return `${name} COLLATE NOCASE IN (s.source, ${shownSource(schema)})`;
}

/** True for a session that passes every filter, and false or NULL for any other. */
export function matching(store: Pick<Store, 'db' | 'schema'>, filters: Filters): Clause {
  const tests = ['TRUE'];
  const values: Clause['values'] = {};
  const add = (test: string, value: string | number): void => {
    const name = `filter${tests.length}`;
    tests.push(test.replace('?', `:${name}`));
    values[name] = value;
  };
  for (const [option, test] of [
    ['older-than', `${lastActivity(store)} < ?`],
    ['newer-than', `${lastActivity(store)} >= ?`],
    ['before', 's.started_at < ?'],
    ['after', `s.started_at >= ? AND s.started_at ${PLAUSIBLE}`],
  ] as const) {
    const moment = filters[option];
    if (moment !== undefined) add(test, moment / SECOND);
  }
  if (filters.source !== undefined) add(hasSource(store.schema, '?'), filters.source);
  for (const [option, [column, test]] of Object.entries(TESTS)) {
    const value = filters[option as keyof typeof TESTS];
    if (value === undefined) continue;
    if (!hasColumn(store.schema, 'sessions', column)) {
      throw new UsageError(`This version of Hermes does not record what --${option} looks at. Leave it out.`);
    }
    add(test.replace('#', `s.${column}`), value);
  }
  // LIKE would read % and _ as wildcards, and ignores case only in ASCII.
  store.db.function('contains', { deterministic: true }, (text, part) => Number(contains(text, part)));
  return { sql: tests.join(' AND '), values };
}

/** The filters that one session can answer. A conversation's last activity is that of its newest session. */
export function withoutActivity({ 'older-than': _older, 'newer-than': _newer, ...others }: Filters): Filters {
  return others;
}

/** Whether a conversation that was last active at this moment passes the filters on activity. */
export function activeWithin(
  { 'older-than': olderThan, 'newer-than': newerThan }: Filters,
  last: number | null,
): boolean {
  if (last === null) return olderThan === undefined && newerThan === undefined;
  return last < (olderThan ?? Number.POSITIVE_INFINITY) && last >= (newerThan ?? 0);
}

export function contains(text: unknown, part: unknown): boolean {
  return text !== null && fold(text).includes(fold(part));
}

/** A phone types curly quotes where a title has straight ones. */
function fold(text: unknown): string {
  return String(text).normalize().toLowerCase().replace(/[‘’]/g, "'").replace(/[“”]/g, '"');
}
