import { keepsCopy } from '../../core/history/plan.js';
import { type PrunePlan, planPrune } from '../../core/history/prune/plan.js';
import { prune } from '../../core/history/prune/prune.js';
import { autoSelection } from '../../core/history/store/rule.js';
import type { Policy } from '../../core/home/policy.js';
import { readPolicy } from '../../core/home/policy.js';
import { MiB } from '../../core/units.js';
import type { Applied, Context, JobHandler, Proposal } from '../command.js';
import { code, command, line, type Reply } from '../reply.js';
import { prunePlanReply, pruneReceipt } from './pruning.js';
import { noStore } from './words.js';

export interface AutoPrunePlan extends PrunePlan {
  retentionDays: number;
}

/** With nothing to delete, this much in free pages is still worth a run: an earlier one may have been cut short. */
const WORTH_RETURNING_BYTES = 16 * MiB;
const NOTHING = { estimatedBytes: 0, freedBytes: 0, removed: 0 };

/** Why the config gives no consent to prune at this age, if it does not. */
function objection(policy: Policy, plannedDays = Number.POSITIVE_INFINITY): string | undefined {
  if (policy.autoPrune !== 'on') return policy.autoPruneProblem ?? 'Auto-prune is off.';
  if (policy.retentionDays === undefined) return policy.retentionProblem;
  return policy.retentionDays > plannedDays ? 'sessions.retention_days was raised.' : undefined;
}

/** Not typed by anyone: the service schedules it, and runs it after `autoprune on`. */
export const autoPruneJob: JobHandler<AutoPrunePlan> = {
  async plan(context: Context): Promise<Proposal<AutoPrunePlan>> {
    const policy = readPolicy(context.settings, context.profile);
    const [reason, { retentionDays }] = [objection(policy), policy];
    if (reason || retentionDays === undefined)
      return { reply: { blocks: [`Nothing was pruned. ${reason}`], data: NOTHING } };

    const selection = autoSelection(retentionDays, context.now());
    const found = await planPrune(context, context.profile, { selection });
    if (!found) return { reply: { ...noStore(context.profile), data: NOTHING } };
    if (!found.plan) return { reply: paused(found.obstacle.findings.join('; ')) };
    const reply = prunePlanReply(found, context);
    const noRoom = found.obstacle?.kind === 'no-room-for-copy';
    const isWorthIt = !noRoom && found.outlook.route !== 'none' && found.storeBytes >= WORTH_RETURNING_BYTES;
    if (found.hasWork || isWorthIt) return { reply, plan: { ...found.plan, retentionDays } };
    const held = noRoom ? { paused: 'there is no room for a copy in the trash' } : {};
    return { reply: { ...reply, ...held, data: { ...reply.data, ...NOTHING } } };
  },

  async apply(plan: AutoPrunePlan, context: Context): Promise<Applied> {
    const { settings, profile } = context;
    const objects = (): string | undefined =>
      !plan.trash && keepsCopy(settings)
        ? 'The trash was turned on.'
        : objection(readPolicy(settings, profile), plan.retentionDays);
    return pruneReceipt(await prune(context, profile, plan, { objection: objects }), plan, context);
  },
};

function paused(reason: string): Reply {
  return {
    blocks: [
      line`Auto-prune is paused, because Hermes's database has changed: ${code(reason)}.`,
      line`Update hermes-keeper, or look over the plan from ${command('sessions prune')}.`,
    ],
    paused: reason,
    data: { ...NOTHING, paused: reason },
  };
}
