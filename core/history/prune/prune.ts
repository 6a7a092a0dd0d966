import { isDeepStrictEqual } from 'node:util';
import { codeOf, Refusal } from '../../errors.js';
import type { Profile } from '../../home/profiles.js';
import { pragmaNumber } from '../../sqlite/open.js';
import { Pace } from '../../sqlite/pace.js';
import { LEAST_ROOM_BYTES, WORKING_ROOM_BYTES } from '../../sqlite/refusals.js';
import { releaseFreePages } from '../../sqlite/release.js';
import { readDisk } from '../../system/disk.js';
import { KiB, MiB } from '../../units.js';
import type { Work } from '../../work.js';
import { deferringMerges, interimMerger } from '../space/interim-merge.js';
import { largeFinder, mustWait, type Prepared, prepareRemoval, readLarge } from '../space/large-messages.js';
import { keepRoom, type Maintenance, mergeIndexes } from '../space/maintenance.js';
import { compact, type SpaceReceipt, withReceipt } from '../space/optimize.js';
import { rechecker } from '../store/chains.js';
import { type Conversation, idsOf, pruneHold } from '../store/conversations.js';
import { pruneRule } from '../store/rule.js';
import { schemaWatcher } from '../store/schema.js';
import { assertUnderstood, type Store, sessionFinder, unfamiliar } from '../store/store.js';
import {
  filesOf,
  findSpills,
  findTranscripts,
  hasFiles,
  removeTranscripts,
  type Transcripts,
  transcriptBytes,
} from '../store/transcripts.js';
import { Copier, type Copy, NoRoomForCopy } from '../trash/copy.js';
import { assertRoomForCopy, sizeForUndo } from '../trash/estimate.js';
import { noRecovery, type Recovery, recover } from '../trash/recover.js';
import { type Batch, type Budget, batchPicker, deleteBatch, finishedBy } from './batch.js';
import type { PrunePlan } from './plan.js';
import { deleteAndRebuild, isWorthRebuilding } from './rebuild.js';

export interface Removals extends Recovery {
  /** How many conversations were deleted or emptied. The next four count sessions. */
  conversations: number;
  deleted: number;
  emptied: number;
  /** Planned, but back in use or changed when checked again. */
  skipped: number;
  /** Those of the skipped that were left because their temporary copy had no room. */
  tooLarge: number;
  /** Conversations, not among the skipped, that stay until Hermes is stopped, because of one very large message. */
  waitForStop: number;
  trash?: Copy;
  /** It stopped because the trash had no room. */
  trashFull?: true;
}

/** Is asked between conversations, and stops the prune by giving a reason. */
type Objection = () => string | undefined;

interface Look {
  batch: Batch;
  isUnchanged(): boolean;
}

const BATCH_COST = { least: 64 * KiB, most: 32 * MiB };
/** A batch's copy is held in memory, and has to fit on the disk before its rows make room. */
const BATCH_BYTES = { least: 256 * KiB, most: 6 * MiB, shareOfRoom: 0.25 };
/** More would save little time, and would outlive the garbage collector's quick rounds. */
const BATCH_CONVERSATIONS = 500;
const NO_LIMIT: Budget = { cost: Number.POSITIVE_INFINITY, bytes: Number.POSITIVE_INFINITY };
/** With no room for a temporary copy, a conversation up to this size goes in one transaction instead. */
const UNSPLIT_BYTES = MiB / 2;
/** A conversation that changes this often between its copy and its delete is in use, whatever its dates say. */
const MOST_RETRIES = 5;

export async function prune(
  work: Work,
  profile: Profile,
  plan: PrunePlan,
  objection: Objection = () => undefined,
): Promise<Removals & SpaceReceipt> {
  const waitForStop = plan.waiting;
  const removals: Removals = {
    conversations: 0,
    deleted: 0,
    emptied: 0,
    skipped: 0,
    tooLarge: 0,
    waitForStop,
    ...noRecovery(),
  };
  const findRoom = (store: Store): boolean => !objection() && removeFilesFirst(store, work, plan, removals);
  const outsideBytes = (): number => removals.fileBytes - (removals.trash?.besideStoreBytes ?? 0);
  const manner = { release: plan.optimize, rewrites: plan.rewrites, findRoom, outsideBytes };

  const space = await withReceipt(work, profile, manner, async (maintenance) => {
    assertAsPlanned(maintenance, plan);
    await recover(maintenance, removals);
    await new Deletion(maintenance, plan, removals).run(objection);
    return compact(maintenance, plan.optimize);
  });
  return { ...removals, ...space };
}

