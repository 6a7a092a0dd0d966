import { gzipSync } from 'node:zlib';
import { readPolicy } from '../../home/policy.js';
import type { Profile } from '../../home/profiles.js';
import { sizeOf, slackBytes } from '../../sqlite/size.js';
import { KiB } from '../../units.js';
import type { Work } from '../../work.js';
import {
  type ChangePlan,
  type Forecast,
  forecast,
  keepsCopy,
  type NotUnderstood,
  notUnderstood,
  type PlanRequest,
  type Unfamiliar,
} from '../plan.js';
import type { Search } from '../search/list.js';
import { waitForecast } from '../space/large-messages.js';
import { meansFor, outlookFor } from '../space/outlook.js';
import { idsOf, type Summary, summarize } from '../store/conversations.js';
import type { Filters } from '../store/filters.js';
import { loadTokenizer, readStore, type Store } from '../store/store.js';
import { bytesPerWeight, sessionWeight } from '../store/weights.js';
import { type Bulky, type Reach, reachAt, readBulk, waitFinder } from './bulk.js';

export interface SlimRequest extends Search, PlanRequest {
  /** Messages written before this moment, in milliseconds. It is not a filter on the conversation. */
  cutoff: number;
}

export interface SlimPlan extends ChangePlan, Reach {
  filters: Filters;
}

export interface SlimForecast extends Forecast<SlimPlan> {
  /** The planned conversations. `bytes` is what each would lose. */
  summaries: Summary[];
  pictures: number;
  outputs: number;
  /** Conversations that have something to slim, but are held. */
  kept: { pinned: number; busy: number };
}

const KNOWN_UPDATE_TRIGGERS =
  /^messages_(fts(_trigram|_cjk)?|transcript_revision|display_(revision|visibility|identity))_update$/;

/** What is unfamiliar about a store, for a slim. A search index that would point at text which is gone is a blocker. */
export function slimFindings({ db, schema }: Store): Unfamiliar {
  const triggers = db
    .prepare<[], { name: string; sql: string }>(
      "SELECT name, sql FROM sqlite_schema WHERE type = 'trigger' AND lower(tbl_name) = 'messages'",
    )
    .all()
    .filter(({ sql }) => /\bUPDATE\s+(OF|ON)\b/i.test(sql))
    .map(({ name }) => name);
  const stale = schema.indexes.filter(({ name }) => !triggers.includes(`${name}_update`));
  return {
    blockers: [...schema.blockers, ...stale.map(({ name }) => `nothing updates ${name} when a message changes`)],
    concerns: [
      ...schema.concerns.filter((concern) => concern.endsWith('is missing')),
      ...triggers
        .filter((name) => !KNOWN_UPDATE_TRIGGERS.test(name))
        .map((name) => `the unknown trigger ${name} runs on update`),
    ],
  };
}

/** It only reads. Undefined if there is no store. */
export function planSlim(
  work: Work,
  profile: Profile,
  request: SlimRequest,
): Promise<SlimForecast | NotUnderstood | undefined> {
  return readStore<SlimForecast | NotUnderstood>(profile, (store) => {
    const findings = slimFindings(store);
    return notUnderstood(findings, request) ?? planIn(store, work, request, findings.concerns);
  });
}

async function planIn(store: Store, work: Work, request: SlimRequest, concerns: string[]): Promise<SlimForecast> {
  const { settings } = work;
  const [optimize, trash] = [
    readPolicy(settings, store.profile).vacuumAfterPrune,
    keepsCopy(settings, store.profile, request.copy),
  ];
  loadTokenizer(store);
  const reach = reachAt(store, request.cutoff);
  const conversations: string[][] = [];
  const found = { summaries: [] as Summary[], pictures: 0, outputs: 0, kept: { pinned: 0, busy: 0 } };
  const samples = { pictures: copySampler(store), outputs: copySampler(store) };
  const waits = waitFinder(store, reach, waitForecast(store, work));
  let [storeWeight, waiting] = [0, 0];
  await readBulk(store, work, { search: request, reach, weight: sessionWeight(store.schema) }, (conversation, bulk) => {
    const { hold } = conversation;
    const summary = summarize(conversation);
    storeWeight += summary.bytes;
    summary.bytes = 0;
    for (const bulky of bulk) {
      if (hold === 'pinned' || hold === 'busy') found.kept[hold]++;
      if (hold) return;
      if (summary.bytes === 0 && waits(idsOf(conversation))) {
        waiting++;
        return;
      }
      summary.bytes += bulky.weight;
      found.pictures += bulky.pictures;
      found.outputs += bulky.outputs;
      samples[bulky.pictures > 0 ? 'pictures' : 'outputs'].add(bulky);
    }
    if (summary.bytes === 0) return;
    conversations.push(idsOf(conversation));
    found.summaries.push(summary);
  });

  const scale = await bytesPerWeight(store, storeWeight, work.signal);
  for (const summary of found.summaries) summary.bytes = Math.round(summary.bytes * scale);
  const bytes = found.summaries.reduce((sum, summary) => sum + summary.bytes, 0);
  const size = sizeOf(store.db);
  const after = { ...size, usedBytes: size.usedBytes - bytes, freeBytes: size.freeBytes + bytes };
  const outlook = outlookFor(work, store.profile, store.path, after, meansFor(work, store));
  const pictureBytes = samples.pictures.estimate();
  const copies = trash && conversations.length > 0;
  const copy = copies ? { bytes: pictureBytes + samples.outputs.estimate(), pictureBytes } : undefined;
  const draft = { ...reach, filters: request.filters, conversations, concerns, optimize, trash, waiting };
  const storeBytes = slackBytes(size) + bytes;
  return { ...found, ...forecast(store, work, draft, { storeBytes, fileBytes: 0, outlook, copy }) };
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
