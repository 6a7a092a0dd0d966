import { createHash } from 'node:crypto';
import { isDiskFull, Refusal } from '../../errors.js';
import type { Profile } from '../../home/profiles.js';
import { LISTED, pragmaNumber } from '../../sqlite/open.js';
import { Pace } from '../../sqlite/pace.js';
import { KiB, MiB } from '../../units.js';
import type { Work } from '../../work.js';
import { keepingIndex } from '../space/index-writes.js';
import { deferringMerges, interimMerger } from '../space/interim-merge.js';
import { mustWait, prepareRemoval } from '../space/large-messages.js';
import { keepRoom, type Maintenance, mergeIndexes } from '../space/maintenance.js';
import { compact, type SpaceReceipt, withReceipt } from '../space/optimize.js';
import { rechecker } from '../store/chains.js';
import type { Conversation } from '../store/conversations.js';
import { hasColumn, schemaWatcher } from '../store/schema.js';
import { type Store, unfamiliar } from '../store/store.js';
import { Copier, type Copy, NoRoomForCopy } from '../trash/copy.js';
import { assertRoomForCopy } from '../trash/estimate.js';
import { noRecovery, type Recovery, recover } from '../trash/recover.js';
import { type Bulky, bulkReader, slimRule, twinFinder, waitFinder } from './bulk.js';
import { type SlimPlan, slimFindings } from './plan.js';

/**
 * Replaces old pictures and long tool output with a note. No row is added or removed, so each tool call keeps its
 * answer. A message changes in one transaction, and a conversation that is only partly slimmed is still a sound one.
 */

export interface Slimming extends Recovery {
  conversations: number;
  pictures: number;
  outputs: number;
  /** Planned conversations that were pinned, in a turn or changed when checked again. */
  skipped: number;
  /** Other conversations that stay until Hermes is stopped, because of one very large message. */
  waitForStop: number;
  trash?: Copy;
  /** It stopped because the trash had no room. */
  trashFull?: boolean;
}

export async function slim(work: Work, profile: Profile, plan: SlimPlan): Promise<Slimming & SpaceReceipt> {
  const waitForStop = plan.waiting;
  const tally: Slimming = { ...noRecovery(), conversations: 0, pictures: 0, outputs: 0, skipped: 0, waitForStop };
  const outsideBytes = (): number => -(tally.trash?.besideStoreBytes ?? 0);
  const manner = { release: plan.optimize, rewrites: plan.rewrites, outsideBytes };
  const space = await withReceipt(work, profile, manner, async (maintenance) => {
    await recover(maintenance, tally);
    const copier = plan.trash ? new Copier(maintenance, 'slim') : undefined;
    try {
      if (copier) assertRoomForCopy(maintenance, plan.copyBytes);
      await slimInBatches(maintenance, plan, tally, copier);
    } catch (error) {
      if (error instanceof NoRoomForCopy) tally.trashFull = true;
      throw error;
    } finally {
      tally.trash = copier?.finish();
    }
    return compact(maintenance, plan.optimize);
  });
  return { ...tally, ...space };
}

/** Messages of one conversation that change together. */
interface Step {
  sessionIds: string[];
  messageIds: number[];
  bytes: number;
}

const BATCH_BYTES = { least: 32 * KiB, most: 4 * MiB };
/** A batch is picked and copied without the lock, and is tried again if Hermes changes it in between. */
const ATTEMPTS = 3;

async function slimInBatches(
  maintenance: Maintenance,
  plan: SlimPlan,
  tally: Slimming,
  copier?: Copier,
): Promise<void> {
  const { work, writer, db, profile } = maintenance;
  const sameLayout = schemaWatcher(db, maintenance.schema);
  const assertAsPlanned = (): void => {
    const { blockers, concerns } = slimFindings(maintenance);
    const surprises = [...blockers, ...concerns].filter((finding) => !plan.concerns.includes(finding));
    if (surprises.length > 0) throw new Refusal(`${unfamiliar(profile, surprises)} Ask for a new plan.`);
    if (!sameLayout()) throw new Refusal('Hermes changed the layout of its database meanwhile. Ask for a new plan.');
  };
  assertAsPlanned();
  const recheck = rechecker(maintenance, slimRule(maintenance, plan.filters), work);
  const stillFree = (ids: string[]): Conversation | undefined => [recheck(ids)].find((each) => !each?.hold);
  const replacement = replacer(maintenance);
  const mergeIfDue = interimMerger(maintenance, () => copier?.besideStoreBytes ?? 0);
  const pace = new Pace(BATCH_BYTES.least, BATCH_BYTES.most);
  const [slimmed, skipped] = [new Set<string[]>(), new Set<string[]>()];
  const steps = stepsOf(maintenance, plan, skipped, tally);
  let [waiting, failures]: [Step[], number] = [[], 0];

  for (;;) {
    const batch = nextBatch(waiting, steps, pace.size);
    if (batch.length === 0) return;
    work.progress({ step: 'Slimming conversations', done: slimmed.size, total: plan.conversations.length });
    work.signal.throwIfAborted();
    await mergeIfDue(false);
    await keepRoom(maintenance);

    const shares = [...new Set(batch.map(({ sessionIds }) => sessionIds))].flatMap((sessionIds) => {
      const conversation = failures < ATTEMPTS ? stillFree(sessionIds) : undefined;
      if (!conversation) skipped.add(sessionIds);
      const messageIds = batch.flatMap((step) => (step.sessionIds === sessionIds ? step.messageIds : []));
      return conversation ? [{ sessionIds, conversation, messageIds }] : [];
    });
    tally.skipped = skipped.size;
    const messageIds = shares.flatMap((share) => share.messageIds);
    const { changed, isCurrent, apply } = replacement(messageIds);
    const prepared = prepareRemoval(maintenance, idsIn(changed));
    const write = (): boolean => {
      assertAsPlanned();
      if (!shares.every(({ sessionIds }) => stillFree(sessionIds)) || !isCurrent()) return false;
      deferringMerges(maintenance, () => prepared.around(idsIn(changed), apply));
      return true;
    };
    try {
      const written =
        shares.length === 0 || (await (copier ? copier.change(shares, write) : writer.transaction(write)));
      failures = written ? 0 : failures + 1;
      if (!written) continue;
    } catch (error) {
      if (!(isDiskFull(error) || error instanceof NoRoomForCopy) || pace.size === BATCH_BYTES.least) throw error;
      pace.size = BATCH_BYTES.least;
      continue;
    } finally {
      prepared.close();
    }

    waiting = waiting.slice(batch.length).filter(({ sessionIds }) => !skipped.has(sessionIds));
    for (const { sessionIds } of shares) slimmed.add(sessionIds);
    tally.conversations = slimmed.size;
    for (const { pictures, outputs } of changed) {
      tally.pictures += pictures;
      tally.outputs += outputs;
    }
    if (changed.length > 0) pace.learn(bytesOf(changed), writer.load);
    // Drafted delete markers lie apart from the new entries, which is the danger that `keepingIndex` describes.
    if (prepared.drafted) await mergeIndexes(maintenance, { cancellable: false });
  }
}

