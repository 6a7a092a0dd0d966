import { Refusal } from '../errors.js';
import { copyCostsRoom } from '../history/prune/estimate.js';
import { idleOrphans } from '../history/prune/orphans.js';
import { planPrune } from '../history/prune/plan.js';
import { type Survey, survey } from '../history/prune/survey.js';
import { firstOf, ORDERS } from '../history/search/list.js';
import { reachAt, readBulk } from '../history/slim/bulk.js';
import { copySampler } from '../history/slim/plan.js';
import { conversionOf } from '../history/space/convert.js';
import { deletedTextBytes } from '../history/space/deleted-text.js';
import { LARGE_BYTES } from '../history/store/content.js';
import { type Summary, summarize } from '../history/store/conversations.js';
import { autoSelection, keepsOtherChats, retentionOf, type Selection } from '../history/store/rule.js';
import { hasColumn, hasLegacyIndex } from '../history/store/schema.js';
import { readStore, type Store } from '../history/store/store.js';
import { measureIndexes } from '../history/store/weights.js';
import type { Profile } from '../home/profiles.js';
import { readRules, ruleOf } from '../rules/rules.js';
import { inChunks, sumOver } from '../sqlite/chunks.js';
import { findHolders, nameHolders } from '../sqlite/holders.js';
import { slackBytes } from '../sqlite/size.js';
import { DAY, MiB } from '../units.js';
import type { Work } from '../work.js';

/** A way to shrink the store, and about how much it would free. */
export interface Remedy {
  kind: 'optimize' | 'optimize-storage' | 'update-hermes' | 'orphans' | 'prune' | 'prune-open' | 'slim';
  bytes: number;
  /** The age for `slim`. A prune is only ever advised at the user's own retention. */
  days?: number;
}

/** What the messages and the other tables hold, in bytes as stored. */
export interface Holdings {
  /** Large messages with a picture or another attachment. */
  pictureBytes: number;
  toolBytes: number;
  /** Messages that Hermes keeps, but no longer gives to the model. They overlap the two above. */
  compactedBytes: number;
  /** The system prompts that are kept in each session's own row. */
  promptBytes: number;
  /** Messages whose session has no row, with their share of the indexes. */
  orphanBytes: number;
  /** Every table but the messages and their search indexes, largest first, each with its own indexes. */
  tables: { name: string; bytes: number }[];
}

export interface Stats {
  /** The store, as auto-prune's rule sees it. */
  survey: Survey;
  /** What auto-prune would take, whether or not it is on. Only the details have it. */
  autoPrune?: Prunable;
  retentionDays: number;
  /** If set, `retentionDays` is only Hermes's default. */
  retentionProblem?: string;
  /** `freeBytes` counts only the free pages that still take disk. */
  parts: { historyBytes: number; indexBytes: number; freeBytes: number };
  contents: Holdings;
  largest: Summary[];
  /** Absent if nothing would really help. */
  advice?: Remedy;
  neverEnded: number;
  legacyIndex: boolean;
  version: number;
  concerns: string[];
  /** The visible processes that are in the middle of a transaction, if any. */
  pinnedBy: string;
}

const LARGEST = 10;
const SLIM_AGES_DAYS = [90, 30, 14, 7];
/** Less than this, in bytes or as a share of the store, is not worth advising. */
const WORTHWHILE = { bytes: MiB, share: 0.05 };
/** With all that the largest index layout adds to it, this much bulk is still not worthwhile. */
const LEAST_BULK_BYTES = WORTHWHILE.bytes / 8;

