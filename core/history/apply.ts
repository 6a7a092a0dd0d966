/** Applies a plan that changes history: checks the store, mends what an earlier job left, runs the loop, and measures. */
import { existsSync, rmSync } from 'node:fs';
import type { Outcome } from '../cleaner.js';
import { attempt, Refusal } from '../errors.js';
import type { Profile } from '../home/profiles.js';
import { count } from '../units.js';
import type { Work } from '../work.js';
import type { Batch, Change, Objection, Tally } from './change.js';
import { Loop } from './loop.js';
import type { ChangePlan, Unfamiliar } from './plan.js';
import type { Maintenance } from './space/maintenance.js';
import { compact, type SpaceReceipt, withReceipt } from './space/optimize.js';
import { type Store, unfamiliar } from './store/store.js';
import { NoRoomForCopy } from './trash/copy.js';
import { eraseNoted } from './trash/erase.js';
import { assertRoomForCopy } from './trash/estimate.js';
import { addToNote, erasingPath, readNote } from './trash/files.js';
import { noRecovery, recover } from './trash/recover.js';

/** What the caller of a prune or a slim may add to it. */
export interface Hooks {
  objection?: Objection;
}

export interface Job<B extends Batch> extends Hooks {
  plan: ChangePlan;
  /** What is unfamiliar about the store now. Anything that the plan did not show stops the job. */
  inspect(store: Store): Unfamiliar;
  /** As in `Preparation`, for a disk that is too full to write to. */
  findRoom?(store: Store, tally: Tally): boolean;
  /** Makes the change, once the store is open and checked. */
  begin(maintenance: Maintenance, tally: Tally): Change<B> | Promise<Change<B>>;
}

export interface Changed extends Tally, SpaceReceipt, Outcome {
  /** Why a copy of what was to be erased may still be in the trash. */
  unerased: string[];
  /** There was no room to clear the search indexes of its words. */
  indexKeepsWords: boolean;
  /** `partial` and `failed` both leave something that needs a person. `failed` changed nothing. */
  state: 'done' | 'partial' | 'failed';
}

export function assertAsPlanned({ profile }: Store, plan: ChangePlan, { blockers, concerns }: Unfamiliar): void {
  const surprises = [...blockers, ...concerns].filter((finding) => !plan.concerns.includes(finding));
  if (surprises.length > 0) throw new Refusal(`${unfamiliar(profile, surprises)} Ask for a new plan.`);
}

/** Once the job has begun there is always a result, with `stopped` if something went wrong. */
export async function applyChange<B extends Batch>(work: Work, profile: Profile, job: Job<B>): Promise<Changed> {
  const { plan, objection = () => undefined } = job;
  const tally: Tally = { ...noRecovery(), conversations: 0, skipped: 0, tooLarge: 0, waitForStop: plan.waiting };
  let [unerased, indexKeepsWords]: [string[], boolean] = [[], false];
  const findRoom = (store: Store): boolean => {
    if (!job.findRoom || objection(0)) return false;
    assertAsPlanned(store, plan, job.inspect(store));
    return job.findRoom(store, tally);
  };
  const outsideBytes = (): number => tally.fileBytes - (tally.trash?.besideStoreBytes ?? 0);
  const manner = { release: plan.optimize, rewrites: plan.rewrites, findRoom, outsideBytes };

  const space = await withReceipt(work, profile, manner, async (maintenance) => {
    assertAsPlanned(maintenance, plan, job.inspect(maintenance));
    await recover(maintenance, tally);
    unerased = await eraseNoted(maintenance);
    const erases = plan.erases?.length ? plan.erases : undefined;
    // On a full disk the job goes on without its note.
    if (erases) attempt(() => addToNote(erasingPath(profile), erases));
    try {
      if (plan.trash) assertRoomForCopy(maintenance, plan.copyBytes);
      await new Loop(maintenance, plan, await job.begin(maintenance, tally), tally).run(objection);
    } catch (error) {
      if (plan.trash && error instanceof NoRoomForCopy) tally.trashFull = true;
      throw error;
    }
    // There may be room now for what could not be put back before.
    if (tally.cutShort.length > 0) await recover(maintenance, tally);
    if (erases) unerased = await eraseNoted(maintenance, erases);
    const note = erasingPath(profile);
    maintenance.erasing = erases !== undefined || existsSync(note);
    const outlook = await compact(maintenance, plan.optimize);
    if (readNote(note).size === 0) rmSync(note, { force: true });
    indexKeepsWords = maintenance.erasing && !maintenance.merged;
    return outlook;
  });

  const problem = [space.stopped ?? [], leftUndone(tally), unerased].flat().join(' ') || undefined;
  const changedAny = tally.conversations + tally.files + tally.cutShort.length > 0;
  return {
    ...tally,
    ...space,
    unerased,
    indexKeepsWords,
    problem,
    state: !problem ? 'done' : changedAny ? 'partial' : 'failed',
  };
}

/** What a job left that needs a person, a sentence for each cause. */
export function leftUndone({ waitForStop, tooLarge, filesFailed, cutShort }: Tally): string[] {
  const causes: [number, string, string][] = [
    [
      waitForStop,
      'conversation',
      ' with a message so large that Hermes would be locked out. Stop Hermes, then run this again',
    ],
    [tooLarge, 'large conversation', ', which can be deleted safely only with more free space'],
    [filesFailed, 'transcript file', ' that changed meanwhile, or that this user cannot remove'],
    [cutShort.length, 'conversation', ' half deleted, with the rest in a copy that the next job puts back'],
  ];
  return causes.filter(([n]) => n > 0).map(([n, noun, why]) => `Left ${count(n, noun)}${why}.`);
}
