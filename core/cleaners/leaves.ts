/**
 * Makes a cleaner out of places in a home. A runaway leaves millions of files, so they are judged as they are listed,
 * and all but the first thousand are summed by folder.
 */

import { hash } from 'node:crypto';
import { join } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import {
  type Candidate,
  covers,
  type Item,
  type Limits,
  type Plan,
  type Receipt,
  removals,
  totalItems,
} from '../cleaner.js';
import { messageOf } from '../errors.js';
import { listProfiles } from '../home/profiles.js';
import { isFolder } from '../system/folder.js';
import { measureRelease } from '../system/freed.js';
import { LinkCounter } from '../system/links.js';
import { isWithin } from '../system/paths.js';
import { onDisk, type PathEntry, yieldIfDue } from '../system/tree.js';
import { visitTree } from '../system/walk.js';
import type { Work } from '../work.js';
import { guardAt } from './guard.js';
import { isPresent } from './listing.js';
import { foldersOf, type Judge, listIn, type Pass, type Place, SIDECARS } from './places.js';
import { keep, unchecked, type Verdict } from './sweep.js';

const LISTED_SINGLY = 1000;
/** Small enough that a target is not overshot by much. */
const FILES_PER_GROUP = 1000;
/** Among a million planned files, a new one that meets the rule has one chance in 280 million of a match. */
const ID_BYTES = 6;

export interface Leaves extends Candidate, Verdict {
  /** A short digest of each path that is to go, in base64. Applying takes only what is among them. */
  ids?: string;
}

export interface LeafPlan extends Plan<Leaves> {
  limits: Limits;
}

function startPass(work: Work, limits: Limits, quick: boolean): Pass {
  const made = new Map<unknown, unknown>();
  const pass: Pass = {
    work,
    limits,
    quick,
    guard: guardAt(work, limits),
    warnings: new Set(),
    once<T>(make: (pass: Pass) => T): T {
      if (!made.has(make)) made.set(make, make(pass));
      return made.get(make) as T;
    },
  };
  return pass;
}

interface JudgedEntry extends Verdict {
  /** Absent for a folder that could not be listed. */
  found?: PathEntry;
  folder: string;
  /** The name under which the folder's entries are summed. */
  group: string;
  place: Place;
}

/** Hands each entry of the places to `take`, with its verdict as of that moment. */
async function judgeAll(
  places: Place[],
  pass: Pass,
  take: (judged: JudgedEntry) => Promise<void> | undefined,
): Promise<void> {
  const { work, limits, guard } = pass;
  for (const profile of listProfiles(work.settings.root).filter(({ name }) => covers(limits, name))) {
    for (const place of places) {
      for (const folder of foldersOf(profile.home, place.folder)) {
        const list = (): Iterable<PathEntry> => listIn(folder, place);
        const group = String(onDisk(join(folder, place.name)));
        let judge: Judge | undefined;
        const start = async (): Promise<Judge> => place.rule({ ...pass, profile, path: folder, list });
        try {
          for (const found of list()) {
            const turn = yieldIfDue(work.signal);
            if (turn) await turn;
            if (limits.within && !isWithin(limits.within, String(onDisk(found.path)))) continue;
            judge ??= await start().catch((error) => () => unchecked(error));
            let verdict: Verdict | undefined;
            try {
              // Most rules answer at once, and a million promises cost both time and memory.
              const answer = judge(found);
              verdict = answer instanceof Promise ? await answer : answer;
              const holdOn = (path: string): string | undefined =>
                guard.obstacle(path) ?? (place.tailBytes ? undefined : guard.inUse(path));
              const hold = verdict?.verdict === 'remove' && partsOf(found, place).map(holdOn).find(Boolean);
              if (hold) verdict = keep(hold);
            } catch (error) {
              verdict = unchecked(error);
            }
            work.signal.throwIfAborted();
            const taking =
              verdict &&
              take({
                verdict: verdict.verdict,
                reason: verdict.reason,
                onlyCopy: verdict.onlyCopy,
                found,
                folder,
                group,
                place,
              });
            if (taking) await taking;
          }
        } catch (error) {
          work.signal.throwIfAborted();
          if (!limits.within || isWithin(folder, limits.within))
            await take({ ...unchecked(error), folder, group, place });
        }
      }
    }
  }
}