const messagesOf = ({ taken }: Batch): number[] => taken.flatMap(({ messageIds }) => messageIds);

function assertAsPlanned(store: Store, plan: PrunePlan): void {
  assertUnderstood(store);
  const surprises = store.schema.concerns.filter((concern) => !plan.concerns.includes(concern));
  if (surprises.length > 0) throw new Refusal(`${unfamiliar(store.profile, surprises)} Ask for a new plan.`);
}

/**
 * Resuming a session only clears its end, so until its next message it looks like one that has long been idle. One
 * that had ended when it was planned, and is open now, is in use.
 */
function planChecker(store: Store, plan: PrunePlan, work: Work): (ids: string[]) => Conversation | undefined {
  const recheck = rechecker(store, pruneRule(store, plan.selection), work);
  const wereOpen = new Set(plan.open);
  return (ids) => {
    const conversation = recheck(ids);
    return conversation?.sessions.some(({ id, open }) => open && !wereOpen.has(id)) ? undefined : conversation;
  };
}

/**
 * Removing a file needs no room, so on a full disk the transcripts of the first conversations go ahead of their rows.
 * None goes unless together they free enough for the rows to follow. That is only for deleting for good: a prune to the
 * trash removes nothing, and notes that deleting for good would work.
 */
function removeFilesFirst(store: Store, work: Work, plan: PrunePlan, removals: Removals): boolean {
  assertAsPlanned(store, plan);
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
  if (plan.trash) removals.trashFull = true;
  else removeTranscripts(transcripts, going, removals, sessionFinder(store));
  return removals.trashFull ?? removals.files > 0;
}

/**
 * Deletes a plan's conversations, a batch at a time. Whenever it is killed, each one is whole in the store, or in the
 * store and a copy together, or gone. When deleting for good, only one that spans batches is copied, until it is gone.
 */
class Deletion {
  private readonly pick: ReturnType<typeof batchPicker>;
  private readonly largeIn: ReturnType<typeof largeFinder>;
  private readonly sameLayout: () => boolean;
  private readonly transcripts: Transcripts;
  private readonly copier: Copier;
  private readonly pace = new Pace(BATCH_COST.least, BATCH_COST.most);
  /** The conversations in the order that they go. Those in `putOff` join its end when all the others have gone. */
  private readonly queue: string[][];
  private putOff?: { ids: string[]; bytes: number }[] = [];
  private next = 0;
  /** The next conversation has lost its older messages. */
  private midway = false;
  /** The next batch takes the whole plan, and rebuilds the indexes. That is tried once. */
  private atOnce = false;

  constructor(
    private readonly maintenance: Maintenance,
    private readonly plan: PrunePlan,
    private readonly removals: Removals,
  ) {
    const { work, profile, db, schema } = maintenance;
    this.queue = [...plan.conversations];
    this.pick = batchPicker(maintenance, planChecker(maintenance, plan, work));
    this.largeIn = largeFinder(maintenance);
    this.sameLayout = schemaWatcher(db, schema);
    this.transcripts = findTranscripts(work.settings, profile, plan.conversations);
    this.copier = plan.trash ? new Copier(maintenance, 'prune', this.transcripts) : new Copier(maintenance, 'undo');
  }

  async run(objection: Objection): Promise<void> {
    const { maintenance, plan, removals, copier } = this;
    try {
      // Otherwise the trash would get only the half that is left.
      if (plan.trash && removals.cutShort.length > 0) throw new NoRoomForCopy(removals.recoveryProblem);
      if (plan.trash) assertRoomForCopy(maintenance, plan.copyBytes);
      this.transcripts.spills = await findSpills(maintenance, maintenance.work);
      await this.deleteAll(objection);
      copier.finish();
      if (removals.cutShort.length > 0) await recover(maintenance, removals);
    } catch (error) {
      if (plan.trash && error instanceof NoRoomForCopy) removals.trashFull = true;
      await this.abandonAndRecover();
      throw error;
    } finally {
      removals.trash = copier.finish();
    }
  }

  private async abandonAndRecover(): Promise<void> {
    this.copier.abandon();
    this.midway = false;
    await recover(this.maintenance, this.removals);
  }

