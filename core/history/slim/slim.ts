import { createHash } from 'node:crypto';
import { gzipSync } from 'node:zlib';
import { isDiskFull, Refusal } from '../../errors.js';
import type { Profile } from '../../home/profiles.js';
import { reserveBytes } from '../../home/reserve.js';
import { LISTED, pragmaNumber } from '../../sqlite/open.js';
import { Pace } from '../../sqlite/pace.js';
import { type Size, sizeOf, slackBytes } from '../../sqlite/size.js';
import { KiB, MiB } from '../../units.js';
import type { Work } from '../../work.js';
import type { Search } from '../search/list.js';
import { keepingIndex } from '../space/index-writes.js';
import { deferringMerges, interimMerger } from '../space/interim-merge.js';
import {
  largeFinder,
  mustWait,
  prepareRemoval,
  readLarge,
  type WaitTest,
  waitForecast,
} from '../space/large-messages.js';
import { keepRoom, type Maintenance, mergeIndexes } from '../space/maintenance.js';
import { compact, type SpaceReceipt, withReceipt } from '../space/optimize.js';
import { assertAffordable, meansFor, type Outlook, outlookFor } from '../space/outlook.js';
import { rechecker } from '../store/chains.js';
import { type Conversation, idsOf, type Summary, summarize } from '../store/conversations.js';
import type { Filters } from '../store/filters.js';
import { hasColumn, schemaWatcher } from '../store/schema.js';
import { assertUnderstood, loadTokenizer, readStore, type Store, unfamiliar } from '../store/store.js';
import { bytesPerWeight, sessionWeight } from '../store/weights.js';
import { Copier, type Copy, NoRoomForCopy } from '../trash/copy.js';
import { assertRoomForCopy, shortfall, trashIsBeside } from '../trash/estimate.js';
import { noRecovery, type Recovery, recover } from '../trash/recover.js';
import { type Bulky, bulkReader, type Reach, reachAt, readBulk, slimRule } from './bulk.js';

/**
 * Replaces old pictures and long tool output with a note. No row is added or removed, so each tool call keeps its
 * answer. A message changes in one transaction, and a conversation that is only partly slimmed is still a sound one.
 */

export interface SlimRequest extends Search {
  /** Messages written before this moment, in milliseconds. It is not a filter on the conversation. */
  cutoff: number;
  /** Whether to give the space back afterwards. */
  optimize: boolean;
  /** Whether to keep the originals. */
  trash: boolean;
}

/** Plain JSON. */
export interface SlimPlan extends Reach {
  filters: Filters;
  /** The session ids of each conversation. Nothing else is ever changed. */
  conversations: string[][];
  /** What was unfamiliar about the store when the plan was shown. */
  concerns: string[];
  optimize: boolean;
  /** The plan ends with a rewrite, which gives back all that is used on the way. */
  rewrites?: boolean;
  trash: boolean;
  /** About what the originals would take in the trash. */
  copyBytes: number;
  /** How many conversations it leaves out, because they wait for Hermes to stop. */
  waiting?: number;
}

export interface SlimSurvey {
  plan: SlimPlan;
  /** The planned conversations. `bytes` is what each would lose. */
  summaries: Summary[];
  pictures: number;
  outputs: number;
  /** Conversations that have something to slim, but are held. */
  kept: { pinned: number; busy: number };
  /** What would come back from the store, the pages that are free already included. */
  gainBytes: number;
  /** `pictureBytes` is a part of the plan's `copyBytes`, and `shortBytes` the room that the trash lacks for it. */
  copy: { pictureBytes: number; shortBytes: number; besideStore: boolean };
  outlook: Outlook;
}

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

const KNOWN_UPDATE_TRIGGERS =
  /^messages_(fts(_trigram|_cjk)?|transcript_revision|display_(revision|visibility|identity))_update$/;

/** Refuses a store whose search would be left pointing at text that is gone. Gives what else is unfamiliar. */
function concernsOf(store: Store): string[] {
  assertUnderstood(store);
  const triggers = store.db
    .prepare<[], { name: string; sql: string }>(
      "SELECT name, sql FROM sqlite_schema WHERE type = 'trigger' AND lower(tbl_name) = 'messages'",
    )
    .all()
    .filter(({ sql }) => /\bUPDATE\s+(OF|ON)\b/i.test(sql))
    .map(({ name }) => name);
  const stale = store.schema.indexes.filter(({ name }) => !triggers.includes(`${name}_update`));
  if (stale.length > 0) {
    const findings = stale.map(({ name }) => `nothing updates ${name} when a message changes`);
    throw new Refusal(`${unfamiliar(store.profile, findings)} Update hermes-keeper, or prune instead.`);
  }
  return [
    ...store.schema.concerns.filter((concern) => concern.endsWith('is missing')),
    ...triggers
      .filter((name) => !KNOWN_UPDATE_TRIGGERS.test(name))
      .map((name) => `the unknown trigger ${name} runs on update`),
  ];
}