/** The entry itself is last, so that an interrupted removal leaves no sidecar without its database. */
function partsOf({ path }: PathEntry, { sidecars }: Place): string[] {
  return sidecars ? [...SIDECARS.map((suffix) => path + suffix).filter(isPresent), path] : [path];
}

const idOf = (path: string): number => Number.parseInt(hash('sha1', onDisk(path)).slice(0, 2 * ID_BYTES), 16);

function packIds(ids: number[]): string {
  const packed = Buffer.alloc(ids.length * ID_BYTES);
  for (const [at, id] of ids.entries()) packed.writeUIntBE(id, at * ID_BYTES, ID_BYTES);
  return packed.toString('base64');
}

function unpackIds({ ids = '' }: Leaves): number[] {
  const packed = Buffer.from(ids, 'base64');
  return Array.from({ length: packed.length / ID_BYTES }, (_, at) => packed.readUIntBE(at * ID_BYTES, ID_BYTES));
}

/** An outline is `quick`: it has only removals, and cannot be applied. */
export async function planLeaves(places: Place[], work: Work, limits: Limits, quick = false): Promise<LeafPlan> {
  const pass = startPass(work, limits, quick);
  const plan: LeafPlan = { candidates: [], estimatedBytes: 0, limits };
  const links = new LinkCounter();
  const listed = { remove: 0, keep: 0 };
  /** The groups of the folder in hand that still have room, by reason. */
  const open = new Map<string, { group: Required<Leaves>; ids: number[] }>();
  let inHand: JudgedEntry | undefined;
  const close = (): void => {
    for (const { group, ids } of open.values()) group.ids = packIds(ids);
    open.clear();
  };

  const add = (judged: JudgedEntry, bytes: number, freeableBytes: number): undefined => {
    const { verdict, reason, onlyCopy, found, folder, place } = judged;
    const id = verdict === 'remove' && found && !quick ? [idOf(found.path)] : [];
    plan.estimatedBytes += freeableBytes;
    if (!found || limits.listsAll || listed[verdict]++ < LISTED_SINGLY) {
      const name = String(onDisk(found?.path ?? folder));
      plan.candidates.push({ name, verdict, reason, onlyCopy, bytes, freeableBytes, ids: packIds(id) });
      return;
    }
    if (inHand?.folder !== folder || inHand.place !== place || open.get(reason)?.ids.length === FILES_PER_GROUP)
      close();
    inHand = judged;
    let filling = open.get(reason);
    if (!filling) {
      const group = { name: judged.group, verdict, reason, bytes: 0, freeableBytes: 0, items: 0 };
      filling = { group: group as Required<Leaves>, ids: [] };
      open.set(reason, filling);
      plan.candidates.push(group);
    }
    filling.ids.push(...id);
    filling.group.items++;
    filling.group.bytes += bytes;
    filling.group.freeableBytes += freeableBytes;
  };

  await judgeAll(places, pass, (judged) => {
    const { found, place } = judged;
    const going = judged.verdict === 'remove';
    if (quick && !going) return undefined;
    if (found && (isFolder(found.entry) || place.sidecars)) {
      return sizeOf(partsOf(found, place), going ? links : undefined, work).then((size) => add(judged, ...size));
    }
    if (!found || !going) return add(judged, found?.entry.bytes ?? 0, 0);
    const tail = Math.min(found.entry.bytes, place.tailBytes?.(pass) ?? 0);
    return add(judged, found.entry.bytes - tail, links.freeable(found.entry) - tail);
  });
  close();
  plan.candidates.sort((a, b) => Number(a.verdict === 'keep') - Number(b.verdict === 'keep'));
  return { ...plan, warnings: [...pass.warnings] };
}

async function sizeOf(
  paths: string[],
  links: LinkCounter | undefined,
  work: Work,
): Promise<[bytes: number, freeableBytes: number]> {
  let [bytes, freeableBytes] = [0, 0];
  const count = ({ entry }: PathEntry): void => {
    bytes += entry.bytes;
    freeableBytes += links?.freeable(entry) ?? 0;
  };
  for (const path of paths) await visitTree(path, count, { signal: work.signal });
  return [bytes, freeableBytes];
}

