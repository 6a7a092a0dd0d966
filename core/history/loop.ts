/**
 * The one loop that changes history: pick a batch, copy it, change it, and give the space back.
 *
 * Whenever it is killed, each conversation is whole in the store, or in the store and a copy together, or changed as
 * planned. The copy is kept in the trash, or else lasts only until its conversation is whole again or gone.
 */
import { isDeepStrictEqual } from 'node:util';
import { codeOf, Refusal } from '../errors.js';
import { pragmaNumber } from '../sqlite/open.js';
import { Pace } from '../sqlite/pace.js';
import { releaseFreePages } from '../sqlite/release.js';
import { readDisk } from '../system/disk.js';
import { KiB, MiB } from '../units.js';
import { type Batch, type Budget, type Change, NO_LIMIT, type Objection, type Tally } from './change.js';
import type { ChangePlan } from './plan.js';
import { deferringMerges, interimMerger } from './space/interim-merge.js';
import { largeFinder, prepareRemoval } from './space/large-messages.js';
import { keepRoom, type Maintenance, mergeIndexes } from './space/maintenance.js';
import { idsOf } from './store/conversations.js';
import { schemaWatcher } from './store/schema.js';
import { filesOf } from './store/transcripts.js';
import { Copier, NoRoomForCopy, Outdated } from './trash/copy.js';
import { sizeForUndo } from './trash/estimate.js';
import { recover } from './trash/recover.js';

/** A batch's copy is held in memory, and has to fit on the disk before its rows make room. */
const BATCH_BYTES = { least: 256 * KiB, most: 6 * MiB, shareOfRoom: 0.25 };
/** More would save little time, and would outlive the garbage collector's quick rounds. */
const BATCH_CONVERSATIONS = 500;
/** With no room for a temporary copy, a conversation up to this size goes in one transaction instead. */
const UNSPLIT_BYTES = MiB / 2;
/** A conversation that changes this often between its copy and its write is in use, whatever its dates say. */
const MOST_RETRIES = 5;

/** A batch that was picked without the write lock. */
interface Picked<B> {
  batch: B;
  /** Asked under the lock: whether it may still be written. */
  isCurrent(): boolean;
}

export class Loop<B extends Batch> {
  private readonly copier: Copier;
  private readonly pace: Pace;
  private readonly largeIn: ReturnType<typeof largeFinder>;
  private readonly sameLayout: () => boolean;
  /** The conversations in their order. Those in `putOff` join its end when all the others are done. */
  private readonly queue: string[][];
  private putOff?: { ids: string[]; bytes: number }[] = [];
  private next = 0;
  /** The rows of the next conversation that earlier batches took. */
  private readonly taken = new Set<number | string>();
  /** The next conversation is not whole without its copy, so the loop must not stop here. */
  private midway = false;

  constructor(
    private readonly maintenance: Maintenance,
    private readonly plan: Pick<ChangePlan, 'conversations' | 'trash'>,
    private readonly change: Change<B>,
    private readonly tally: Tally,
  ) {
    this.copier = new Copier(maintenance, plan.trash ? change.kind : 'undo', change.files);
    this.pace = new Pace(change.cost.least, change.cost.most);
    this.largeIn = largeFinder(maintenance);
    this.sameLayout = schemaWatcher(maintenance.db, maintenance.schema);
    this.queue = [...plan.conversations];
  }

  async run(objection: Objection): Promise<void> {
    try {
      await this.changeAll(objection);
    } catch (error) {
      await this.putBack();
      throw error;
    } finally {
      this.tally.trash = this.copier.finish();
    }
  }

  private async changeAll(objection: Objection): Promise<void> {
    const { maintenance, plan, change, copier, pace } = this;
    const { work, writer } = maintenance;
    const mergeIfDue = interimMerger(maintenance, () => copier.besideStoreBytes);
    let [retries, cramped, atOnce] = [0, false, change.writeAll !== undefined];
    while (this.next < this.queue.length || (await this.takeUpPutOff())) {
      work.progress({ step: change.step, done: this.next, total: plan.conversations.length });
      if (!this.midway) {
        work.signal.throwIfAborted();
        const reason = objection(copier.bytes);
        if (reason) throw new Refusal(reason);
      }
      if (retries > MOST_RETRIES) {
        retries = 0;
        await this.advance({ passed: 1, skipped: 1, shares: [], cost: 0, partial: false });
        continue;
      }
      if (change.write) await mergeIfDue(this.midway);
      await keepRoom(maintenance, this.midway);
      const picked = atOnce ? this.pick(this.queue, NO_LIMIT) : this.pickNext(cramped);
      if (!picked) continue;
      // A conversation's share is copied in one piece, and so is held in memory.
      if (atOnce && plan.trash && picked.batch.shares.some(({ bytes = 0 }) => bytes > 2 * BATCH_BYTES.most)) {
        atOnce = false;
        continue;
      }
      let drafted: boolean;
      try {
        drafted = await this.copyAndWrite(picked, atOnce);
      } catch (error) {
        pace.size = change.cost.least;
        if (error instanceof Outdated) retries++;
        else if (cramped || !(error instanceof NoRoomForCopy || codeOf(error) === 'SQLITE_FULL')) throw error;
        else if (maintenance.inPlace) await releaseFreePages(writer, work);
        cramped = !(error instanceof Outdated);
        continue;
      } finally {
        atOnce = false;
      }
      [retries, cramped] = [0, false];
      await change.written(picked.batch, { drafted, isCopied: (file) => copier.covers(file) });
      await this.advance(picked.batch);
    }
  }

