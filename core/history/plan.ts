/** What the plans of a prune and a slim share: whether a copy is kept, what comes back, and what stands in the way. */
import type { Profile } from '../home/profiles.js';
import { reserveBytes } from '../home/reserve.js';
import { readTrashRule } from '../home/rules-file.js';
import { count, formatBytes } from '../units.js';
import type { RootSettings, Work } from '../work.js';
import { assertAffordable, mayReleaseInPlace, type Outlook } from './space/outlook.js';
import type { Schema } from './store/schema.js';
import type { Store } from './store/store.js';
import { type CopyEstimate, shortfall, trashIsBeside } from './trash/estimate.js';
import { assertTrashIsThere } from './trash/folders.js';

/** What the user said about the copy, this one time. */
export type CopyWish = 'trash' | 'for-good';

/**
 * Whether history is copied to the trash before it is removed. This decides it for every command, rule and surface.
 * Ask again when a plan is applied: a copy that the plan `promised` is left out only for `for-good`.
 */
export function keepsCopy(settings: RootSettings, profile: Profile, wish?: CopyWish, promised = false): boolean {
  return wish ? wish === 'trash' : promised || readTrashRule(settings.root, profile.name).copies;
}

export interface PlanRequest {
  copy?: CopyWish;
  /** A person will read the plan's warnings before it is applied. Otherwise any concern about the store stops it. */
  reviewed?: boolean;
}

/** Plain JSON. */
export interface ChangePlan {
  /** The session ids of each conversation. Nothing else is ever changed. */
  conversations: string[][];
  /** What was unfamiliar about the store when the plan was made. */
  concerns: string[];
  /** Whether to give the space back afterwards. */
  optimize: boolean;
  /** The plan ends with a rewrite, which gives back all that is used on the way. */
  rewrites: boolean;
  /** Whether a copy goes to the trash. */
  trash: boolean;
  /** With none, the sessions whose earlier copies and leftover bytes are erased too. Some may be only in the trash. */
  erases?: string[];
  /** About what that copy would take. */
  copyBytes: number;
  /** How many conversations it leaves out, because they wait for Hermes to stop. */
  waiting: number;
}

/** Stands in place of a forecast. */
export interface NotUnderstood {
  plan?: undefined;
  /** If it is `reviewable`, a person who reads the plan's warnings may still confirm it. */
  obstacle: { kind: 'not-understood'; findings: string[]; reviewable: boolean };
}

/** A plan, and what applying it would come to. */
export interface Forecast<P extends ChangePlan = ChangePlan> {
  plan: P;
  /** Whether the plan is worth applying. It is false if there is an obstacle. */
  hasWork: boolean;
  obstacle?: { kind: 'no-room-for-copy'; shortBytes: number } | { kind: 'waits-for-hermes'; conversations: number };
  /** What the disk would gain at once, less what the copy takes of it. */
  estimatedBytes: number;
  /** What would come back only after a further step, which `outlook` names. */
  laterBytes: number;
  /** What would come back from the store, now or later. Its unused space is included. */
  storeBytes: number;
  /** The same from files. */
  fileBytes: number;
  /** Absent if no copy is kept. `besideStoreBytes` is what it takes of the store's own disk. */
  copy?: CopyEstimate & { besideStoreBytes: number };
  outlook: Outlook;
}

/** What is unfamiliar about a store: `blockers` stop any change, and `concerns` one that no person has reviewed. */
export type Unfamiliar = Pick<Schema, 'blockers' | 'concerns'>;

export function notUnderstood({ blockers, concerns }: Unfamiliar, request: PlanRequest): NotUnderstood | undefined {
  const findings = request.reviewed ? blockers : [...blockers, ...concerns];
  if (findings.length === 0) return undefined;
  return { obstacle: { kind: 'not-understood', findings, reviewable: blockers.length === 0 } };
}

/** An obstacle as a whole sentence, for an Outcome's `problem`. */
export function obstacleProblem(obstacle: NonNullable<(Forecast | NotUnderstood)['obstacle']>): string {
  switch (obstacle.kind) {
    case 'not-understood':
      return `Nothing was removed, because Hermes's database has changed: ${obstacle.findings.join('; ')}.`;
    case 'no-room-for-copy':
      return `Nothing was removed: the copy in the trash needs ${formatBytes(obstacle.shortBytes)} more room.`;
    case 'waits-for-hermes':
      return `Left out until Hermes is stopped: ${count(obstacle.conversations, 'conversation')} with a very large message.`;
  }
}

/** What a survey of the store found. `outlook` is for a job that gives the space back. */
interface Findings extends Pick<Forecast, 'storeBytes' | 'fileBytes' | 'outlook'> {
  copy?: CopyEstimate;
  /** An earlier job was interrupted, and applying the plan mends what that left. */
  interrupted?: boolean;
}

/** Completes a plan, and works out its figures. It refuses a change that would use up room which the disk cannot spare. */
export function forecast<P extends Omit<ChangePlan, 'rewrites' | 'copyBytes'>>(
  store: Store,
  work: Work,
  draft: P,
  found: Findings,
): Forecast<P & ChangePlan> {
  const { settings } = work;
  const { storeBytes, fileBytes } = found;
  const outlook: Outlook = draft.optimize ? found.outlook : { route: 'none', obstacle: { kind: 'setting' } };
  const takesAny = draft.conversations.length > 0;
  if (takesAny) assertAffordable(outlook);

  if (found.copy) assertTrashIsThere(settings, store.profile);
  const beside = found.copy !== undefined && trashIsBeside(settings, store.path);
  const copy = found.copy && { ...found.copy, besideStoreBytes: beside ? found.copy.bytes : 0 };
  const inPlace = draft.optimize && mayReleaseInPlace(work, store.path);
  // The reserve is spent only once the plan is applied.
  const reserve = beside && outlook.route !== 'none' ? reserveBytes(settings.root) : 0;
  const shortBytes = copy ? shortfall(settings, store.path, copy.bytes, inPlace, outlook) - reserve : 0;

  const isHeld = outlook.route === 'none' && outlook.obstacle.kind === 'snapshot';
  const nowBytes = takesAny ? (isHeld ? 0 : fileBytes) + (outlook.route === 'none' ? 0 : storeBytes) : 0;
  const figures: Forecast<P & ChangePlan> = {
    plan: { ...draft, rewrites: outlook.route === 'vacuum', copyBytes: copy?.bytes ?? 0 },
    hasWork: takesAny || found.interrupted === true,
    estimatedBytes: Math.max(0, nowBytes - (copy?.besideStoreBytes ?? 0)),
    laterBytes: storeBytes + fileBytes - nowBytes,
    storeBytes,
    fileBytes,
    copy,
    outlook,
  };
  if (shortBytes > 0) {
    return { ...figures, hasWork: false, estimatedBytes: 0, obstacle: { kind: 'no-room-for-copy', shortBytes } };
  }
  if (figures.hasWork || draft.waiting === 0) return figures;
  return { ...figures, obstacle: { kind: 'waits-for-hermes', conversations: draft.waiting } };
}
