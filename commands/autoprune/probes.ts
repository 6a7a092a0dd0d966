import { Refusal } from '../../core/errors.js';
import { readPolicy } from '../../core/home/policy.js';
import { estimatePrune } from '../../core/sessions/estimate.js';
import { pinsAtRisk } from '../../core/sessions/pins.js';
import type { Context, ReadCommand } from '../command.js';

/** A look at the store, for code that must not open it on its own event loop. The answer is the reply's `data`. */
function probe(name: string, look: (context: Context) => Promise<object>): ReadCommand {
  const run: ReadCommand['run'] = async (context) => ({ blocks: [], data: await look(context) });
  return { name, summary: name, kind: 'read', scope: 'profile', role: 'viewer', run };
}

export const estimateProbe = probe('estimate', async (context) => {
  const { retentionDays, retentionProblem } = readPolicy(context.settings, context.profile);
  if (retentionDays === undefined) throw new Refusal(retentionProblem);
  return estimatePrune(context, context.profile, retentionDays);
});

export const pinsProbe = probe('pins', async ({ profile }) => ({ atRisk: pinsAtRisk(profile) }));
