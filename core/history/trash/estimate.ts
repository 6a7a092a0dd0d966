/** How large a copy would be, and whether there is room for it. */

import { statSync } from 'node:fs';
import { setImmediate as yieldTurn } from 'node:timers/promises';
import { LISTED } from '../../sqlite/open.js';
import { LEAST_ROOM_BYTES } from '../../sqlite/refusals.js';
import { readDisk } from '../../system/disk.js';
import { sharesFilesystem } from '../../system/mounts.js';
import { formatBytes, KiB, MiB } from '../../units.js';
import type { RootSettings, Work } from '../../work.js';
import type { Maintenance } from '../space/maintenance.js';
import type { Outlook } from '../space/outlook.js';
import { spareBytes } from '../space/room.js';
import { rechecker } from '../store/chains.js';
import { resultFinder } from '../store/results.js';
import type { Store } from '../store/store.js';
import { NoRoomForCopy, SPARE_BYTES } from './copy.js';
import { nearestFolder, trashFolder } from './folders.js';
import { pack } from './format.js';
import { partReader, policyAdder, type Share, storedBytes } from './rows.js';

export interface CopyEstimate {
  bytes: number;
  /** The part of that which is pictures. They hardly compress. */
  pictureBytes: number;
}

const SAMPLE = { conversations: 48, bytesEach: 32 * KiB };
/** What a row weighs beside its long values. */
const ROW_BYTES = { message: 60, session: 400 };
/** Base64 has six bits to a byte. */
const PICTURE_SHARE = 0.76;
const LEAST_PICTURE_BYTES = 16 * KiB;
/** Transcript files are JSON that repeats its keys and prompts. */
const FILE_SHARE = 0.3;

/** Adds up the rows' sizes, and zips a sample of them to learn how well they compress. */
export async function estimateCopy(
  store: Store,
  work: Work,
  conversations: string[][],
  fileBytes: number,
): Promise<CopyEstimate> {
  const stored = storedBytes(store.schema);
  const isPicture = `(octet_length(content) > ${LEAST_PICTURE_BYTES} AND instr(CAST(content AS BLOB), CAST(';base64,' AS BLOB))) IS TRUE`;
  const totals = store.db
    .prepare<[string], [number, number]>(
      `SELECT total(${stored} + ${ROW_BYTES.message}), total(iif(${isPicture}, octet_length(content), 0))
       FROM messages AS m WHERE session_id = ?`,
    )
    .raw();
  const resultsOf = resultFinder(store);
  const weights = new Float64Array(conversations.length);
  let [weight, pictures, yieldAt] = [0, 0, 0];
  for (const [index, ids] of conversations.entries()) {
    const before = weight;
    for (const id of ids) {
      const [all = 0, picture = 0] = totals.get(id) ?? [];
      weight += all - picture + ROW_BYTES.session;
      pictures += picture;
    }
    for (const [, bytes] of resultsOf(ids)) weight += bytes;
    weights[index] = weight - before;
    if (performance.now() < yieldAt) continue;
    await yieldTurn();
    work.signal.throwIfAborted();
    yieldAt = performance.now() + 50;
  }

  const texts = store.db
    .prepare<[string], [number, number]>(
      `SELECT id, ${stored} + ${ROW_BYTES.message} FROM messages AS m WHERE session_id ${LISTED} AND NOT ${isPicture}`,
    )
    .raw();
  const read = rechecker(store, { sql: 'NULL', values: {} }, work);
  const shares: Share[] = [];
  const step = weight / SAMPLE.conversations;
  let [sampled, passed] = [0, step / 2];
  for (const [index, ids] of conversations.entries()) {
    // Each conversation's part in the sample follows its size.
    const own = weights[index] as number;
    const picks = Math.floor((passed + own) / step) - Math.floor(passed / step);
    passed += own;
    const conversation = picks > 0 ? read(ids) : undefined;
    if (!conversation) continue;
    const [messageIds, resultKeys]: [number[], string[]] = [[], []];
    let bytes = ids.length * ROW_BYTES.session;
    for (const [id, size] of texts.iterate(JSON.stringify(ids))) {
      if (size > 4 * MiB) continue;
      messageIds.push(id);
      bytes += size;
      if (bytes >= picks * SAMPLE.bytesEach) break;
    }
    for (const [key, size] of resultsOf(ids)) {
      if (bytes >= picks * SAMPLE.bytesEach) break;
      if (size > 4 * MiB) continue;
      resultKeys.push(key);
      bytes += size;
    }
    sampled += bytes;
    shares.push({ conversation, messageIds, resultKeys, withSessions: true });
  }
  const { pieces, lines } = partReader(store)(shares);
  const packedBytes = pack(pieces, lines).length;
  const share = sampled > 0 ? packedBytes / sampled : 0;
  const withPolicies = policyAdder(store)({ pieces, lines });
  const policyBytes =
    withPolicies.lines === lines ? 0 : (pack(pieces, withPolicies.lines).length - packedBytes) / shares.length;
  const pictureBytes = Math.round(PICTURE_SHARE * pictures);
  const bytes = share * weight + policyBytes * conversations.length + FILE_SHARE * fileBytes;
  return { bytes: Math.round(bytes) + pictureBytes, pictureBytes };
}

