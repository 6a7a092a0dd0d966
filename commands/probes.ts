/** Slow looks at the data root, for code that must not make them on its own event loop. */
import type { Snapshot } from '../core/advisor/history.js';
import { Refusal } from '../core/errors.js';
import { readPolicy } from '../core/home/policy.js';
import type { Culprit } from '../core/usage/growth.js';
import { probe } from './command.js';

export const estimateProbe = probe('estimate', async (context) => {
  const { retentionDays, retentionProblem } = readPolicy(context.settings, context.profile);
  if (retentionDays === undefined) throw new Refusal(retentionProblem);
  return (await import('../core/sessions/estimate.js')).estimatePrune(context, context.profile, retentionDays);
});

export const hermesPrunerProbe = probe('hermes-pruner', async (context) =>
  (await import('../core/sessions/hermes-pruner.js')).readHermesPruner(context, context.profile),
);

export const warningProbe = probe('warning', async (context) => {
  const reply = await (await import('./disk/alert.js')).diskAlert.run(context);
  return { reply, culprit: (reply.data as { culprit?: Culprit }).culprit };
});

export const snapshotProbe = probe('snapshot', async (context) => {
  const reply = await (await import('./disk/disk.js')).disk.run(context);
  return (reply.data as { snapshot: Snapshot }).snapshot;
});

export const summaryProbe = probe('summary', async (context) =>
  (await import('./disk/report.js')).diskSummary(context, Number(context.args[0])),
);
