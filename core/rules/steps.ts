/** Which cleaner each rule runs. A step is one rule's plan, for one store or for the files of all its profiles. */
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { covers, type Limits, NOTHING_FREED, type Outcome, totalItems } from '../cleaner.js';
import { LEFTOVERS } from '../cleaners/leftovers.js';
import { applyReclaim, hasWork, planReclaim, type ReclaimPlan } from '../cleaners/reclaim.js';
import { attempt, messageOf } from '../errors.js';
import { type AheadPlan, copyAhead, planAhead } from '../history/ahead.js';
import type { Changed } from '../history/apply.js';
import { type Forecast, keepsCopy, type NotUnderstood, obstacleProblem } from '../history/plan.js';
import { type PrunePlan, planPrune } from '../history/prune/plan.js';
import { finishErasing, type Pruned, prune } from '../history/prune/prune.js';
import { planSlim, type SlimPlan } from '../history/slim/plan.js';
import { slim } from '../history/slim/slim.js';
import { autoSelection } from '../history/store/rule.js';
import { type Recovery, recoverStore } from '../history/trash/recover.js';
import { listProfiles, type Profile } from '../home/profiles.js';
import { rulesPath, USUAL_TRASH_MS } from '../home/rules-file.js';
import { count, DAY, MiB } from '../units.js';
import type { RootSettings, Work } from '../work.js';
import type { Rule } from './rules.js';
import { standingRules } from './standing.js';

/** With nothing to delete, this much unused space is still worth an auto-prune: an earlier one may have been cut short. */
const WORTH_RETURNING_BYTES = 16 * MiB;
const ON_A_STORE: Rule['type'][] = ['mend', 'slim', 'sessions', 'auto-prune', 'copy-ahead'];

type Change =
  | { kind: 'files'; plan: ReclaimPlan }
  | { kind: 'prune'; plan: PrunePlan }
  | { kind: 'slim'; plan: SlimPlan }
  | { kind: 'ahead'; plan: AheadPlan }
  | { kind: 'mend' };

/** Plain JSON. */
export interface Step {
  rule: Rule;
  /** Absent if it is for every profile that its rule covers. */
  profile?: Profile;
  /** Absent if there is nothing to do. */
  change?: Change;
  estimatedBytes: number;
  /** What stands in its way, in whole sentences. */
  problem?: string;
  /** Set if it takes a person to go on: the cause, as a phrase. */
  pausedBy?: string;
  /** Only the room for its copy is missing, so deleting for good would work. */
  lacksRoom?: true;
}

export interface StepOutcome extends Outcome {
  step: Step;
  /** It did not finish, because its job was cancelled, or because its rule was changed meanwhile. */
  stoppedBy?: 'cancellation' | 'edit';
  history?: Pruned | Changed;
  recovery?: Recovery;
}

type Planned = Omit<Step, 'rule' | 'profile'>;
type Done = Omit<StepOutcome, 'step'>;
const NOTHING: Planned = { estimatedBytes: 0 };

/** `only` keeps the rules to these profiles. It changes nothing. */
export async function planSteps(rules: Rule[], work: Work, only?: Profile[]): Promise<Step[]> {
  const steps: Step[] = [];
  for (const rule of rules) {
    const isOnStore = ON_A_STORE.includes(rule.type);
    for (const profile of only ?? (isOnStore ? listProfiles(work.settings.root) : [undefined])) {
      if (profile && !covers(rule, profile.name)) continue;
      const planning = profile && isOnStore ? planStore(rule, profile, work) : planFiles(rule, profile, work);
      const planned = await planning.catch((error): Planned => {
        work.signal.throwIfAborted();
        return { ...NOTHING, problem: messageOf(error) };
      });
      steps.push({ rule, profile, ...planned });
    }
  }
  return steps;
}

