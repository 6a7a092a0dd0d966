/**
 * better-sqlite3 13 ships its binaries, but needs Node 22. Version 12 has to be built at install, and aborts on some
 * releases of Node 24. Both are optional dependencies, so that the one which a machine does not need cannot fail its install.
 */
import { createRequire } from 'node:module';
import type BetterSqlite3 from 'better-sqlite3';
import { Refusal } from '../errors.js';

export type Db = BetterSqlite3.Database;

// The driver reads this once, when the first database in the process is opened. It changes only `file:` names.
process.env.SQLITE_USE_URI = '1';

const IS_BUILT_HERE = Number.parseInt(process.versions.node, 10) < 22;

/** A package may be missing, or lack its binary. That shows only when a database is opened. */
export function loadDriver(): typeof BetterSqlite3 {
  return createRequire(import.meta.url)(IS_BUILT_HERE ? 'better-sqlite3' : 'better-sqlite3-13');
}

let proven: typeof BetterSqlite3 | undefined;

export function openDatabase(path: string, options?: BetterSqlite3.Options): Db {
  try {
    if (!proven) new (loadDriver())(':memory:').close();
    proven = loadDriver();
  } catch {
    throw new Refusal(
      IS_BUILT_HERE
        ? 'SQLite was not built when hermes-keeper was installed. Use Node 22 or newer, or add python3, make and g++. Then install hermes-keeper again.'
        : 'SQLite does not load. It needs glibc 2.34 or newer, or musl. After a change of Node, install hermes-keeper again.',
    );
  }
  return new proven(path, options);
}