/** Undefined if there is no store. */
export function readStats(work: Work, profile: Profile, details: boolean): Promise<Stats | undefined> {
  const retention = retentionOf(work.settings, profile);
  const mayPrune = !retention.problem && !keepsOtherChats(work.settings, profile);
  return readStore(profile, async (store) => {
    const { schema } = store;
    const largest = firstOf(LARGEST, ORDERS.size);
    const selection = autoSelection(retention.days, work.now());
    let neverEnded = 0;
    const found = await survey(store, selection, work, {
      summaries: false,
      visit(conversation) {
        largest.add(summarize(conversation));
        if (conversation.sessions.some(({ open }) => open)) neverEnded++;
      },
    });
    const { size, bytesPerWeight } = found;
    const indexBytes = (await measureIndexes(store, work.signal)).bytes;
    const freeBytes = Math.min(size.freeBytes, Math.max(0, slackBytes(size) - size.logBytes));
    const contents = await readContents(store, work.signal);
    const orphans = idleOrphans(store, work.now());
    contents.orphanBytes = Math.round(orphans.reduce((sum, { weight }) => sum + weight, 0) * bytesPerWeight);
    const remedies = await weighRemedies(store, work, found, contents, mayPrune ? retention.days : undefined);
    return {
      survey: found,
      autoPrune:
        details && !retention.problem
          ? ((await prunable(work, profile, selection)) ?? { ...found.going, copyBytes: 0 })
          : undefined,
      retentionDays: retention.days,
      retentionProblem: retention.problem,
      parts: { historyBytes: Math.max(0, size.usedBytes - indexBytes), indexBytes, freeBytes },
      contents,
      largest: largest.sorted().map((each) => ({ ...each, bytes: Math.round(each.bytes * bytesPerWeight) })),
      advice: bestRemedy(remedies, size.diskBytes),
      neverEnded,
      legacyIndex: hasLegacyIndex(schema),
      version: schema.version,
      concerns: schema.concerns,
      pinnedBy: nameHolders(findHolders(store.path).filter(({ busy }) => busy)),
    };
  });
}

/** Of remedies in order of least loss, the first that frees at least half as much as any. */
function bestRemedy(remedies: Remedy[], storeBytes: number): Remedy | undefined {
  const most = Math.max(...remedies.map(({ bytes }) => bytes));
  const enough = Math.max(WORTHWHILE.bytes, WORTHWHILE.share * storeBytes, most / 2);
  return remedies.find(({ bytes }) => bytes >= enough);
}

/** What a slimming takes from the store, and what its copy in the trash takes from the same disk. */
interface Gain {
  weight: number;
  copyBytes: number;
}

/** In order of least loss. What is past the user's retention counts as less of a loss than what is within it. */
async function weighRemedies(
  store: Store,
  work: Work,
  found: Survey,
  contents: Holdings,
  retentionDays?: number,
): Promise<Remedy[]> {
  const remedies: Remedy[] = [{ kind: 'optimize', bytes: slackBytes(found.size) + deletedTextBytes(store) }];
  const { needed, hermesTooOld, gainBytes } = await conversionOf(store, work);
  if (needed && !hermesTooOld) remedies.push({ kind: 'optimize-storage', bytes: gainBytes });
  remedies.push({ kind: 'orphans', bytes: contents.orphanBytes });
  const inBytes = ({ weight, copyBytes }: Gain): number => Math.round(weight * found.bytesPerWeight - copyBytes);
  if (retentionDays !== undefined) {
    // A typed prune takes less than auto-prune: it leaves the archived ones.
    const typed = { filters: { 'older-than': work.now() - retentionDays * DAY }, includeArchived: false };
    const gain = async (includeOpen: boolean): Promise<number> => {
      const { bytes = 0, copyBytes = 0 } = (await prunable(work, store.profile, { ...typed, includeOpen })) ?? {};
      return bytes - copyBytes;
    };
    // Each of these reads every session again, so it is left out where the survey shows that it has nothing.
    if (found.going.sessions > 0) remedies.push({ kind: 'prune', bytes: await gain(false) });
    if (found.kept.open) remedies.push({ kind: 'prune-open', bytes: await gain(true) });
  }
  // A shorter age than the user's own rule would go against it.
  const slimRuleMs = ruleOf(readRules(work.settings.root), 'slim')?.ageMs ?? 0;
  const hasBulk = contents.pictureBytes + contents.toolBytes > LEAST_BULK_BYTES;
  for (const { days, ...gain } of hasBulk ? await slimmable(store, work) : []) {
    if (days * DAY >= slimRuleMs) remedies.push({ kind: 'slim', days, bytes: inBytes(gain) });
  }
  // It loses nothing, but cannot be done from here, so it comes last.
  if (needed && hermesTooOld && !bestRemedy(remedies, found.size.diskBytes)) {
    remedies.push({ kind: 'update-hermes', bytes: gainBytes });
  }
  return remedies;
}