async function planFiles(rule: Rule, profile: Profile | undefined, work: Work): Promise<Planned> {
  const limits: Limits = { profile: profile?.name ?? rule.profile, except: rule.except };
  let only = [rule.name];
  if (rule.type === 'free') only = LEFTOVERS.flatMap(({ name, tier }) => (tier === 1 ? name : []));
  if (rule.type === 'pm-gc') only = ['installs'];
  if (rule.type === 'logs') limits.logBytes = rule.bytes;
  if (rule.type === 'files') limits.olderThanMs = rule.ageMs;
  if (rule.type === 'trash') limits.olderThanMs = rule.ageMs || USUAL_TRASH_MS;
  const plan = await planReclaim(LEFTOVERS, { only, limits }, unwatched(rule, work));
  const problem = plan.steps.find((kind) => kind.problem)?.problem;
  if (!plan.steps.some(hasWork)) return { ...NOTHING, problem };
  return { change: { kind: 'files', plan }, estimatedBytes: plan.estimatedBytes, problem };
}

/** A rule's plan shows no warning about processes that cannot be seen, so nobody has agreed to that risk. */
function unwatched({ type }: Rule, work: Work): Work {
  return type === 'files' ? { ...work, unattended: true } : work;
}

/** No plan here counts as reviewed, so a store that is not fully understood pauses the rule. */
async function planStore(rule: Rule, profile: Profile, work: Work): Promise<Planned> {
  switch (rule.type) {
    case 'slim': {
      const found = await planSlim(work, profile, { filters: {}, ids: [], cutoff: work.now() - rule.ageMs });
      return found?.plan && found.hasWork ? planned({ kind: 'slim', plan: found.plan }, found) : held(found);
    }
    case 'sessions': {
      const filters = { source: rule.source, 'older-than': work.now() - rule.ageMs };
      const selection = { filters, includeOpen: true, includeArchived: true };
      const found = await planPrune(work, profile, { selection });
      return found?.plan && found.hasWork ? planned({ kind: 'prune', plan: found.plan }, found) : held(found);
    }
    case 'auto-prune': {
      const found = await planPrune(work, profile, { selection: autoSelection(rule.ageMs / DAY, work.now()) });
      if (!found?.plan || found.obstacle) return held(found);
      const returnsSpace = found.outlook.route !== 'none' && found.storeBytes >= WORTH_RETURNING_BYTES;
      return found.hasWork || returnsSpace ? planned({ kind: 'prune', plan: found.plan }, found) : NOTHING;
    }
    case 'copy-ahead': {
      const plan = await planAhead(work, profile);
      if (!plan) return NOTHING;
      if (plan.fits) return { ...NOTHING, change: { kind: 'ahead', plan } };
      const doomed = `${count(plan.conversations.length, 'conversation')} that Hermes's own pruner will soon delete`;
      // The copies that are there already are still looked after.
      const change: Change | undefined = plan.waiting[0]
        ? { kind: 'ahead', plan: { ...plan, conversations: [] } }
        : undefined;
      return {
        ...NOTHING,
        change,
        problem: `There is no room to copy ${doomed}.`,
        pausedBy: `there is no room to copy ${doomed}`,
      };
    }
    default:
      return { ...NOTHING, change: { kind: 'mend' } };
  }
}

const planned = (change: Change, { estimatedBytes }: Forecast): Planned => ({ change, estimatedBytes });

/** For a store in which nothing is to be done now. */
function held(found: Pick<Forecast | NotUnderstood, 'obstacle'> | undefined): Planned {
  const obstacle = found?.obstacle;
  if (!obstacle) return NOTHING;
  const stuck = { ...NOTHING, problem: obstacleProblem(obstacle) };
  if (obstacle.kind === 'not-understood') return { ...stuck, pausedBy: obstacle.findings.join('; ') };
  return obstacle.kind === 'no-room-for-copy'
    ? { ...stuck, pausedBy: 'there is no room for a copy in the trash', lacksRoom: true }
    : stuck;
}

/**
 * A step that fails does not stop the next. Each goes on only while its rule stands as it was planned, unless the rules
 * are `unsaved`, because the disk had no room for them yet.
 */
