/** Makes a cleaner out of a rule that judges the files in one folder of every profile. */
import { join } from 'node:path';
import type { Cleaner, Findings, Limits } from '../cleaner.js';
import { listProfiles } from '../home/profiles.js';
import type { Work } from '../work.js';
import { type Guard, guardAt } from './guard.js';
import { type Judged, keep, orKeep, sized, sweep, unchecked, unlessHeld } from './sweep.js';

export interface LeafRule extends Pick<Cleaner, 'name' | 'summary' | 'tier'> {
  /** Relative to a profile's home. */
  folder: string;
  /** Gives a verdict on each file of its kind, and says nothing of any other. */
  judge(folder: string, work: Work, limits: Limits): Judged[];
  /** Frees a file that may be open, in place of removing it. */
  shrink?(path: string, limits: Limits): void;
}

export interface LeafPlan extends Findings {
  limits: Limits;
}

export function leafCleaner(rule: LeafRule): Cleaner<LeafPlan> {
  const { name, summary, tier } = rule;
  const hold = (path: string, guard: Guard): string | undefined =>
    guard.obstacle(path) ?? (rule.shrink ? undefined : guard.inUse(path));
  return {
    name,
    summary,
    tier,

    async plan(work, limits) {
      const guard = guardAt(work.settings);
      const judged = survey(rule, work, limits).map((leaf) => ({
        name: leaf.name,
        ...orKeep(() => unlessHeld(leaf, () => hold(leaf.name, guard))),
      }));
      return { ...(await sized(judged, work)), limits };
    },

    apply(plan, work) {
      const guard = guardAt(work.settings);
      // The whole folder is judged again, because a copy is only surplus while the newer one is still there.
      const current = new Map(survey(rule, work, plan.limits).map((leaf) => [leaf.name, leaf]));
      return sweep(plan, work, `Clearing ${summary}`, async ({ name: path }) => {
        const leaf = current.get(path) ?? keep('it is gone, or no longer qualifies');
        const verdict = orKeep(() => unlessHeld(leaf, () => hold(path, guard)));
        if (verdict.verdict === 'remove') await (rule.shrink ? rule.shrink(path, plan.limits) : guard.remove(path));
        return verdict;
      });
    },
  };
}

function survey(rule: LeafRule, work: Work, limits: Limits): Judged[] {
  return listProfiles(work.settings.root).flatMap(({ home }) => {
    const folder = join(home, rule.folder);
    try {
      return rule.judge(folder, work, limits);
    } catch (error) {
      return [{ name: (error as NodeJS.ErrnoException).path ?? folder, ...unchecked(error) }];
    }
  });
}
