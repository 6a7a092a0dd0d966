import { isDiskFull, Refusal } from '../errors.js';
import type { Profile } from '../home/profiles.js';
import { Pace } from '../sqlite/pace.js';
import { LEAST_ROOM_BYTES, WORKING_ROOM_BYTES } from '../sqlite/refusals.js';
import { readDisk } from '../system/disk.js';
import { KiB, MiB } from '../units.js';
import type { Work } from '../work.js';
import { type Batch, batchPicker, deleteBatch } from './batch.js';
import { idsOf, pruneHold } from './conversations.js';
import { interimMerger } from './interim-merge.js';
import { keepRoom, type Maintenance } from './maintenance.js';
import { type Change, optimize, type SpaceReceipt } from './optimize.js';
import { rechecker } from './reader.js';
import { pruneRule, type Selection } from './rule.js';
import { schemaWatcher } from './schema.js';
import { assertUnderstood, type Store, unfamiliar } from './store.js';
import { listTranscripts, removeTranscripts, type Transcripts, transcriptBytes } from './transcripts.js';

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

const BATCH_COST = { least: 64 * KiB, most: 32 * MiB };

/** `objection` is asked between conversations, and stops the prune by giving a reason. */
export async function prune(
  work: Work,
  profile: Profile,
  plan: PrunePlan,
  objection: () => string | undefined = () => undefined,
): Promise<Removals & SpaceReceipt> {
  const removals: Removals = { deleted: 0, emptied: 0, skipped: 0, cutShort: [], files: 0, filesFailed: 0 };
  const change: Change = {
    findRoom: (store) => !objection() && removeFilesFirst(store, work, plan, removals),
    apply: (maintenance) => removeConversations(maintenance, plan, removals, objection),
  };
  const space = await optimize(work, profile, { optimize: plan.optimize }, change);
  return { ...removals, ...space };
}

function assertAsPlanned(store: Store, plan: PrunePlan): void {
  assertUnderstood(store);
  const surprises = store.schema.concerns.filter((concern) => !plan.concerns.includes(concern));
  if (surprises.length > 0) throw new Refusal(`${unfamiliar(store.profile, surprises)} Ask for a new plan.`);
}

/**
 * Removing a file needs no room, so on a full disk the transcripts of the first conversations go ahead of their rows.
 * None goes unless together they free enough for the rows to follow.
 */
function removeFilesFirst(store: Store, work: Work, plan: PrunePlan, removals: Removals): boolean {
  assertAsPlanned(store, plan);
  const transcripts = listTranscripts(work.settings, store.profile);
  const recheck = rechecker(store, pruneRule(store, plan.selection), work);
  const going: string[] = [];
  let roomBytes = readDisk(store.path).freeBytes;
  for (const ids of plan.conversations) {
    if (roomBytes >= WORKING_ROOM_BYTES) break;
    const bytes = ids.reduce((sum, id) => sum + transcriptBytes(transcripts, id), 0);
    const conversation = bytes > 0 ? recheck(ids) : undefined;
    if (!conversation || pruneHold(conversation)) continue;
    going.push(...ids);
    roomBytes += bytes;
  }
  if (roomBytes >= LEAST_ROOM_BYTES) fileRemover(store, transcripts, removals)(going);
  return removals.files > 0;
}

async function removeConversations(
  maintenance: Maintenance,
  plan: PrunePlan,
  removals: Removals,
  objection: () => string | undefined,
): Promise<void> {
  const { work, writer, db, profile } = maintenance;
  assertAsPlanned(maintenance, plan);
  const pick = batchPicker(maintenance, rechecker(maintenance, pruneRule(maintenance, plan.selection), work));
  const sameLayout = schemaWatcher(db, maintenance.schema);
  const removeFiles = fileRemover(maintenance, listTranscripts(work.settings, profile), removals);
  const mergeIfDue = interimMerger(maintenance);
  const pace = new Pace(BATCH_COST.least, BATCH_COST.most);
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
    await mergeIfDue(midway);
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
      if (!isDiskFull(error) || pace.size === BATCH_COST.least) throw error;
      pace.size = BATCH_COST.least;
      continue;
    }
    if (batch.partial && !midway) removals.cutShort.push(conversations[next]?.[0] as string);
    if (midway && batch.whole.length > 0) removals.cutShort.pop();
    // The tail of a split conversation says little about what a full batch costs.
    if (batch.cost > pace.size / 2 || writer.load > 1) pace.learn(batch.cost, writer.load);
    midway = batch.partial;
    next += batch.whole.length + batch.skipped.length;
    removals.skipped += batch.skipped.flat().length;
    for (const { anchored, sessions } of batch.whole) removals[anchored ? 'emptied' : 'deleted'] += sessions.length;
    removeFiles(batch.whole.flatMap(idsOf));
  }
}

/** Gives a function that removes and counts the transcript files of some sessions. */
function fileRemover({ db }: Store, transcripts: Transcripts, removals: Removals): (ids: string[]) => void {
  const find = db.prepare('SELECT 1 FROM sessions WHERE id = ?');
  return (ids) => {
    for (const id of ids) {
      const { removed, failed } = removeTranscripts(transcripts, id, (other) => find.get(other) !== undefined);
      removals.files += removed;
      removals.filesFailed += failed;
    }
  };
}