export function trashIsBeside(settings: RootSettings, storePath: string): boolean {
  return sharesFilesystem(storePath, nearestFolder(trashFolder(settings)));
}

/**
 * How much more room a copy needs. Where each batch gives its pages back at once, that pays for the next one's copy, and
 * a rewrite pays for all of it at the end. With neither, it may take only what the disk can spare.
 */
export function shortfall(
  settings: RootSettings,
  storePath: string,
  copyBytes: number,
  inPlace: boolean,
  outlook?: Outlook,
): number {
  if (!trashIsBeside(settings, storePath)) {
    return Math.max(0, copyBytes + SPARE_BYTES - readDisk(nearestFolder(trashFolder(settings))).freeBytes);
  }
  if (inPlace) return 0;
  const roomBytes =
    outlook?.route === 'vacuum' ? outlook.spareBytes : spareBytes(settings, storePath) - LEAST_ROOM_BYTES;
  return Math.max(0, Math.ceil(copyBytes - roomBytes));
}

export function assertRoomForCopy({ work, path, inPlace, mustLeaveBytes }: Maintenance, copyBytes: number): void {
  // The plan has found room for the rewrite, if that is still to come.
  const rewrites = mustLeaveBytes?.() === 0;
  const outlook = { route: 'vacuum', spareBytes: readDisk(path).freeBytes - LEAST_ROOM_BYTES } as const;
  const shortBytes = shortfall(work.settings, path, copyBytes, inPlace, rewrites ? outlook : undefined);
  if (shortBytes > 0) throw new NoRoomForCopy(`The copy in the trash needs ${formatBytes(shortBytes)} more room.`);
}

/** The bytes that a conversation stores, and whether its temporary copy is sure to fit while it is deleted for good. */
export function sizeForUndo(maintenance: Maintenance, ids: string[]): { bytes: number; fits: boolean } {
  const { db, schema, profile, path, inPlace } = maintenance;
  const sql = `SELECT total(${storedBytes(schema)} + ${ROW_BYTES.message}) FROM messages AS m WHERE session_id ${LISTED}`;
  let bytes = db.prepare<[string], number>(sql).pluck().get(JSON.stringify(ids)) ?? 0;
  for (const [, size] of resultFinder(maintenance)(ids)) bytes += size;
  const { home } = profile;
  const paysForItself = inPlace && statSync(home).dev === statSync(path).dev;
  return { bytes, fits: paysForItself || readDisk(home).freeBytes >= PICTURE_SHARE * bytes + LEAST_ROOM_BYTES };
}
