/**
 * Hermes stores a policy for every local chat and every cron run. It names the sessions that make up the chat, and
 * holds a copy of the config, so a store may have gigabytes of them. They are all read once for each connection.
 */
import type { Db } from '../../sqlite/open.js';
import { KiB } from '../../units.js';
import { hasColumn } from './schema.js';
import type { Store } from './store.js';

export const POLICY_PREFIX = 'gateway.local_policy.v1:';
/** When Hermes has written, this many of the table's last rows are looked at. `seen` of them prove that none was missed. */
const TAIL = { rows: 128, seen: 8 };
/** The chats in use have the newest policies, so this much of those is read again too. */
const REREAD_BYTES = 256 * KiB;

/** A row of `state_meta`. */
type Place = [rowid: number, key: string, bytes: number];

export interface Policy {
  key: string;
  /** The sessions that make up its chat, across resets. */
  group: string[];
  bytes: number;
}

class PolicyIndex {
  private readonly known = new Map<string, { rowid: number; group: string[] }>();
  /** The keys of the policies that name a session and are not stored under its id. */
  private readonly others = new Map<string, Set<string>>();
  private readonly byKey;
  private readonly lastRows;
  private readonly everyPolicy;
  private readonly chatOf;
  private readonly dataVersion;
  private version?: number;
  private tail = new Map<number, string>();

  constructor({ db, schema }: Store) {
    // A value that is not JSON names nothing, as for Hermes.
    this.byKey = db
      .prepare<[string], [number, string, number]>(
        `SELECT rowid,
           iif(json_valid(value), json_extract(value, '$.session_id', '$.lineage', '$.entry.session_id'), '[]'),
           octet_length(value)
         FROM state_meta WHERE key = ?`,
      )
      .raw();
    this.lastRows = db
      .prepare<[], Place>(
        `SELECT rowid, key, octet_length(value) FROM state_meta ORDER BY rowid DESC LIMIT ${TAIL.rows}`,
      )
      .raw();
    this.everyPolicy = db
      .prepare<[], Place>(`SELECT rowid, key, 0 FROM state_meta WHERE key GLOB '${POLICY_PREFIX}*' ORDER BY +rowid`)
      .raw();
    const chat = hasColumn(schema, 'sessions', 'chat_id') ? 'chat_id' : 'id';
    this.chatOf = db.prepare<[string], unknown>(`SELECT ${chat} FROM sessions WHERE id = ?`).pluck();
    this.dataVersion = db.prepare<[], number>('PRAGMA data_version').pluck();
    this.catchUp();
  }

  groups(): string[][] {
    this.catchUp();
    return [...this.known.values()].map(({ group }) => group);
  }

  /**
   * Reads afresh every policy that is known to name one of these sessions, and the one under its id or its `chat_id`.
   * Hermes itself finds a session's policy in that way, so no older chat can take the session in unseen.
   */
  naming(ids: string[]): Policy[] {
    this.catchUp();
    if (this.known.size === 0) return [];
    const keys = ids.flatMap((id) => [
      POLICY_PREFIX + id,
      POLICY_PREFIX + (this.chatOf.get(id) ?? id),
      ...(this.others.get(id) ?? []),
    ]);
    const wanted = new Set(ids);
    return [...new Set(keys)]
      .sort()
      .flatMap((key) => this.read(key) ?? [])
      .filter(({ group }) => group.some((id) => wanted.has(id)));
  }

  /**
   * This runs under the write lock, so its time must not grow with the store. A new row is numbered above all others.
   * So while the table's tail still has rows that it had before, every new policy is in that tail.
   */
  private catchUp(): void {
    const version = this.dataVersion.get();
    if (version === this.version) return;
    const tail = this.lastRows.all();
    const overlaps = tail.filter(([rowid, key]) => this.tail.get(rowid) === key).length >= TAIL.seen;
    const newest = tail.filter(([, key]) => String(key).startsWith(POLICY_PREFIX));
    let bytes = 0;
    for (const [, key, itsBytes] of newest) {
      bytes += itsBytes;
      if (bytes <= REREAD_BYTES) this.read(key);
    }
    // One at a time, because a long read would hold up Hermes's checkpoints.
    for (const [rowid, key] of overlaps ? newest : this.everyPolicy.all()) {
      if (this.known.get(key)?.rowid !== rowid) this.read(key);
    }
    [this.version, this.tail] = [version, new Map(tail.map(([rowid, key]) => [rowid, key]))];
  }

  private read(key: string): Policy | undefined {
    const row = this.byKey.get(key);
    if (!row) return void this.known.delete(key);
    const [rowid, ids, bytes] = row;
    const group = [...new Set((JSON.parse(ids) as unknown[]).flat().filter(isId))];
    this.known.set(key, { rowid, group });
    for (const id of group) {
      if (key !== POLICY_PREFIX + id) this.others.set(id, (this.others.get(id) ?? new Set<string>()).add(key));
    }
    return { key, group, bytes };
  }
}

function isId(value: unknown): value is string {
  return typeof value === 'string' && value !== '';
}

const indexes = new WeakMap<Db, PolicyIndex>();

function indexOf(store: Store): PolicyIndex | undefined {
  if (store.schema.tables.has('state_meta') && !indexes.has(store.db)) indexes.set(store.db, new PolicyIndex(store));
  return indexes.get(store.db);
}

/** The group of every policy. */
export function readGroups(store: Store): string[][] {
  return indexOf(store)?.groups() ?? [];
}

/**
 * Gives a function that finds the policies which name some sessions, in the order of their keys. That is quick enough
 * for the write lock, but call this outside any transaction: it may have to read every policy.
 */
export function policyFinder(store: Store): (ids: string[]) => Policy[] {
  const index = indexOf(store);
  return (ids) => index?.naming(ids) ?? [];
}