/** Everything is judged again, because a copy is only surplus while the newer one is still there. */
export async function applyLeaves(places: Place[], plan: LeafPlan, work: Work, step: string): Promise<Receipt> {
  const freed = measureRelease(work.settings.root);
  const pass = startPass(work, plan.limits, false);
  const planned = removals(plan);
  const singles = new Map(planned.filter(({ items }) => !items).map((single) => [unpackIds(single)[0], single]));
  const groups = planned.filter(({ items }) => items);
  const isGrouped = idFinder(groups);
  /** What has not been met yet of each folder's groups. */
  const unmet = new Map<string, Sum>();
  for (const { name, bytes, items = 0 } of groups) addTo(unmet, name, '', bytes, items);

  const singly: Record<List, Item[]> = { done: [], skipped: [], failed: [] };
  const summed: Record<List, Map<string, Sum>> = { done: new Map(), skipped: new Map(), failed: new Map() };
  const total = totalItems(planned);
  let done = 0;

  const take = (judged: JudgedEntry): Promise<void> | undefined => {
    const { found, group, place } = judged;
    if (!found) return undefined;
    const id = idOf(found.path);
    const single = singles.get(id);
    if (!singles.delete(id) && !isGrouped(id)) return undefined;

    const record = (list: List, reason: string): undefined => {
      if (single) singly[list].push({ name: single.name, bytes: single.bytes, reason });
      else {
        addTo(summed[list], group, reason, found.entry.bytes, 1);
        addTo(unmet, group, '', -found.entry.bytes, -1);
      }
      work.progress({ step, done: ++done, total });
    };
    // Node's message ends in the path, which would make each failure a reason of its own.
    const fail = (error: unknown): undefined => record('failed', messageOf(error).replace(/, \w+ '.*/s, ''));

    if (judged.verdict === 'keep') return record('skipped', judged.reason);
    if (place.clear || place.sidecars || isFolder(found.entry)) {
      return (place.clear?.(found, pass) ?? pass.guard.remove(...partsOf(found, place)).then(() => judged))
        .then(
          (last) => (last.verdict === 'keep' ? record('skipped', last.reason) : record('done', judged.reason)),
          fail,
        )
        .then(() => nextTurn());
    }
    try {
      pass.guard.unlink(found);
    } catch (error) {
      return fail(error);
    }
    return record('done', judged.reason);
  };
  await judgeAll(places, pass, take).catch((error) => {
    if (!work.signal.aborted) throw error;
  });

  const reason = work.signal.aborted ? 'cancelled' : 'it is gone, or no longer qualifies';
  for (const { name, bytes, items } of [...singles.values(), ...unmet.values()]) {
    if (items !== 0) singly.skipped.push({ name, bytes: Math.max(0, bytes), items, reason });
  }
  return {
    done: [...singly.done, ...summed.done.values()],
    skipped: [...singly.skipped, ...summed.skipped.values()],
    failed: [...singly.failed, ...summed.failed.values()],
    ...(await freed(pass.guard.releasedBytes)),
  };
}

type List = 'done' | 'skipped' | 'failed';
type Sum = Item & { items: number };

function addTo(sums: Map<string, Sum>, name: string, reason: string, bytes: number, items: number): void {
  const key = name + reason;
  const sum = sums.get(key) ?? { name, reason, bytes: 0, items: 0 };
  if (sum.items === 0) sums.set(key, sum);
  sum.bytes += bytes;
  sum.items += items;
}

/** A sorted array takes 8 bytes for each file, and a Set about five times that. */
function idFinder(groups: Leaves[]): (id: number) => boolean {
  const ids = new Float64Array(totalItems(groups));
  let filled = 0;
  for (const group of groups) {
    ids.set(unpackIds(group), filled);
    filled += group.items ?? 0;
  }
  ids.sort();
  return (id) => {
    let [low, high] = [0, ids.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if ((ids[middle] as number) < id) low = middle + 1;
      else high = middle;
    }
    return ids[low] === id;
  };
}
