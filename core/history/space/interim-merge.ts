import { countTokens, withSetting } from '../../sqlite/fts.js';
import { indexMerger } from '../../sqlite/merge.js';
import { sizeOf } from '../../sqlite/size.js';
import { readDisk } from '../../system/disk.js';
import { MiB } from '../../units.js';
import { keepRoom, type Maintenance, mergeIndexes } from './maintenance.js';

/** How far the delete markers in the indexes may grow the store before they are merged away. */
const GROWTH = { bytes: 8 * MiB, shareOfStore: 0.02, shareOfRoom: 0.25, furtherIfMidway: 0.25 };
/**
 * A merge step ends when it has written its pages, however many it had to read. With nearly every entry deleted,
 * one step would read the whole index under the lock. So it is merged while this share of it is still alive.
 */
const THINNING = { shareAlive: 0.15, harmlessTokens: 250_000 };

/**
 * FTS5 merges segments of its own accord as it writes, in bursts that outlast the batch itself. Beside an owner who
 * might have to wait, this runs `write` without that, and leaves it to `interimMerger`. Call it under the write lock.
 */
export function deferringMerges({ db, schema, writer }: Maintenance, write: () => void): void {
  withSetting(db, writer.hasCompany ? schema.indexes : [], ['automerge', 0], write);
}

/**
 * Gives a function to call before each batch of a prune or a slim. `midway` is inside a conversation that was split.
 * `copyBytes` is what the job's copies take on the same disk.
 */
export function interimMerger(
  maintenance: Maintenance,
  copyBytes = (): number => 0,
): (midway: boolean) => Promise<void> {
  const { writer, schema } = maintenance;
  const usedBytes = (): number => sizeOf(writer.reader).usedBytes;
  const tokens = (): number[] => schema.indexes.map(({ name }) => countTokens(writer.reader, name));
  const { diskBytes, logBytes, usedBytes: atStart } = sizeOf(writer.reader);
  const room = Math.max(MiB, GROWTH.shareOfRoom * readDisk(writer.path).freeBytes);
  const allowance = Math.min(Math.max(GROWTH.bytes, GROWTH.shareOfStore * atStart), room);
  let ceiling = Math.max(atStart, diskBytes - logBytes) + allowance;
  let ceilingWithCopy = ceiling - allowance + room;
  let merged = tokens();
  const isThin = (alive: number, index: number): boolean => {
    const total = merged[index] ?? 0;
    return total > THINNING.harmlessTokens && alive < THINNING.shareAlive * total;
  };

  const mergers = schema.indexes.map(({ name }) => indexMerger(writer, name));

  return async (midway) => {
    for (const merge of mergers) await merge('crowded', () => keepRoom(maintenance, midway));
    // A merge is slow, and a conversation should not be left half deleted for longer than it must.
    const used = usedBytes() - (midway ? GROWTH.furtherIfMidway * allowance : 0);
    const grown = used > ceiling || (maintenance.inPlace && used + copyBytes() > ceilingWithCopy);
    const thinned = writer.hasCompany && tokens().some((alive, index) => isThin(midway ? 2 * alive : alive, index));
    if (!grown && !thinned) return;
    // A cancellation waits for the end of the conversation.
    await mergeIndexes(maintenance, { cancellable: !midway });
    merged = tokens();
    // What Hermes itself has added meanwhile cannot be merged away.
    ceiling = Math.max(ceiling, usedBytes() + allowance);
    ceilingWithCopy = Math.max(ceilingWithCopy, usedBytes() + copyBytes() + room);
  };
}