  /** Undefined if it has left out the next conversation, which needs a temporary copy that there is no room for. */
  private pickNext(cramped: boolean): Picked<B> | undefined {
    const { maintenance } = this;
    const roomBytes = cramped ? 0 : BATCH_BYTES.shareOfRoom * readDisk(maintenance.path).freeBytes;
    const bytes = Math.max(BATCH_BYTES.least, Math.min(BATCH_BYTES.most, roomBytes));
    const picked = this.pick(this.upcoming(bytes), { cost: this.pace.size, bytes });
    if (this.plan.trash || this.midway || !isSplit(picked.batch)) return picked;
    const ids = this.queue[this.next] as string[];
    const undo = sizeForUndo(maintenance, ids);
    if (undo.fits) return picked;
    if (undo.bytes <= UNSPLIT_BYTES) return this.pick([ids], NO_LIMIT);
    this.tally.tooLarge++;
    this.next++;
    return undefined;
  }

  private pick(upcoming: Iterable<string[]>, budget: Budget): Picked<B> {
    const { change, taken } = this;
    const read = this.maintenance.db.transaction(() => [this.version(), change.pick(upcoming, budget, taken)] as const);
    const [version, batch] = read();
    const same = this.queue.slice(this.next, this.next + batch.passed + Number(batch.partial));
    const isPickedAgain = (): boolean => isDeepStrictEqual(change.pick(same, budget, taken), batch);
    return { batch, isCurrent: () => this.version() === version || (change.isCurrent?.(batch) ?? isPickedAgain()) };
  }

  private version(): number {
    if (this.sameLayout()) return pragmaNumber(this.maintenance.db, 'data_version');
    throw new Refusal('Hermes changed the layout of its database meanwhile. Ask for a new plan.');
  }

  /** The conversations that the next batch may take. Files that are copied count towards its `bytes` too. */
  private *upcoming(bytes: number): Generator<string[]> {
    const { queue, next, change, plan } = this;
    // A split conversation ends its batch, so that there is a chance to stop after it.
    const end = next + (this.midway ? 1 : BATCH_CONVERSATIONS);
    for (let [index, allFileBytes] = [next, 0]; index < Math.min(end, queue.length) && allFileBytes < bytes; ) {
      const ids = queue[index] as string[];
      const files = plan.trash && change.files ? [...filesOf(change.files, ids)] : [];
      const fileBytes = files.reduce((sum, { stat }) => sum + stat.size, 0);
      const isBegun = index === next && this.taken.size > 0;
      if (!isBegun && this.setsAside(ids, fileBytes)) {
        queue.splice(index, 1);
        continue;
      }
      allFileBytes += fileBytes;
      if (index++ > next && allFileBytes > bytes) return;
      yield ids;
    }
  }

  /** Leaves out a conversation that must wait for Hermes to stop, and puts off one whose copy may not fit yet. */
  private setsAside(ids: string[], fileBytes: number): boolean {
    const large = this.largeIn(ids);
    if (large.size > 0 && this.change.waits?.(ids, [...large.keys()])) {
      this.tally.waitForStop++;
      return true;
    }
    // Neither its files nor a message can be copied in parts that each make room for the next.
    const bytes = fileBytes + [...large.values()].reduce((most, each) => Math.max(most, each), 0);
    if (!this.putOff || bytes <= BATCH_BYTES.least || bytes <= this.copier.roomBytes / 2) return false;
    this.putOff.push({ ids, bytes });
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

  /**
   * Gives whether the write used a draft. It throws `Outdated` if Hermes changed the batch in between: nothing is
   * written then, and the copy is taken back.
   */
  private async copyAndWrite({ batch, isCurrent }: Picked<B>, atOnce: boolean): Promise<boolean> {
    const { maintenance, change, copier, pace } = this;
    if (batch.shares.length === 0) return false;
    const write = atOnce ? change.writeAll : change.write;
    // Indexes that are built afresh need no preparing.
    const ids = write && !atOnce ? batch.shares.flatMap(({ messageIds }) => messageIds) : [];
    const prepared = prepareRemoval(maintenance, ids);
    const large =
      atOnce || !write
        ? []
        : [...this.largeIn(batch.shares.flatMap(({ conversation }) => idsOf(conversation))).values()];
    const freesBytes = atOnce ? Number.POSITIVE_INFINITY : Math.max(0, ...large);
    const writeIfCurrent = (): void => {
      if (!isCurrent()) throw new Outdated();
      maintenance.writer.freeing(freesBytes, () =>
        deferringMerges(maintenance, () => prepared.around(ids, () => write?.(batch))),
      );
    };
    await copier.change(batch.shares, write && writeIfCurrent).finally(prepared.close);
    maintenance.rebuilt = atOnce;
    // The end of a split conversation says little about what a full batch costs.
    const { load } = maintenance.writer;
    if (batch.cost > pace.size / 2 || load > 1) pace.learn(batch.cost, write ? load : 0);
    return prepared.drafted;
  }

  private async advance(batch: Batch): Promise<void> {
    if (this.midway && batch.skipped > 0) await this.putBack();
    this.tally.skipped += batch.skipped;
    this.next += batch.passed;
    this.midway = isSplit(batch);
    if (batch.passed > 0) this.taken.clear();
    const begun = batch.partial ? batch.shares.at(-1) : undefined;
    for (const row of [...(begun?.messageIds ?? []), ...(begun?.resultKeys ?? [])]) this.taken.add(row);
    if (!this.midway) this.copier.dropTemporary();
  }

  /** Makes whole a conversation that is half done. */
  private async putBack(): Promise<void> {
    this.copier.abandon();
    await recover(this.maintenance, this.tally);
  }
}

const isSplit = ({ shares }: Batch): boolean => shares.at(-1)?.more === true;
