import { Refusal } from '../core/errors.js';
import { readPolicy } from '../core/home/policy.js';
import { probe } from './command.js';

export const estimateProbe = probe('estimate', async (context) => {
  const { retentionDays, retentionProblem } = readPolicy(context.settings, context.profile);
  if (retentionDays === undefined) throw new Refusal(retentionProblem);
  return (await import('../core/history/prune/estimate.js')).estimatePrune(context, context.profile, retentionDays);
});

export const hermesPrunerProbe = probe('hermes-pruner', async (context) =>
  (await import('../core/history/store/hermes-pruner.js')).readHermesPruner(context, context.profile),
);

export const warningProbe = probe('warning', async (context) =>
  (await import('./disk/alert.js')).diskAlert(context, JSON.parse(context.args[0] ?? '')),
);

export const snapshotProbe = probe('snapshot', async (context) => {
  const { surveyDisk } = await import('../core/usage/survey.js');
  return (await surveyDisk(context, context.history, { effort: 'sizes', private: context.private })).usage.snapshot;
});

export const summaryProbe = probe('summary', async (context) =>
  (await import('./disk/report.js')).diskSummary(context, Number(context.args[0])),
);

export const expiringProbe = probe('expiring', async (context) =>
  (await import('../core/history/expiring.js')).countExpiring(context, context.profile),
);
