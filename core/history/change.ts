/** What a kind of change tells the loop in `loop.ts`, and what the loop counts. */
import type { TranscriptFile, Transcripts } from './store/transcripts.js';
import type { Copy } from './trash/copy.js';
import type { Recovery } from './trash/recover.js';
import type { Share } from './trash/rows.js';

/** `cost` bounds the time under the lock, and `bytes` the size of a copy. */
export interface Budget {
  cost: number;
  bytes: number;
}

export const NO_LIMIT: Budget = { cost: Number.POSITIVE_INFINITY, bytes: Number.POSITIVE_INFINITY };

/** One transaction's worth of a change. */
export interface Batch {
  /** The rows to copy and change, by conversation. */
  shares: Share[];
  /** How many of the upcoming conversations it is done with. */
  passed: number;
  /** How many of those it leaves alone, because they are back in use or have changed since the plan. */
  skipped: number;
  /** Its last share is only a part of the conversation after those. */
  partial: boolean;
  cost: number;
}

export interface Change<B extends Batch = Batch> {
  /** For progress: `Deleting conversations`. */
  step: string;
  /** What its file in the trash holds. */
  kind: 'prune' | 'slim' | 'ahead';
  /** The range of a batch's cost, in the change's own unit. */
  cost: { least: number; most: number };
  /** The files that are copied with their conversations. */
  files?: Transcripts;
  /** Whether a conversation stays until Hermes is stopped, because of one of its `large` messages. */
  waits?(sessionIds: string[], large: number[]): boolean;
  /**
   * Fills a batch, judging each conversation again. `taken` has the message ids and result keys that earlier batches
   * took from the first of them. It runs in a read transaction.
   */
  pick(upcoming: Iterable<string[]>, budget: Budget, taken: ReadonlySet<number | string>): B;
  /** Asked under the lock if Hermes has written since `pick`. Without it, the batch is picked again and compared. */
  isCurrent?(batch: B): boolean;
  /** Runs under the lock, once the copy is on the disk. Without it, the loop only copies, and takes no lock. */
  write?(batch: B): void;
  /** Writes the whole plan as one batch, once all of it is copied, and builds the indexes afresh. It is tried once, before any `write`. */
  writeAll?(batch: B): void;
  /** Called after the commit. `drafted` is as in `large-messages.ts`. Only a file that `isCopied` may be removed. */
  written(batch: B, how: { drafted: boolean; isCopied(file: TranscriptFile): boolean }): void | Promise<void>;
}

/** Is asked wherever the job could stop, with the bytes that it has put in the trash. A reason stops it. */
export type Objection = (copiedBytes: number) => string | undefined;

/** Counts of conversations. */
export interface Tally extends Recovery {
  /** Those that were changed. The change counts these itself. */
  conversations: number;
  /** Planned, but back in use or changed when checked again. */
  skipped: number;
  /** Left because their temporary copy had no room. */
  tooLarge: number;
  /** Left until Hermes is stopped, because of one very large message. */
  waitForStop: number;
  trash?: Copy;
  /** The job stopped because the trash had no room. */
  trashFull?: true;
}
