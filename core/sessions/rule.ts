import { DAY, SECOND } from '../units.js';
import type { RootSettings } from '../work.js';
import { type Clause, type Filters, lastActivity, matching } from './filters.js';
import { sessionColumn } from './schema.js';
import type { Store } from './store.js';

/** Which sessions a prune is to take. Plain JSON. */
export interface Selection {
  /** `older-than` is the cutoff. */
  filters: Filters;
  /** Later cutoffs for some sources, as moments in milliseconds. */
  sourceCutoffs: Record<string, number>;
  includeArchived: boolean;
}

/** Why a session stays. */
export type Hold = 'recent' | 'filtered' | 'pinned' | 'busy' | 'open' | 'archived' | 'linked' | 'emptied';

/** What auto-prune takes. A source's own retention can only shorten its life. */
export function autoSelection(settings: RootSettings, retentionDays: number, now: number): Selection {
  const cutoff = now - retentionDays * DAY;
  const bySource = Object.entries(settings.sourceRetention).map(([source, ms]) => [source, Math.max(cutoff, now - ms)]);
  return { filters: { 'older-than': cutoff }, sourceCutoffs: Object.fromEntries(bySource), includeArchived: true };
}

/** The prune rule for one session: its Hold, or NULL if it may go. It reads `:now`, in seconds. */
export function pruneRule(store: Store, selection: Selection): Clause {
  const { schema } = store;
  const { 'older-than': olderThan = Number.MAX_SAFE_INTEGER, ...others } = selection.filters;
  const filters = matching(store, others);
  const values = { ...filters.values, cutoff: olderThan / SECOND } as Clause['values'];
  let cutoff = ':cutoff';
  for (const [index, [source, moment]] of Object.entries(selection.sourceCutoffs).entries()) {
    Object.assign(values, { [`source${index}`]: source, [`cutoff${index}`]: moment / SECOND });
    cutoff = `iif(s.source = :source${index}, :cutoff${index}, ${cutoff})`;
  }
  const has = (table: string, column: string, condition: string): string =>
    schema.tables.has(table) ? `EXISTS (SELECT 1 FROM ${table} WHERE ${column} = s.id AND ${condition})` : 'FALSE';

  const sql = `CASE
    WHEN (${filters.sql}) IS NOT TRUE THEN 'filtered'
    WHEN (${lastActivity(store)} < ${cutoff}) IS NOT TRUE THEN 'recent'
    WHEN ${sessionColumn(schema, 'pinned')} THEN 'pinned'
    WHEN ${has('compression_locks', 'session_id', 'expires_at > :now')}
      OR ${has('session_turn_leases', 'conversation_id', 'expires_at > :now')}
      OR ${has('session_admissions', 'target_session_id', "status IS NOT 'terminal'")}
      OR ${has('worker_executions', 'session_id', "status IS NOT 'terminal'")} THEN 'busy'
    WHEN s.ended_at IS NULL THEN 'open'
    -- Hermes closed this one itself, and gives its user one more retention period to come back to it.
    WHEN s.end_reason = 'startup_orphan_reap' AND s.ended_at >= ${cutoff} THEN 'recent'
    WHEN ${selection.includeArchived ? 'FALSE' : sessionColumn(schema, 'archived')} THEN 'archived'
  END`;
  return { sql, values };
}
