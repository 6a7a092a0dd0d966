import { setImmediate as yieldTurn } from 'node:timers/promises';
import { SECOND } from '../units.js';
import type { Work } from '../work.js';
import { readFreelist, UNLISTED } from './freelist.js';
import { pragmaNumber } from './open.js';
import { damaged } from './refusals.js';
import type { Writer } from './writer.js';

/**
 * In rollback mode a reader blocks the owner's commits. So the check looks often for one that waits, and gives way.
 * It then starts again, and is quicker for the pages that it has read.
 */
const BLOCKING = { lookEveryMs: 100, limitMs: SECOND, attempts: 4 };
const IN_USE = 255;

/**
 * Proves that no page is both free and in use, or in use twice; refuses if one is. SQLite keeps that true from then
 * on, so one proof covers a whole job. False means that it was given up, because it kept the owner waiting each time.
 */
export async function verifyPages(writer: Writer, work: Work, limitMs = BLOCKING.limitMs): Promise<boolean> {
  for (let attempt = 0; attempt < BLOCKING.attempts; attempt++) {
    if (await verifyOnce(writer, work, limitMs)) return true;
  }
  return false;
}

async function verifyOnce(writer: Writer, work: Work, limitMs: number): Promise<boolean> {
  const { reader, path } = writer;
  try {
    // The snapshot opens under the lock, so it shows the same moment as the freelist.
    const { pages } = await writer.inspect(() => {
      if (!writer.exclusive) reader.exec('BEGIN');
      return readFreelist(writer.fd, path, pragmaNumber(reader, 'page_count'));
    });
    const blocks = !writer.exclusive && reader.pragma('journal_mode', { simple: true }) !== 'wal';
    let [lookAt, deadline] = [blocks ? 0 : Number.POSITIVE_INFINITY, Number.POSITIVE_INFINITY];
    const total = pages.length - pragmaNumber(reader, 'freelist_count');

    const walk = reader.prepare<[], number>("SELECT iif(pagetype = 'corrupted', 0, pageno) FROM dbstat").pluck();
    let done = 0;
    for (const page of walk.iterate()) {
      if (page === 0 || page >= pages.length) throw damaged(path, 'a page is unreadable');
      if (pages[page] === IN_USE) throw damaged(path, `page ${page} is used twice`);
      if (pages[page] !== UNLISTED) throw damaged(path, `page ${page} is in use but listed as free`);
      pages[page] = IN_USE;
      if (++done % 256 !== 0) continue;
      if (performance.now() > lookAt) {
        lookAt = performance.now() + BLOCKING.lookEveryMs;
        if (writer.isKeepingOwnerWaiting())
          [lookAt, deadline] = [Number.POSITIVE_INFINITY, lookAt + limitMs - BLOCKING.lookEveryMs];
      }
      if (performance.now() > deadline) return false;
      work.progress({ step: 'Checking the database', done, total });
      await yieldTurn();
      work.signal.throwIfAborted();
    }
    return true;
  } finally {
    if (reader.inTransaction) reader.exec('ROLLBACK');
  }
}
