/** Finds which sessions have which terms: in the store by its own indexes, and in the trash by reading it. */
import { open } from 'node:fs/promises';
import { promisify } from 'node:util';
import { gunzip } from 'node:zlib';
import { attempt, isMissing } from '../../errors.js';
import { inChunks } from '../../sqlite/chunks.js';
import { freeCopiesOf } from '../../system/garbage.js';
import { KiB, MiB } from '../../units.js';
import type { Work } from '../../work.js';
import { readableText } from '../store/content.js';
import { hasSettledIndexes } from '../store/schema.js';
import type { Store } from '../store/store.js';
import { damagedFile, type Extent, type Range } from '../trash/format.js';
import { scanFile } from '../trash/list.js';
import { tableOf } from '../trash/rows.js';
import type { History } from './history.js';
import { isPlain, type Term } from './terms.js';

/** By session id: a bit for each term that it has, or in the store may have. */
export type Sightings = Map<string, number>;

function note(sightings: Sightings, id: string, term: number): void {
  sightings.set(id, (sightings.get(id) ?? 0) | (1 << term));
}

/** No read stays open for long, so Hermes is never kept waiting. */
export async function scanStore(store: Store, terms: Term[], work: Work, sightings: Sightings): Promise<void> {
  const byIndex = hasSettledIndexes(store) ? terms.map((term) => attempt(() => askIndexes(store, term))) : [];
  for (const [bit, ids] of byIndex.entries()) for (const id of ids ?? []) note(sightings, id, bit);
  const rest = [...terms.entries()].filter(([bit]) => !byIndex[bit]);
  if (rest.length === 0) return;

  const rows = store.db
    .prepare<object, [string, Buffer]>(
      `SELECT CAST(session_id AS TEXT), CAST(content AS BLOB) FROM messages WHERE rowid BETWEEN :first AND :last AND content NOT NULL`,
    )
    .raw();
  await inChunks(store.db, 'messages', work.signal, (range) => {
    work.progress({ step: 'Searching the store' });
    for (const [id, content] of rows.iterate(range)) {
      const bytes = content.toString('latin1');
      for (const [bit, { sieve }] of rest) if (bytes.search(sieve) >= 0) note(sightings, id, bit);
    }
  });
}

/** Undefined if the indexes cannot say. */
function askIndexes({ db, schema }: Store, { indexed }: Term): string[] | undefined {
  const has = (index: string): boolean => schema.indexes.some(({ name }) => name === index);
  if (!indexed || !has('messages_fts')) return undefined;
  const ask = (index: string, query: string): string[] =>
    db
      .prepare<[string], string>(
        `SELECT DISTINCT CAST(session_id AS TEXT) FROM messages WHERE id IN (SELECT rowid FROM ${index}(?))`,
      )
      .pluck()
      .all(query);
  // After the `\n` of JSON, the index has a word with an n in front of it.
  const spellings = (word: string, last: boolean): string =>
    ['', 'n', 't'].map((lead) => `"${lead}${word}"${last ? '*' : ''}`).join(' OR ');
  const asWords = ask(
    'messages_fts',
    indexed.map((word, at) => `(${spellings(word, at === indexed.length - 1)})`).join(' AND '),
  );
  // That index runs a Latin word together with the Chinese or Japanese around it.
  const long = indexed.filter((word) => word.length >= 3).map((word) => `"${word}"`);
  return long.length > 0 && has('messages_fts_trigram')
    ? [...asWords, ...ask('messages_fts_trigram', long.join(' AND '))]
    : asWords;
}

interface Part {
  path: string;
  place: Extent;
  /** The rows of each conversation. */
  ranges: Range[];
}

/** The next part is unzipped on another thread while this one is read. */
export async function scanTrash(
  { trashFiles, problems }: History,
  terms: Term[],
  work: Work,
  sightings: Sightings,
): Promise<void> {
  for (const [done, file] of trashFiles.entries()) {
    const parts = new Map<number, Part>();
    const problem = scanFile(file, ({ lines, files }, place) => {
      if (files) return;
      const part = parts.get(place.offset) ?? { path: file.path, place, ranges: [] };
      part.ranges.push(lines);
      parts.set(place.offset, part);
    });
    if (problem) problems.add(problem);
    const queue = [...parts.values()];
    let next = queue[0] && unzip(queue[0]);
    for (const [at, part] of queue.entries()) {
      work.progress({ step: 'Searching the trash', done: done + at / queue.length, total: trashFiles.length });
      const lines = await next;
      work.signal.throwIfAborted();
      next = queue[at + 1] && unzip(queue[at + 1] as Part);
      if (lines) for (const range of part.ranges) scanPiece(lines.subarray(...range), terms, sightings);
      else if (file.finished) problems.add(damagedFile(file.path).message);
      freeCopiesOf(lines?.length ?? 0);
    }
  }
}

/** Undefined if it is damaged. A file that has expired meanwhile is empty. */
async function unzip({ path, place }: Part): Promise<Buffer | undefined> {
  try {
    const [file, zipped] = [await open(path), Buffer.allocUnsafe(place.length)];
    await file.read(zipped, 0, place.length, place.offset).finally(() => file.close());
    return await promisify(gunzip)(zipped, {
      chunkSize: Math.min(zipped.readUInt32LE(zipped.length - 4) + KiB, 128 * MiB),
    });
  } catch (error) {
    return isMissing(error) ? Buffer.of() : undefined;
  }
}

/** Only a line in which a sieve finds something is parsed, and each term is looked for only up to its first match. */
function scanPiece(lines: Buffer, terms: Term[], sightings: Sightings): void {
  const bytes = lines.toString('latin1');
  const kind = isPlain(bytes) ? 'plainSieve' : 'sieve';
  for (const [bit, { [kind]: sieve, pattern }] of terms.entries()) {
    sieve.lastIndex = 0;
    for (let hit = sieve.exec(bytes); hit; hit = sieve.exec(bytes)) {
      const [from, to] = [bytes.lastIndexOf('\n', hit.index) + 1, bytes.indexOf('\n', hit.index) + 1 || bytes.length];
      const line = lines.subarray(from, to);
      const row = tableOf(line) === 'messages' ? JSON.parse(line.toString()).row : undefined;
      sieve.lastIndex = to;
      if (!row || !pattern.test(readableText(row.content))) continue;
      note(sightings, String(row.session_id), bit);
      break;
    }
  }
}