  private async deleteAll(objection: Objection): Promise<void> {
    const { maintenance, plan, pace } = this;
    const { work, writer } = maintenance;
    const mergeIfDue = interimMerger(maintenance, () => this.copier.besideStoreBytes);
    this.atOnce = !plan.trash && plan.optimize && isWorthRebuilding(maintenance, plan.conversations);
    let [retries, cramped] = [0, false];
    while (this.next < this.queue.length || (await this.takeUpPutOff())) {
      work.progress({ step: 'Deleting conversations', done: this.next, total: plan.conversations.length });
      if (!this.midway) {
        work.signal.throwIfAborted();
        const reason = objection();
        if (reason) throw new Refusal(reason);
      }
      if (!this.midway && this.passesOver(this.queue[this.next] as string[])) {
        this.atOnce = false;
        continue;
      }
      await mergeIfDue(this.midway);
      await keepRoom(maintenance, this.midway);
      let batch: Batch | undefined;
      try {
        batch = await this.deleteNext(retries > MOST_RETRIES, cramped);
      } catch (error) {
        if (cramped || !(error instanceof NoRoomForCopy || codeOf(error) === 'SQLITE_FULL')) throw error;
        if (maintenance.inPlace) await releaseFreePages(writer, work);
        [cramped, pace.size] = [true, BATCH_COST.least];
        continue;
      }
      [retries, cramped] = [batch ? 0 : retries + 1, false];
      if (!batch) {
        pace.size = BATCH_COST.least;
        continue;
      }
      // The tail of a split conversation says little about what a full batch costs.
      if (batch.cost > pace.size / 2 || writer.load > 1) pace.learn(batch.cost, writer.load);
      if (this.midway && batch.skipped.length > 0) await this.abandonAndRecover();
      this.afterCommit(batch);
    }
  }

  /** Leaves out the next conversation if it must wait for Hermes to stop, or puts it off if its copy may not fit yet. */
  private passesOver(ids: string[]): boolean {
    const { maintenance, putOff } = this;
    const large = this.largeIn(ids);
    if (mustWait(maintenance, readLarge(maintenance, [...large.keys()]))) {
      this.removals.waitForStop++;
      this.next++;
      return true;
    }
    if (!putOff || this.atOnce) return false;
    // Neither its files nor a message can be copied in parts that each make room for the next.
    const bytes = this.fileBytesOf(ids) + [...large.values()].reduce((most, each) => Math.max(most, each), 0);
    if (bytes <= BATCH_BYTES.least || bytes <= this.copier.roomBytes / 2) return false;
    putOff.push({ ids, bytes });
    this.queue.splice(this.next, 1);
    return true;
  }

  /** Queues what was put off, smallest first, so that one with no room stops as little as it can. */
  private async takeUpPutOff(): Promise<boolean> {
    const { maintenance, putOff = [] } = this;
    this.putOff = undefined;
    if (putOff.length === 0) return false;
    for (const { ids } of putOff.sort((a, b) => a.bytes - b.bytes)) this.queue.push(ids);
    if (maintenance.inPlace && this.next > 0) await mergeIndexes(maintenance);
    return true;
  }

  /** What a conversation's files add to its copy, before they are zipped. */
  private fileBytesOf(ids: string[]): number {
    return this.plan.trash ? [...filesOf(this.transcripts, ids)].reduce((sum, { stat }) => sum + stat.size, 0) : 0;
  }

  /** The conversations for the next batch. In the trash, their files count towards its size too. */
  private *upcoming(bytes: number): Generator<string[]> {
    // A split conversation ends its batch, so that there is a chance to stop after it.
    const end = Math.min(this.queue.length, this.next + (this.midway ? 1 : BATCH_CONVERSATIONS));
    for (let [index, fileBytes] = [this.next, 0]; index < end && fileBytes < bytes; index++) {
      const ids = this.queue[index] as string[];
      fileBytes += this.fileBytesOf(ids);
      // One with a large message or file starts a batch of its own, so that it can be passed over.
      if (index > this.next && (fileBytes > bytes || this.largeIn(ids).size > 0)) return;
      yield ids;
    }
  }

  private version(): number {
    if (this.sameLayout()) return pragmaNumber(this.maintenance.db, 'data_version');
    throw new Refusal('Hermes changed the layout of its database during the prune. Ask for a new plan.');
  }

