/** Deleting conversations, as a kind of change for the loop. */
import { existsSync } from 'node:fs';
import { readPolicy } from '../../home/policy.js';
import type { Profile } from '../../home/profiles.js';
import { LEAST_ROOM_BYTES, WORKING_ROOM_BYTES } from '../../sqlite/refusals.js';
import { readDisk } from '../../system/disk.js';
import type { Work } from '../../work.js';
import { applyChange, type Changed, type Hooks } from '../apply.js';
import type { Change, Tally } from '../change.js';
import { mustWait, readLarge } from '../space/large-messages.js';
import type { Maintenance } from '../space/maintenance.js';
import { rechecker } from '../store/chains.js';
import { type Conversation, idsOf, pruneHold } from '../store/conversations.js';
import { pruneRule } from '../store/rule.js';
import { readStore, type Store, sessionFinder } from '../store/store.js';
import { findSpills, findTranscripts, removeTranscripts, transcriptBytes } from '../store/transcripts.js';
import { NoRoomForCopy } from '../trash/copy.js';
import { erasingPath } from '../trash/files.js';
import { BATCH_COST, batchPicker, deleteBatch, finishedBy } from './batch.js';
import { namedJudge } from './named.js';
import type { PrunePlan } from './plan.js';
import { deleteAndRebuild, isWorthRebuilding } from './rebuild.js';

interface Counts {
  /** The conversations whose sessions stay, with no messages, for Hermes to retire. */
  stayListed: number;
  sessions: { deleted: number; emptied: number };
}

export type Pruned = Changed & Counts;

export async function prune(work: Work, profile: Profile, plan: PrunePlan, hooks: Hooks = {}): Promise<Pruned> {
  const counts: Counts = { stayListed: 0, sessions: { deleted: 0, emptied: 0 } };
  const changed = await applyChange(work, profile, {
    ...hooks,
    plan,
    inspect: ({ schema }) => schema,
    findRoom: (store, tally) => removeFilesFirst(store, work, plan, tally),
    begin: (maintenance, tally) => deletion(maintenance, plan, tally, counts),
  });
  return { ...changed, ...counts };
}

/** Finishes an erasing that was killed. Undefined if there is none. */
export async function finishErasing(work: Work, profile: Profile): Promise<Pruned | undefined> {
  if (!existsSync(erasingPath(profile))) return undefined;
  const concerns = (await readStore(profile, ({ schema }) => schema.concerns)) ?? [];
  const nothing = {
    conversations: [],
    open: [],
    held: [],
    sources: [],
    trashOnly: [],
    onlyFiles: 0,
    waiting: 0,
    copyBytes: 0,
  };
  const optimize = readPolicy(work.settings, profile).vacuumAfterPrune;
  const selection = { filters: {}, includeArchived: false };
  return prune(work, profile, { ...nothing, selection, concerns, optimize, rewrites: false, trash: false });
}

async function deletion(maintenance: Maintenance, plan: PrunePlan, tally: Tally, counts: Counts): Promise<Change> {
  const { work, profile } = maintenance;
  // Otherwise the trash would get only the half that is left.
  if (plan.trash && tally.cutShort.length > 0) throw new NoRoomForCopy(tally.recoveryProblem);
  const files = findTranscripts(work.settings, profile, plan.conversations);
  files.spills = await findSpills(maintenance, work);
  const rebuilds = plan.optimize && isWorthRebuilding(maintenance, plan);
  const exists = sessionFinder(maintenance);
  return {
    step: 'Deleting conversations',
    kind: 'prune',
    cost: BATCH_COST,
    files,
    waits: (_, large) => mustWait(maintenance, readLarge(maintenance, large)),
    pick: batchPicker(maintenance, planChecker(maintenance, plan, work)),
    write: (batch) => deleteBatch(maintenance, batch),
    writeAll: rebuilds ? (batch) => deleteAndRebuild(maintenance, batch) : undefined,
    written(batch, { isCopied }) {
      const finished = finishedBy(batch);
      // One that was emptied before is here only for its files.
      for (const { anchored, sessions } of finished.filter((conversation) => !pruneHold(conversation))) {
        tally.conversations++;
        if (anchored) counts.stayListed++;
        counts.sessions[anchored ? 'emptied' : 'deleted'] += sessions.length;
      }
      // Files go only now, so that a batch that fails loses nothing.
      removeTranscripts(files, finished.flatMap(idsOf), tally, exists, isCopied);
    },
  };
}

/**
 * Resuming a session only clears its end, so until its next message it looks like one that has long been idle. One
 * that had ended when it was planned, and is open now, is in use.
 */
function planChecker(store: Store, plan: PrunePlan, work: Work): (ids: string[]) => Conversation | undefined {
  const recheck = rechecker(store, pruneRule(store, plan.selection), work);
  const [wereOpen, judge] = [new Set(plan.open), namedJudge(plan.selection)];
  return (ids) => {
    const conversation = recheck(ids);
    if (!conversation || conversation.sessions.some(({ id, open }) => open && !wereOpen.has(id))) return undefined;
    return judge(conversation);
  };
}

/**
 * Removing a file needs no room, so on a full disk the transcripts of the first conversations go ahead of their rows.
 * None goes unless together they free enough for the rows to follow. That is only for deleting for good: a prune to the
 * trash removes nothing, and notes that deleting for good would work.
 */
function removeFilesFirst(store: Store, work: Work, plan: PrunePlan, tally: Tally): boolean {
  const transcripts = findTranscripts(work.settings, store.profile, plan.conversations);
  const recheck = planChecker(store, plan, work);
  const going: string[] = [];
  let roomBytes = readDisk(store.path).freeBytes;
  for (const ids of plan.conversations) {
    if (roomBytes >= WORKING_ROOM_BYTES) break;
    const bytes = transcriptBytes(transcripts, ids);
    const conversation = bytes > 0 ? recheck(ids) : undefined;
    if (!conversation || conversation.hold) continue;
    going.push(...ids);
    roomBytes += bytes;
  }
  if (roomBytes < LEAST_ROOM_BYTES) return false;
  if (plan.trash) tally.trashFull = true;
  else removeTranscripts(transcripts, going, tally, sessionFinder(store));
  return tally.trashFull ?? tally.files > 0;
}
