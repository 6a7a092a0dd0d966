/** Applies a plan that changes history: checks the store, mends what an earlier job left, runs the loop, and measures. */
import { Refusal } from '../errors.js';
import type { Profile } from '../home/profiles.js';
import type { Work } from '../work.js';
import type { Batch, Change, Objection, Tally } from './change.js';
import { Loop } from './loop.js';
import type { ChangePlan, Unfamiliar } from './plan.js';
import type { Maintenance } from './space/maintenance.js';
import { compact, type SpaceReceipt, withReceipt } from './space/optimize.js';
import { type Store, unfamiliar } from './store/store.js';
import { NoRoomForCopy } from './trash/copy.js';
import { assertRoomForCopy } from './trash/estimate.js';
import { noRecovery, recover } from './trash/recover.js';

export interface Job<B extends Batch> {
  plan: ChangePlan;
  objection?: Objection;
  /** What is unfamiliar about the store now. Anything that the plan did not show stops the job. */
  inspect(store: Store): Unfamiliar;
  /** As in `Preparation`, for a disk that is too full to write to. */
  findRoom?(store: Store, tally: Tally): boolean;
  /** Makes the change, once the store is open and checked. */
  begin(maintenance: Maintenance, tally: Tally): Change<B> | Promise<Change<B>>;
}

export interface Changed extends Tally, SpaceReceipt {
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
    try {
      if (plan.trash) assertRoomForCopy(maintenance, plan.copyBytes);
      await new Loop(maintenance, plan, await job.begin(maintenance, tally), tally).run(objection);
    } catch (error) {
      if (plan.trash && error instanceof NoRoomForCopy) tally.trashFull = true;
      throw error;
    }
    // There may be room now for what could not be put back before.
    if (tally.cutShort.length > 0) await recover(maintenance, tally);
    return compact(maintenance, plan.optimize);
  });

  const { conversations, files, filesFailed, tooLarge, waitForStop, cutShort } = tally;
  const troubled = space.stopped !== undefined || filesFailed + tooLarge + waitForStop + cutShort.length > 0;
  const state = !troubled ? 'done' : conversations + files + cutShort.length > 0 ? 'partial' : 'failed';
  return { ...tally, ...space, state };
}
