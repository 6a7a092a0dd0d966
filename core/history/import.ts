/**
 * Brings conversations back from a backup. They are first copied into the trash, and then restored like any other. So
 * a restore that is killed is finished in the usual way, and needs the backup no more.
 */
import { closeSync, fsyncSync, openSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { isDiskFull, Refusal, UsageError } from '../errors.js';
import type { Profile } from '../home/profiles.js';
import { LISTED } from '../sqlite/open.js';
import { LEAST_ROOM_BYTES } from '../sqlite/refusals.js';
import { readDisk } from '../system/disk.js';
import { syncPath } from '../system/save.js';
import { yieldIfDue } from '../system/tree.js';
import { MiB } from '../units.js';
import type { Work } from '../work.js';
import { batchPicker } from './prune/batch.js';
import { readBackup } from './search/backups.js';
import type { Found, History } from './search/history.js';
import { eachConversation } from './search/list.js';
import { findConversation } from './search/pages.js';
import { trashedConversations, withCopies } from './search/trashed.js';
import { chainFinder, rechecker } from './store/chains.js';
import type { Conversation, Summary } from './store/conversations.js';
import { readStore, type Store } from './store/store.js';
import { type CopyKind, finishedPath, JOB_ID, newFile, type TrashFile } from './trash/files.js';
import { folderForCopies } from './trash/folders.js';
import { damagedFile, pack, readLines, readParts } from './trash/format.js';
import { lackTest } from './trash/match.js';
import { type Restored, restore } from './trash/restore.js';
import { withOnly } from './trash/rewrite.js';
import { partReader } from './trash/rows.js';

/** Plain JSON. */
export interface ImportPlan {
  from: string;
  conversations: (Summary & { ids: string[] })[];
}

const PART = { cost: Number.POSITIVE_INFINITY, bytes: 4 * MiB };

/** With no ids, it takes every conversation of which the backup has more than the store. It only reads. */
export function planImport(work: Work, profile: Profile, from: string, typed: string[]): Promise<ImportPlan> {
  return readBackup(work, profile, from, async (backup) => {
    const found: Found[] = [];
    for (const id of typed) {
      const one = await findConversation(backup, work, id);
      if (!one)
        throw new UsageError(
          `No conversation in that backup has an id that starts with ${JSON.stringify(id.slice(0, 80))}.`,
        );
      found.push(one);
    }
    if (typed.length === 0)
      found.push(...((await readStore(profile, (store) => missingFrom(store, backup, work))) ?? []));
    const distinct = new Map(found.map(({ copies, ...summary }) => [summary.id, summary]));
    return { from, conversations: [...distinct.values()] };
  });
}

async function missingFrom(store: Store, backup: History, work: Work): Promise<Found[]> {
  const counter = ({ db }: Store) => {
    const query = db.prepare<[string], number>(`SELECT count(*) FROM messages WHERE session_id ${LISTED}`).pluck();
    return ({ ids }: Found): number => query.get(JSON.stringify(ids)) ?? 0;
  };
  const [inStore, inBackup] = [counter(store), backup.store && counter(backup.store)];
  const stored: Found[] = [];
  await eachConversation(backup, work, { place: 'store', filters: {}, ids: [], marks: [] }, (found) =>
    stored.push(found),
  );
  const lacks = lackTest(work.settings, store);
  return withCopies(stored, trashedConversations(backup)).filter(
    (found) => (inBackup?.(found) ?? 0) > inStore(found) || found.copies.some(lacks),
  );
}

export async function importFrom(work: Work, profile: Profile, { from, conversations }: ImportPlan): Promise<Restored> {
  const given = 'jobId' in work ? String(work.jobId) : '';
  const job = JOB_ID.test(given) ? given : crypto.randomUUID().slice(0, 8);
  const wanted = new Set(conversations.flatMap(({ ids }) => ids));
  const staged: TrashFile[] = [];
  const problems = await readBackup(work, profile, from, async (backup) => {
    // A restore takes the newest file first, so these are written oldest first.
    const stage = async (kind: CopyKind, parts: Iterable<Buffer>): Promise<void> => {
      const file = await writeCopy(
        work,
        newFile(folderForCopies(work.settings, profile), kind, job, work.now() + staged.length),
        parts,
      );
      if (file) staged.push(file);
    };
    for (const file of backup.trashFiles.toReversed())
      await stage(file.kind === 'slim' ? 'slim' : 'prune', partsOfFile(file, wanted, backup.problems));
    if (backup.store) await stage('prune', partsOfStore(backup.store, work, wanted));
    return backup.problems;
  }).catch((error) => {
    for (const { path } of staged) rmSync(path, { force: true });
    throw error;
  });
  if (staged.length === 0) throw new Refusal([...problems, 'Nothing could be read from that backup.'].join(' '));

  const restored = await restore(work, profile, { job }).catch((error) => {
    for (const { path } of staged) rmSync(path, { force: true });
    throw error;
  });
  // What is not back yet stays in the trash, where the next restore finds it.
  const isBack = !restored.stopped && restored.waitForStop.length + restored.problems.length === 0;
  if (isBack) for (const { path } of staged) rmSync(path, { force: true });
  return { ...restored, problems: [...problems, ...restored.problems] };
}

/** It gets its name only once it is whole. Undefined if there is no part. */
async function writeCopy(work: Work, file: TrashFile, parts: Iterable<Buffer>): Promise<TrashFile | undefined> {
  const folder = join(file.base, '..');
  const temporary = join(folder, '.import.tmp');
  const noRoom = new Refusal("The trash's disk has no room for the copy that a restore from a backup goes through.");
  const fd = openSync(temporary, 'w', 0o600);
  try {
    let bytes = 0;
    for (const part of parts) {
      if (readDisk(folder).freeBytes - part.length < LEAST_ROOM_BYTES) throw noRoom;
      writeFileSync(fd, part);
      bytes += part.length;
      work.progress({ step: 'Reading the backup' });
      await yieldIfDue(work.signal);
    }
    if (bytes === 0) return undefined;
    fsyncSync(fd);
    renameSync(temporary, finishedPath(file));
    syncPath(folder);
    return { ...file, path: finishedPath(file), finished: true };
  } catch (error) {
    throw isDiskFull(error) ? noRoom : error;
  } finally {
    closeSync(fd);
    rmSync(temporary, { force: true });
  }
}

function* partsOfFile({ path }: TrashFile, wanted: Set<string>, problems: Set<string>): Generator<Buffer> {
  for (const part of readParts(path)) {
    const kept = part?.pieces.filter(({ ids }) => ids.some((id) => wanted.has(id))) ?? [];
    if (!part || kept.length === 0) continue;
    const lines = readLines(path, part.place);
    if (lines) yield withOnly(kept, part.pieces, lines);
    else problems.add(damagedFile(path).message);
  }
}

function* partsOfStore(store: Store, work: Work, wanted: Set<string>): Generator<Buffer> {
  const [chainOf, read] = [chainFinder(store), partReader(store)];
  const recheck = rechecker(store, { sql: 'NULL', values: {} }, work);
  // Whatever else the backup links it to, a conversation here is one chain.
  const pick = batchPicker(
    store,
    (ids): Conversation | undefined => [recheck(ids)].map((each) => each && { ...each, hold: undefined })[0],
  );
  const seen = new Set<string>();
  for (const id of wanted) {
    const ids = seen.has(id) ? [] : chainOf(id);
    for (const member of ids) seen.add(member);
    const taken = new Set<number | string>();
    for (let [number, more] = [0, ids.length > 0]; more; number++) {
      const { shares, partial } = pick([ids], PART, taken);
      if (shares.length === 0) throw new Refusal('A conversation in that backup could not be read as a whole.');
      const { pieces, lines } = read(shares);
      yield pack(
        pieces.map((piece) => ({ ...piece, number })),
        lines,
      );
      for (const row of shares.flatMap(({ messageIds, resultKeys = [] }) => [...messageIds, ...resultKeys]))
        taken.add(row);
      more = partial;
    }
  }
}
