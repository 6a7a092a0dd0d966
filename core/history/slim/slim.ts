/**
 * Replacing old pictures and long tool output with a note, as a kind of change for the loop. No row is added or removed,
 * so each tool call keeps its answer. A conversation that is only partly slimmed is still a sound one.
 */
import { createHash } from 'node:crypto';
import type { Profile } from '../../home/profiles.js';
import { LISTED } from '../../sqlite/open.js';
import { KiB, MiB } from '../../units.js';
import type { Work } from '../../work.js';
import { applyChange, assertAsPlanned, type Changed, type Hooks } from '../apply.js';
import type { Batch, Change, Tally } from '../change.js';
import { keepingIndex } from '../space/index-writes.js';
import { mustWait } from '../space/large-messages.js';
import { type Maintenance, mergeIndexes } from '../space/maintenance.js';
import { rechecker } from '../store/chains.js';
import { type Conversation, idsOf } from '../store/conversations.js';
import { hasColumn } from '../store/schema.js';
import type { Store } from '../store/store.js';
import { type Bulky, bulkReader, type Reach, slimRule, twinFinder, waitFinder } from './bulk.js';
import { type SlimPlan, slimFindings } from './plan.js';

interface Counts {
  pictures: number;
  outputs: number;
}

export type Slimmed = Changed & Counts;

interface SlimBatch extends Batch {
  bulk: Bulky[];
  /** Of the content that it replaces. */
  digest: string;
  /** How many conversations it is the first to change. */
  begun: number;
}

/** A batch costs the bytes of its messages. */
const BATCH_COST = { least: 32 * KiB, most: 4 * MiB };

export async function slim(work: Work, profile: Profile, plan: SlimPlan, hooks: Hooks = {}): Promise<Slimmed> {
  const counts: Counts = { pictures: 0, outputs: 0 };
  const changed = await applyChange(work, profile, {
    ...hooks,
    plan,
    inspect: slimFindings,
    begin: (maintenance, tally) => slimming(maintenance, plan, tally, counts),
  });
  return { ...changed, ...counts };
}

function slimming(maintenance: Maintenance, plan: SlimPlan, tally: Tally, counts: Counts): Change<SlimBatch> {
  const recheck = rechecker(maintenance, slimRule(maintenance, plan.filters), maintenance.work);
  const ifFree = (ids: string[]): Conversation | undefined => [recheck(ids)].find((each) => !each?.hold);
  const replace = replacer(maintenance);
  return {
    step: 'Slimming conversations',
    kind: 'slim',
    cost: BATCH_COST,
    waits: waitFinder(maintenance, plan, (messages, copies) => mustWait(maintenance, messages, copies)),
    pick: bulkPicker(maintenance, plan, ifFree),
    // Picking again would parse each picture under the lock.
    isCurrent: ({ shares, bulk, digest }) =>
      shares.every(({ conversation }) => ifFree(idsOf(conversation))) && digestOf(maintenance, bulk) === digest,
    write({ bulk }) {
      assertAsPlanned(maintenance, plan, slimFindings(maintenance));
      replace(bulk);
    },
    async written({ bulk, begun }, { drafted }) {
      tally.conversations += begun;
      for (const { pictures, outputs } of bulk) {
        counts.pictures += pictures;
        counts.outputs += outputs;
      }
      // Drafted delete markers lie apart from the new entries, which is the danger that `keepingIndex` describes.
      if (drafted) await mergeIndexes(maintenance, { cancellable: false });
    },
  };
}

const idsIn = (bulk: Bulky[]): number[] => bulk.map(({ id }) => id);

/**
 * A message goes together with the copies that compaction made of it. Changing one makes Hermes's trigger clear the
 * display columns of all, so a copy that was saved to the trash later would no longer be as it was.
 */
function bulkPicker(
  store: Store,
  reach: Reach,
  ifFree: (ids: string[]) => Conversation | undefined,
): Change<SlimBatch>['pick'] {
  const { candidates, read } = bulkReader(store);
  const twins = twinFinder(store);
  /** Large messages that have nothing to slim, so that each batch of a conversation does not read them again. */
  const staying = new Set<number>();

  return (upcoming, budget, taken) => {
    const batch: SlimBatch = {
      shares: [],
      passed: 0,
      skipped: 0,
      partial: false,
      cost: 0,
      bulk: [],
      digest: '',
      begun: 0,
    };
    const isFull = (): boolean => batch.cost >= Math.min(budget.cost, budget.bytes);
    if (taken.size === 0) staying.clear();
    for (const ids of upcoming) {
      const conversation = ifFree(ids);
      const left = new Set(
        conversation ? candidates(ids, reach).filter((id) => !taken.has(id) && !staying.has(id)) : [],
      );
      const messageIds: number[] = [];
      for (const first of left) {
        if (isFull()) break;
        for (const id of [first, ...twins(first)].filter((each) => left.delete(each))) {
          const bulky = read(id);
          if (!bulky) {
            staying.add(id);
            continue;
          }
          messageIds.push(id);
          batch.bulk.push(bulky);
          batch.cost += bulky.bytes;
        }
      }
      if (!conversation) batch.skipped++;
      else if (messageIds.length > 0) {
        batch.shares.push({ conversation, messageIds });
        if (batch.passed > 0 || taken.size === 0) batch.begun++;
      }
      batch.partial = left.size > 0;
      if (!batch.partial) batch.passed++;
      if (isFull()) break;
    }
    return { ...batch, digest: digestOf(store, batch.bulk) };
  };
}

function digestOf({ db }: Store, bulk: Bulky[]): string {
  const hash = createHash('sha256');
  const stored = db
    .prepare<[string], [number, Buffer]>(
      `SELECT id, CAST(ifnull(content, '') AS BLOB) FROM messages WHERE id ${LISTED}`,
    )
    .raw();
  for (const [id, content] of stored.iterate(JSON.stringify(idsIn(bulk)))) {
    hash.update(`${id} ${content.length} `).update(content);
  }
  return hash.digest('hex');
}

/** Gives a function that writes the notes. Call that under the write lock. */
function replacer(store: Store): (bulk: Bulky[]) => void {
  const { db, schema } = store;
  let contents = new Map<unknown, string>();
  db.function('slimmed', (id) => contents.get(id));
  // Hermes sends `api_content` to the model in place of `content`, so it would bring back what was removed.
  const dropCopy = hasColumn(schema, 'messages', 'api_content') ? ', api_content = NULL' : '';
  // One statement, because FTS5 writes a new segment for each.
  const update = db.prepare(`UPDATE messages SET content = slimmed(id)${dropCopy} WHERE id ${LISTED}`);
  return (bulk) => {
    contents = new Map(bulk.map(({ id, content }) => [id, content]));
    keepingIndex(store, idsIn(bulk), () => update.run(JSON.stringify(idsIn(bulk))));
  };
}