const idsIn = (bulk: Bulky[]): number[] => bulk.map(({ id }) => id);
const bytesOf = (items: { bytes: number }[]): number => items.reduce((sum, { bytes }) => sum + bytes, 0);

/** The first steps that fill a budget. It adds to `waiting`, where they stay until they are done. */
function nextBatch(waiting: Step[], upcoming: Iterator<Step>, budget: number): Step[] {
  let [length, bytes] = [0, 0];
  while (bytes < budget) {
    const step: Step | undefined = waiting[length] ?? upcoming.next().value;
    if (!step) break;
    waiting[length++] = step;
    bytes += step.bytes;
  }
  return waiting.slice(0, length);
}

/**
 * A message goes together with the copies that compaction made of it. Changing one makes Hermes's trigger clear the
 * display columns of all, so a copy that was saved to the trash later would no longer be as it was.
 */
function* stepsOf(store: Maintenance, plan: SlimPlan, skipped: Set<string[]>, tally: Slimming): Generator<Step> {
  const { candidates, read } = bulkReader(store);
  const twins = twinFinder(store);
  const waits = waitFinder(store, plan, (messages, copies) => mustWait(store, messages, copies));
  for (const sessionIds of plan.conversations) {
    if (waits(sessionIds)) {
      tally.waitForStop++;
      continue;
    }
    const left = new Set(candidates(sessionIds, plan));
    for (const first of left) {
      if (skipped.has(sessionIds)) break;
      const bulk = [first, ...twins(first)].filter((id) => left.delete(id)).flatMap((id) => read(id) ?? []);
      if (bulk.length > 0) yield { sessionIds, messageIds: idsIn(bulk), bytes: bytesOf(bulk) };
    }
  }
}

/** The slimming of some messages, worked out without the lock. Under the lock, apply it if it is still current. */
interface Replacement {
  changed: Bulky[];
  isCurrent(): boolean;
  apply(): void;
}

function replacer(store: Store): (ids: number[]) => Replacement {
  const { db, schema } = store;
  const { read } = bulkReader(store);
  let contents = new Map<unknown, string>();
  db.function('slimmed', (id) => contents.get(id));
  // Hermes sends `api_content` to the model in place of `content`, so it would bring back what was removed.
  const dropCopy = hasColumn(schema, 'messages', 'api_content') ? ', api_content = NULL' : '';
  // One statement, because FTS5 writes a new segment for each.
  const update = db.prepare(`UPDATE messages SET content = slimmed(id)${dropCopy} WHERE id ${LISTED}`);
  const stored = db
    .prepare<[string], [number, Buffer]>(
      `SELECT id, CAST(ifnull(content, '') AS BLOB) FROM messages WHERE id ${LISTED}`,
    )
    .raw();
  const digestOf = (ids: number[]): string => {
    const hash = createHash('sha256');
    for (const [id, content] of stored.iterate(JSON.stringify(ids)))
      hash.update(`${id} ${content.length} `).update(content);
    return hash.digest('hex');
  };
  return (wanted) => {
    const [version, digest] = [pragmaNumber(db, 'data_version'), digestOf(wanted)];
    const changed = wanted.flatMap((id) => read(id) ?? []);
    return {
      changed,
      isCurrent: () => pragmaNumber(db, 'data_version') === version || digestOf(wanted) === digest,
      apply() {
        contents = new Map(changed.map(({ id, content }) => [id, content]));
        keepingIndex(store, idsIn(changed), () => update.run(JSON.stringify(idsIn(changed))));
      },
    };
  };
}
