import { sumOver } from '../sqlite/chunks.js';
import { hasColumn } from './schema.js';
import type { Store } from './store.js';

export interface IndexSize {
  /** The search indexes, their copies of the text included. */
  bytes: number;
  /** Copies of the text, which only the old layout has. */
  copyBytes: number;
  trigramBytes: number;
}

/** Adds up the tables behind each index, in short reads. It needs no tokenizer. */
export async function measureIndexes({ db, schema }: Store, signal: AbortSignal): Promise<IndexSize> {
  const size: IndexSize = { bytes: 0, copyBytes: 0, trigramBytes: 0 };
  for (const table of schema.tables.keys()) {
    const column = ['block', 'c0'].find((name) => hasColumn(schema, table, name));
    if (!column || !/^(messages_fts|fts_v22_trash)/.test(table)) continue;
    const bytes = await sumOver(db, table, `octet_length(${column})`, signal);
    size.bytes += bytes;
    if (column === 'c0') size.copyBytes += bytes;
    if (table === 'messages_fts_trigram_data') size.trigramBytes = bytes;
  }
  return size;
}
