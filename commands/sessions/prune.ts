import { Refusal } from '../../core/errors.js';
import { keepsCopy } from '../../core/history/plan.js';
import { type PrunePlan, planPrune } from '../../core/history/prune/plan.js';
import { prune } from '../../core/history/prune/prune.js';
import { readPolicy } from '../../core/home/policy.js';
import { count, DAY } from '../../core/units.js';
import type { Applied, Context, JobHandler, Proposal } from '../command.js';
import { assertWindow, parseFilters } from './filters.js';
import { prunePlanReply, pruneReceipt } from './pruning.js';
import { copyWish, notUnderstood, planRequest, trashChoices } from './trash.js';
import { noStore } from './words.js';

export const sessionsPrune: JobHandler<PrunePlan> = {
  async plan(context: Context): Promise<Proposal<PrunePlan>> {
    const filters = parseFilters(context, context.now());
    assertWindow(filters);
    const { retentionDays, retentionProblem } = readPolicy(context.settings, context.profile);
    // In Hermes any filter drops the default age, so that `--source cli` takes yesterday's chats too.
    if (filters['older-than'] === undefined && filters.before === undefined) {
      if (retentionDays === undefined) throw new Refusal(`${retentionProblem} Or give --older-than.`);
      filters['older-than'] = context.now() - retentionDays * DAY;
      assertWindow(filters, `The default age is ${count(retentionDays, 'day')}: give --older-than to change it.`);
    }
    const selection = {
      filters,
      includeArchived: context.flags.includes('include-archived'),
      includeOpen: context.flags.includes('include-open'),
    };
    const listsAll = !context.appliesAtOnce && context.flags.includes('json');
    const found = await planPrune(context, context.profile, { ...planRequest(context), selection, listsAll });
    if (!found) return { reply: noStore(context.profile) };
    if (!found.plan) throw notUnderstood(found, context);
    const { plan, hasWork } = found;
    const reply = prunePlanReply(found, context);
    const choices = plan.conversations.length > 0 ? trashChoices(plan.trash, context) : undefined;
    return hasWork ? { reply, plan, estimatedBytes: found.estimatedBytes, choices } : { reply };
  },

  async apply(plan: PrunePlan, context: Context): Promise<Applied> {
    const chosen = { ...plan, trash: keepsCopy(context.settings, copyWish(context), plan.trash) };
    return pruneReceipt(await prune(context, context.profile, chosen), chosen, context);
  },
};