/** It only reads. Undefined if there is no store. */
export function planSlim(work: Work, profile: Profile, request: SlimRequest): Promise<SlimSurvey | undefined> {
  return readStore(profile, async (store) => {
    const concerns = concernsOf(store);
    if (work.unattended && concerns.length > 0) throw new Refusal(unfamiliar(profile, concerns));
    loadTokenizer(store);
    const { filters, cutoff, optimize, trash } = request;
    const reach = reachAt(store, cutoff);
    const plan: SlimPlan = { ...reach, filters, conversations: [], concerns, optimize, trash, copyBytes: 0 };
    const found = { summaries: [] as Summary[], pictures: 0, outputs: 0, kept: { pinned: 0, busy: 0 } };
    const samples = { pictures: copySampler(store), outputs: copySampler(store) };
    const waits = waitFinder(store, reach, waitForecast(store, work));
    let storeWeight = 0;
    await readBulk(
      store,
      work,
      { search: request, reach, weight: sessionWeight(store.schema) },
      (conversation, bulk) => {
        const { hold } = conversation;
        const summary = summarize(conversation);
        storeWeight += summary.bytes;
        summary.bytes = 0;
        for (const bulky of bulk) {
          if (hold === 'pinned' || hold === 'busy') found.kept[hold]++;
          if (hold) return;
          if (summary.bytes === 0 && waits(idsOf(conversation))) {
            plan.waiting = (plan.waiting ?? 0) + 1;
            return;
          }
          summary.bytes += bulky.weight;
          found.pictures += bulky.pictures;
          found.outputs += bulky.outputs;
          samples[bulky.pictures > 0 ? 'pictures' : 'outputs'].add(bulky);
        }
        if (summary.bytes === 0) return;
        plan.conversations.push(idsOf(conversation));
        found.summaries.push(summary);
      },
    );

    const scale = await bytesPerWeight(store, storeWeight, work.signal);
    for (const summary of found.summaries) summary.bytes = Math.round(summary.bytes * scale);
    const bytes = found.summaries.reduce((sum, summary) => sum + summary.bytes, 0);
    const size = sizeOf(store.db);
    const after: Size = { ...size, usedBytes: size.usedBytes - bytes, freeBytes: size.freeBytes + bytes };
    const means = meansFor(work, store);
    const outlook: Outlook = optimize
      ? outlookFor(work, profile, store.path, after, means)
      : { route: 'none', obstacle: { kind: 'setting' } };
    plan.rewrites = outlook.route === 'vacuum';
    if (plan.conversations.length > 0) assertAffordable(outlook);

    const pictureBytes = samples.pictures.estimate();
    plan.copyBytes = pictureBytes + samples.outputs.estimate();
    const { settings } = work;
    const besideStore = trashIsBeside(settings, store.path);
    // The reserve is spent only once the plan is applied.
    const reserve = besideStore && outlook.route !== 'none' ? reserveBytes(settings.root) : 0;
    const shortBytes = Math.max(
      0,
      shortfall(settings, store.path, plan.copyBytes, optimize && means.inPlace, outlook) - reserve,
    );
    const copy = { pictureBytes, shortBytes, besideStore };
    return { ...found, plan, gainBytes: slackBytes(size) + bytes, copy, outlook };
  });
}

const SAMPLE = { everyBytes: 256 * KiB, characters: 32 * KiB, most: 64 };

/** Estimates the compressed size of some messages from pieces of them, taken at even steps through their bytes. */
export function copySampler({ db }: Store): { add(bulky: Bulky): void; estimate(): number } {
  let [ids, step, total]: [number[], number, number] = [[], SAMPLE.everyBytes, 0];
  const piece = db
    .prepare<[number], Buffer>(
      `SELECT substr(CAST(content AS BLOB), 1, ${SAMPLE.characters}) FROM messages WHERE id = ?`,
    )
    .pluck();
  return {
    add({ id, bytes }) {
      total += bytes;
      while (ids.length * step < total) {
        if (ids.push(id) < 2 * SAMPLE.most) continue;
        [ids, step] = [ids.filter((_, index) => index % 2 === 0), 2 * step];
      }
    },
    estimate() {
      const pieces = new Map([...new Set(ids)].map((id) => [id, piece.get(id)]));
      const ratios = ids.flatMap((id) => pieces.get(id) ?? []).map((text) => gzipSync(text).length / text.length);
      return Math.round((total * ratios.reduce((sum, ratio) => sum + ratio, 0)) / (ratios.length || 1));
    },
  };
}

export async function slim(work: Work, profile: Profile, plan: SlimPlan): Promise<Slimming & SpaceReceipt> {
  const waitForStop = plan.waiting ?? 0;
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
    const surprises = concernsOf(maintenance).filter((concern) => !plan.concerns.includes(concern));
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

/** Gives a function that finds the messages which Hermes shows as one with a message, that one included. */
function twinFinder({ db, schema }: Store): (id: number) => number[] {
  if (!hasColumn(schema, 'messages', 'display_identity')) return () => [];
  const twins = db
    .prepare<[number], number>(
      `SELECT twin.id FROM messages AS m JOIN messages AS twin USING (session_id, display_identity)
       WHERE m.id = ? AND (twin.active = 1 OR twin.compacted = 1)`,
    )
    .pluck();
  return (id) => twins.all(id);
}

/** Gives a function that says whether a conversation can be slimmed only once Hermes is stopped. */
function waitFinder(store: Store, reach: Reach, test: WaitTest): (sessionIds: string[]) => boolean {
  const [largeIn, twins, { candidates, read }] = [largeFinder(store), twinFinder(store), bulkReader(store)];
  return (sessionIds) => {
    const large = largeIn(sessionIds);
    const ids = large.size > 0 ? candidates(sessionIds, reach).filter((id) => large.has(id)) : [];
    return ids.some((id) => test(readLarge(store, [id]), twins(id).length || 1) && read(id));
  };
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
