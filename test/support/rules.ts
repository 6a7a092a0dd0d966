import { rulesRun } from '../../commands/rules/rules.js';

/** The handler of `rules run NAME`. */
export const ruleJob = (name) => ({
  plan: (context) => rulesRun.plan({ ...context, args: [name] }),
  apply: (plan, context) => rulesRun.apply(plan, { ...context, args: [name] }),
});

export const autoPruneJob = ruleJob('auto-prune');
