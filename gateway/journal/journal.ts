import { join } from 'node:path';
import { messageOf } from '../../core/errors.js';
import type { Entries } from './entries.js';
import { readJournal, writeJournal } from './file.js';

type Kind = keyof Entries;

/**
 * What hermes-keeper remembers. No method throws: what cannot be written is held in memory, read back from there, and
 * written with the next change that succeeds.
 */
export class Journal {
  /** Why the last write failed, until one succeeds. */
  trouble: string | undefined;
  private readonly path: string;
  /** An undefined value is a removal. */
  private readonly unsaved = new Map<Kind, Map<string, unknown>>();

  constructor(stateDir: string) {
    this.path = join(stateDir, 'journal.db');
  }

  get<K extends Kind>(kind: K, key = ''): Entries[K] | undefined {
    return this.all(kind).get(key);
  }

  all<K extends Kind>(kind: K): Map<string, Entries[K]> {
    const entries = new Map<string, unknown>([...this.saved(kind), ...(this.unsaved.get(kind) ?? [])]);
    return new Map([...entries].filter(([, value]) => value !== undefined)) as Map<string, Entries[K]>;
  }

  /** Says whether it reached the disk. An undefined value removes the entry. */
  put<K extends Kind>(kind: K, key: string, value: Entries[K] | undefined): boolean {
    return this.putAll(kind, [[key, value]]);
  }

  /** For what is checked often and changes seldom: it writes only a change. */
  update<K extends Kind>(kind: K, key: string, value: Entries[K] | undefined): void {
    if (JSON.stringify(this.get(kind, key)) !== JSON.stringify(value)) this.put(kind, key, value);
  }

  putAll<K extends Kind>(kind: K, entries: [key: string, value: Entries[K] | undefined][]): boolean {
    this.unsaved.set(kind, new Map([...(this.unsaved.get(kind) ?? []), ...entries]));
    try {
      this.flush();
      this.trouble = undefined;
      return true;
    } catch (error) {
      this.trouble = messageOf(error);
      this.forgetRemovals(kind);
      return false;
    }
  }

  private flush(): void {
    writeJournal(this.path, (db) => {
      const save = db.prepare('INSERT INTO entries VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET value = excluded.value');
      const remove = db.prepare('DELETE FROM entries WHERE kind = ? AND key = ?');
      for (const [kind, values] of this.unsaved) {
        for (const [key, value] of values) {
          if (value === undefined) remove.run(kind, key);
          else save.run(kind, key, JSON.stringify(value));
        }
      }
    });
    this.unsaved.clear();
  }

  /** An entry that came and went while the disk was full needs no removal, and must not pile up in memory. */
  private forgetRemovals(kind: Kind): void {
    const saved = new Map(this.saved(kind));
    const values = this.unsaved.get(kind);
    for (const [key, value] of values ?? []) if (value === undefined && !saved.has(key)) values?.delete(key);
  }

  private saved(kind: Kind): [string, unknown][] {
    try {
      const rows = readJournal(this.path, (db) =>
        db.prepare('SELECT key, value FROM entries WHERE kind = ?').raw().all(kind),
      );
      return ((rows ?? []) as [string, string][]).map(([key, value]) => [key, JSON.parse(value)]);
    } catch {
      return [];
    }
  }
}