  /** Picks a batch without the write lock. Under the lock, `isUnchanged` says whether it would be picked again. */
  private look(planned: Iterable<string[]>, budget: Budget): Look {
    const read = this.maintenance.db.transaction(() => [this.version(), this.pick(planned, budget)] as const);
    const [version, batch] = read();
    const same = this.queue.slice(this.next, this.next + batch.taken.length + batch.skipped.length);
    return {
      batch,
      isUnchanged: () => this.version() === version || isDeepStrictEqual(this.pick(same, budget), batch),
    };
  }

  /** Undefined for a conversation that would need a temporary copy which there is no room for. */
  private lookAtNext(cramped: boolean): Look | undefined {
    const { maintenance, plan } = this;
    if (this.atOnce) return this.look(plan.conversations, NO_LIMIT);
    const roomBytes = cramped ? 0 : BATCH_BYTES.shareOfRoom * readDisk(maintenance.path).freeBytes;
    const bytes = Math.max(BATCH_BYTES.least, Math.min(BATCH_BYTES.most, roomBytes));
    const look = this.look(this.upcoming(bytes), { cost: this.pace.size, bytes });
    if (!look.batch.partial || this.midway || plan.trash) return look;
    const ids = this.queue[this.next] as string[];
    const undo = sizeForUndo(maintenance, ids);
    if (undo.fits) return look;
    if (undo.bytes <= UNSPLIT_BYTES) return this.look([ids], NO_LIMIT);
    this.removals.tooLarge += ids.length;
    return undefined;
  }

  /** Copies a batch if it needs that, and deletes it. Undefined if it changed in between. */
  private async deleteNext(skip: boolean, cramped: boolean): Promise<Batch | undefined> {
    const { maintenance, queue, next, atOnce } = this;
    const look = skip ? undefined : this.lookAtNext(cramped);
    this.atOnce = false;
    if (!look) return { taken: [], skipped: queue.slice(next, next + 1), cost: 0, partial: false };
    if (look.batch.taken.length === 0) return look.batch;
    const prepared = prepareRemoval(maintenance, atOnce ? [] : messagesOf(look.batch));
    try {
      return await this.copyAndDelete(look, prepared, atOnce);
    } finally {
      prepared.close();
    }
  }

  private async copyAndDelete(
    { batch, isUnchanged }: Look,
    prepared: Prepared,
    atOnce: boolean,
  ): Promise<Batch | undefined> {
    const { maintenance, plan, copier, midway } = this;
    const deleteIfUnchanged = (): boolean => {
      if (!isUnchanged()) return false;
      deferringMerges(maintenance, () => prepared.around(messagesOf(batch), () => deleteBatch(maintenance, batch)));
      return true;
    };
    const split = midway || batch.partial;
    if (plan.trash || split) {
      const manner = { split, more: batch.partial, withSessions: !midway || !batch.partial };
      const shares = batch.taken.map((each) => ({ ...each, ...manner }));
      return (await copier.change(shares, deleteIfUnchanged)) ? batch : undefined;
    }
    const withFiles = finishedBy(batch).filter((conversation) => hasFiles(this.transcripts, idsOf(conversation)));
    if (withFiles.length > 0) copier.listOnly(withFiles);
    const deleting = atOnce
      ? deleteAndRebuild(maintenance, batch, isUnchanged)
      : maintenance.writer.transaction(deleteIfUnchanged);
    if (await deleting) return batch;
    copier.clear();
    return undefined;
  }

  /** Files go only now, so that a batch that fails loses nothing. */
  private afterCommit(batch: Batch): void {
    const { removals, copier, plan } = this;
    const finished = finishedBy(batch);
    this.midway = batch.partial;
    this.next += finished.length + batch.skipped.length;
    removals.skipped += batch.skipped.flat().length;
    for (const conversation of finished) {
      // One that was emptied before is here only for its files.
      if (pruneHold(conversation)) continue;
      removals.conversations++;
      removals[conversation.anchored ? 'emptied' : 'deleted'] += conversation.sessions.length;
    }
    const exists = sessionFinder(this.maintenance);
    removeTranscripts(
      this.transcripts,
      finished.flatMap(idsOf),
      removals,
      exists,
      (file) => !plan.trash || copier.holds(file),
    );
    if (!plan.trash && !batch.partial) copier.clear();
  }
}