export async function applySteps(steps: Step[], work: Work, unsaved = false): Promise<StepOutcome[]> {
  const outcomes: StepOutcome[] = [];
  for (const step of steps) outcomes.push({ step, ...(await applyStep(step, work, unsaved)) });
  return outcomes;
}

async function applyStep(step: Step, work: Work, unsaved: boolean): Promise<Done> {
  const { change, problem } = step;
  if (!change) return { ...NOTHING_FREED, problem };
  const stands = unsaved ? () => true : watchRule(step, work.settings);
  let edited = false;
  const isEdited = (): boolean => {
    edited ||= !stands();
    return edited;
  };
  const failed = (error: unknown): Done => ({ ...NOTHING_FREED, problem: messageOf(error) });
  const done: Done =
    work.signal.aborted || isEdited() ? NOTHING_FREED : await applyChange(change, step, work, isEdited).catch(failed);
  if (!work.signal.aborted && !edited) return { ...done, problem: done.problem ?? problem };
  return { ...done, problem: undefined, stoppedBy: work.signal.aborted ? 'cancellation' : 'edit' };
}

async function applyChange(change: Change, step: Step, work: Work, isEdited: () => boolean): Promise<Done> {
  if (change.kind === 'files') return clearFiles(change.plan, unwatched(step.rule, work), isEdited);
  const profile = step.profile as Profile;
  if (change.kind === 'mend') {
    const recovery = await recoverStore(work, profile);
    const erased = await finishErasing(work, profile);
    return { ...NOTHING_FREED, recovery, problem: recovery.recoveryProblem ?? erased?.problem };
  }
  if (change.kind === 'ahead') return { ...NOTHING_FREED, recovery: await copyAhead(work, profile, change.plan) };
  const trash = keepsCopy(work.settings, profile, undefined, change.plan.trash);
  const hooks = { objection: () => (isEdited() ? 'Its rule was changed.' : undefined) };
  const history = await (change.kind === 'prune'
    ? prune(work, profile, { ...change.plan, trash }, hooks)
    : slim(work, profile, { ...change.plan, trash }, hooks));
  const { releasedBytes, freedBytes, problem = history.recoveryProblem } = history;
  return { releasedBytes, freedBytes, problem, history, recovery: history };
}

/** A cleaner reports its progress as it goes, so the rule is looked at then. */
async function clearFiles(plan: ReclaimPlan, work: Work, isEdited: () => boolean): Promise<Done> {
  const edit = new AbortController();
  const { releasedBytes, freedBytes, failed } = await applyReclaim(LEFTOVERS, plan, {
    ...work,
    signal: AbortSignal.any([work.signal, edit.signal]),
    progress(progress) {
      work.progress(progress);
      if (isEdited()) edit.abort();
    },
  });
  const problem = failed[0] && `Could not remove ${count(totalItems(failed), 'item')}: ${failed[0].reason}.`;
  return { releasedBytes, freedBytes, problem };
}

/**
 * Gives a quick test of whether a step's rule stands as it was planned. A step that keeps no copy also ends when the
 * trash is turned on. The files that hold consent are read again only when one of them has changed.
 */
function watchRule({ rule, profile }: Step, settings: RootSettings): () => boolean {
  const folders = [settings.managedDir, ...(profile ? [profile.home] : [])];
  const paths = [rulesPath(settings.root), ...folders.map((folder) => join(folder, 'config.yaml'))];
  const versionOf = (path: string): string => {
    const stat = attempt(() => statSync(path));
    return `${stat?.ino} ${stat?.size} ${stat?.ctimeMs}`;
  };
  const keepsNoCopy = (): boolean => profile !== undefined && !keepsCopy(settings, profile);
  const goesForGood = keepsNoCopy();
  const textOf = ({ name, value, profile, except }: Rule): string => JSON.stringify([name, value, profile, except]);
  let [seen, stands] = ['', true];
  return () => {
    const now = paths.map(versionOf).join();
    if (now !== seen) {
      const isThere = standingRules(settings).some((each) => textOf(each) === textOf(rule));
      [seen, stands] = [now, isThere && (!goesForGood || keepsNoCopy())];
    }
    return stands;
  };
}
