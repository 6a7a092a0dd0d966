import { statSync } from 'node:fs';
import { join } from 'node:path';
import { Refusal, unlessMissing } from '../../errors.js';
import { type Profile, storePath } from '../../home/profiles.js';
import { type Db, openForReading } from '../../sqlite/open.js';
import { explain } from '../../sqlite/refusals.js';
import { vetStore } from './reach.js';
import { readSchema, type Schema } from './schema.js';

/** A profile's `state.db`, open. */
export interface Store {
  profile: Profile;
  /** With symlinks resolved. */
  path: string;
  db: Db;
  schema: Schema;
  /** Whether no other process had it open just before, if that is known. */
  alone?: boolean;
}

export function hasStore(profile: Profile): boolean {
  return unlessMissing(() => statSync(storePath(profile))) !== undefined;
}

/** Opens the store for reading only. The caller closes `db`, and soon: Hermes will not vacuum beside any holder. */
export function openStore(profile: Profile): Store {
  let db: Db | undefined;
  try {
    const { path, alone } = vetStore(profile);
    db = openForReading(path);
    return { profile, path, db, schema: readSchema(db), alone };
  } catch (error) {
    db?.close();
    throw explain(error, storePath(profile));
  }
}

/** Gives undefined if the profile has no store. */
export async function readStore<T>(profile: Profile, read: (store: Store) => T | Promise<T>): Promise<T | undefined> {
  if (!hasStore(profile)) return undefined;
  const store = openStore(profile);
  try {
    return await read(store);
  } catch (error) {
    throw explain(error, storePath(profile));
  } finally {
    store.db.close();
  }
}

export function unfamiliar(profile: Profile, findings: string[]): string {
  return `${storePath(profile)} is not laid out as expected: ${findings.join('; ')}.`;
}

export function assertUnderstood({ profile, schema }: Store): void {
  if (schema.blockers.length === 0) return;
  throw new Refusal(`${unfamiliar(profile, schema.blockers)} Update hermes-keeper, or use Hermes's own commands.`);
}

/** With a CJK index, no message can be deleted until its tokenizer is loaded, from where Hermes loads it. */
export function loadTokenizer({ profile, db, schema }: Store): void {
  if (!schema.indexes.some(({ name }) => name === 'messages_fts_cjk')) return;
  const library = process.env.HERMES_FTS5_CJK_SO || join(profile.home, 'lib', 'libfts5_cjk.so');
  try {
    db.loadExtension(library);
    db.prepare("SELECT 1 FROM messages_fts_cjk WHERE messages_fts_cjk MATCH 'a' LIMIT 1").get();
  } catch {
    throw new Refusal(
      `${storePath(profile)} has a CJK search index, and its tokenizer will not load from ${library}. ` +
        "Set HERMES_FTS5_CJK_SO to that library, or use Hermes's own commands.",
    );
  }
}

/** Gives a function that says whether a session has a row. */
export function sessionFinder({ db }: Store): (id: string) => boolean {
  const find = db.prepare('SELECT 1 FROM sessions WHERE id = ?');
  return (id) => find.get(id) !== undefined;
}