/** What a prune takes from the store and the files beside it, and what its copy takes of the same disk. */
export interface Prunable {
  conversations: number;
  bytes: number;
  copyBytes: number;
}

/** By the prune's own plan, so that the two agree. Undefined if the prune would be refused now. */
async function prunable(work: Work, profile: Profile, selection: Selection): Promise<Prunable | undefined> {
  const planned = await planPrune(work, profile, { selection, reviewed: true }).catch((error) => {
    if (!(error instanceof Refusal)) throw error;
  });
  if (!planned?.plan) return undefined;
  const { conversations, bytes } = planned.survey.going;
  return {
    conversations,
    bytes: Math.round(bytes + planned.fileBytes),
    copyBytes: planned.copy?.besideStoreBytes ?? 0,
  };
}

async function slimmable(store: Store, work: Work): Promise<(Gain & { days: number })[]> {
  const now = work.now();
  const ages = SLIM_AGES_DAYS.map((days) => ({ days, weight: 0, copy: copySampler(store) }));
  const reach = reachAt(store, now - Math.min(...SLIM_AGES_DAYS) * DAY);
  await readBulk(store, work, { search: { filters: {}, ids: [] }, reach }, ({ hold }, bulk) => {
    if (hold) return;
    for (const bulky of bulk) {
      for (const age of ages.filter(({ days }) => bulky.writtenAt < now - days * DAY)) {
        age.weight += bulky.weight;
        age.copy.add(bulky);
      }
    }
  });
  const costsRoom = copyCostsRoom(work, store);
  return ages.map(({ days, weight, copy }) => ({ days, weight, copyBytes: costsRoom ? copy.estimate() : 0 }));
}

async function readContents({ db, schema }: Store, signal: AbortSignal): Promise<Holdings> {
  const inactive = hasColumn(schema, 'messages', 'active') ? 'active IS 0' : 'FALSE';
  const sums = db
    .prepare<object, [number, number, number]>(
      `SELECT
         total(CASE WHEN role = 'tool' OR octet_length(content) <= ${LARGE_BYTES} THEN 0
                    WHEN substr(CAST(content AS BLOB), 1, 1) = x'00' THEN octet_length(content) END),
         total(iif(role = 'tool', octet_length(content), 0)),
         total(iif(${inactive}, octet_length(content), 0))
       FROM messages WHERE rowid BETWEEN :first AND :last`,
    )
    .raw();
  const promptBytes = hasColumn(schema, 'sessions', 'system_prompt')
    ? await sumOver(db, 'sessions', 'octet_length(system_prompt)', signal)
    : 0;
  const contents: Holdings = {
    pictureBytes: 0,
    toolBytes: 0,
    compactedBytes: 0,
    promptBytes,
    orphanBytes: 0,
    tables: [],
  };
  await inChunks(db, 'messages', signal, (range) => {
    const [pictures, tools, compacted] = sums.get(range) as [number, number, number];
    contents.pictureBytes += pictures;
    contents.toolBytes += tools;
    contents.compactedBytes += compacted;
  });

  const treesOf = db.prepare<[string], string>('SELECT name FROM sqlite_schema WHERE tbl_name = ? AND rootpage > 0');
  const bytesOf = db.prepare<[string], number>('SELECT pgsize FROM dbstat WHERE name = ? AND aggregate = TRUE');
  for (const name of schema.tables.keys()) {
    if (/^(messages$|messages_fts|fts_v22_trash)/.test(name)) continue;
    const trees = treesOf.pluck().all(name);
    contents.tables.push({ name, bytes: trees.reduce((sum, tree) => sum + (bytesOf.pluck().get(tree) ?? 0), 0) });
  }
  contents.tables.sort((a, b) => b.bytes - a.bytes);
  return contents;
}
