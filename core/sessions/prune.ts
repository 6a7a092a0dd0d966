import { isDiskFull, Refusal } from '../errors.js';
import type { Profile } from '../home/profiles.js';
import type { Work } from '../site.js';
import { Pace } from '../sqlite/pace.js';
import { sizeOf } from '../sqlite/size.js';
import { readDisk } from '../system/disk.js';
import { KiB, MiB } from '../units.js';
import { type Batch, batchPicker, deleteBatch } from './batch.js';
import { idsOf } from './conversations.js';
import { keepRoom, type Maintenance, mergeIndexes } from './maintenance.js';
import { optimize, type SpaceReceipt } from './optimize.js';
import { rechecker } from './reader.js';
import { pruneRule, type Selection } from './rule.js';
import { schemaWatcher } from './schema.js';
import { assertUnderstood, unfamiliar } from './store.js';
import { listTranscripts, removeTranscripts } from './transcripts.js';

export interface PrunePlan {
  selection: Selection;
  /** The session ids of each conversation. Nothing else is ever removed. */
  conversations: string[][];
  /** What was unfamiliar about the store when the plan was shown. */
  concerns: string[];
  optimize: boolean;
}

/** Counts of sessions, but for the files. */
export interface Removals {
  deleted: number;
  emptied: number;
  /** Planned, but back in use or changed when checked again. */
  skipped: number;
  /** The first session of each conversation that lost its older messages and was then left. */
  cutShort: string[];
  files: number;
  filesFailed: number;
}

const BATCH_WEIGHT = { least: 64 * KiB, most: 32 * MiB };
/** How far the notes that deleting adds to the indexes may grow the store before they are merged away. */
const GROWTH = { bytes: 8 * MiB, shareOfStore: 0.02, shareOfRoom: 0.25 };

/** `objection` is asked between conversations, and stops the prune by giving a reason. */
export async function prune(
  work: Work,
  profile: Profile,
  plan: PrunePlan,
  objection: () => string | undefined = () => undefined,
): Promise<Removals & SpaceReceipt> {
  const removals: Removals = { deleted: 0, emptied: 0, skipped: 0, cutShort: [], files: 0, filesFailed: 0 };
  const space = await optimize(work, profile, { optimize: plan.optimize }, (maintenance) =>
    removeConversations(maintenance, plan, removals, objection),
  );
  return { ...removals, ...space };
}

async function removeConversations(
  maintenance: Maintenance,
  plan: PrunePlan,
  removals: Removals,
  objection: () => string | undefined,
): Promise<void> {
  const { work, writer, db, profile } = maintenance;
  assertUnderstood(maintenance);
  const surprises = maintenance.schema.concerns.filter((concern) => !plan.concerns.includes(concern));
  if (surprises.length > 0) throw new Refusal(`${unfamiliar(profile, surprises)} Ask for a new plan.`);

  const pick = batchPicker(maintenance, rechecker(maintenance, pruneRule(maintenance, plan.selection), work));
  const sameLayout = schemaWatcher(db, maintenance.schema);
  const record = recorder(maintenance, removals);
  const boundGrowth = growthLimiter(maintenance);
  const pace = new Pace(BATCH_WEIGHT.least, BATCH_WEIGHT.most);
  const { conversations } = plan;
  let [next, midway] = [0, false];
  function* upcoming(): Generator<string[]> {
    // A split conversation ends its batch, so that there is a chance to stop after it.
    const end = midway ? next + 1 : conversations.length;
    for (let index = next; index < end; index++) yield conversations[index] as string[];
  }

  while (next < conversations.length) {
    work.progress({ step: 'Deleting conversations', done: next, total: conversations.length });
    if (!midway) {
      work.signal.throwIfAborted();
      const reason = objection();
      if (reason) throw new Refusal(reason);
    }
    await boundGrowth(midway);
    await keepRoom(maintenance);
    let batch: Batch;
    try {
      batch = await writer.transaction(() => {
        if (!sameLayout()) {
          throw new Refusal('Hermes changed the layout of its database during the prune. Ask for a new plan.');
        }
        const picked = pick(upcoming(), pace.size);
        deleteBatch(maintenance, picked);
        return picked;
      });
    } catch (error) {
      if (!isDiskFull(error) || pace.size === BATCH_WEIGHT.least) throw error;
      pace.size = BATCH_WEIGHT.least;
      continue;
    }
    if (batch.partial && !midway) removals.cutShort.push(conversations[next]?.[0] as string);
    if (midway && batch.whole.length > 0) removals.cutShort.pop();
    // The tail of a split conversation says little about what a full batch costs.
    if (batch.weight > pace.size / 2 || writer.load > 1) pace.learn(batch.weight, writer.load);
    midway = batch.partial;
    next += batch.whole.length + batch.skipped.length;
    record(batch);
  }
}

/** Counts a committed batch, and removes its transcript files. */
function recorder({ work, profile, writer }: Maintenance, removals: Removals): (batch: Batch) => void {
  const transcripts = listTranscripts(work.site, profile);
  const find = writer.reader.prepare('SELECT 1 FROM sessions WHERE id = ?');
  return (batch) => {
    removals.skipped += batch.skipped.flat().length;
    for (const conversation of batch.whole) {
      removals[conversation.anchored ? 'emptied' : 'deleted'] += conversation.sessions.length;
      for (const id of idsOf(conversation)) {
        const { removed, failed } = removeTranscripts(transcripts, id, (other) => find.get(other) !== undefined);
        removals.files += removed;
        removals.filesFailed += failed;
      }
    }
  };
}

/** Each merge frees pages for later batches to reuse, so merges grow rarer as the prune goes on. */
function growthLimiter(maintenance: Maintenance): (midway: boolean) => Promise<void> {
  const { writer, work } = maintenance;
  const usedBytes = (): number => sizeOf(writer.reader).usedBytes;
  const { diskBytes, logBytes, usedBytes: atStart } = sizeOf(writer.reader);
  const allowance = Math.min(
    Math.max(GROWTH.bytes, GROWTH.shareOfStore * atStart),
    Math.max(MiB, GROWTH.shareOfRoom * readDisk(writer.path).freeBytes),
  );
  let ceiling = Math.max(atStart, diskBytes - logBytes) + allowance;
  return async (midway) => {
    if (usedBytes() <= ceiling) return;
    // A cancellation waits for the end of the conversation.
    await mergeIndexes(
      midway ? { ...maintenance, work: { ...work, signal: new AbortController().signal } } : maintenance,
    );
    // What Hermes itself has added meanwhile cannot be merged away.
    ceiling = Math.max(ceiling, usedBytes() + allowance);
  };
}
