import { Refusal } from '../../core/errors.js';
import type { PrunePlan } from '../../core/history/prune/prune.js';
import { prune } from '../../core/history/prune/prune.js';
import { readStore } from '../../core/history/store/store.js';
import { readPolicy } from '../../core/home/policy.js';
import { count, DAY } from '../../core/units.js';
import type { Context, JobHandler, Proposal } from '../command.js';
import type { Reply } from '../reply.js';
import { assertWindow, parseFilters } from './filters.js';
import { proposePrune, pruneReceipt } from './pruning.js';
import { keepsCopy } from './trash.js';
import { noStore } from './words.js';

export const sessionsPrune: JobHandler<PrunePlan> = {
  async plan(context: Context): Promise<Proposal<PrunePlan>> {
    const filters = parseFilters(context, context.now());
    assertWindow(filters);
    const { retentionDays, retentionProblem, vacuumAfterPrune } = readPolicy(context.settings, context.profile);
    // In Hermes any filter drops the default age, so that `--source cli` takes yesterday's chats too.
    if (filters['older-than'] === undefined && filters.before === undefined) {
      if (retentionDays === undefined) throw new Refusal(`${retentionProblem} Or give --older-than.`);
      filters['older-than'] = context.now() - retentionDays * DAY;
      assertWindow(filters, `The default age is ${count(retentionDays, 'day')}: give --older-than to change it.`);
    }
    const selection = {
      filters,
      sourceCutoffs: {},
      includeArchived: context.flags.includes('include-archived'),
      includeOpen: context.flags.includes('include-open'),
    };
    const manner = { optimize: vacuumAfterPrune, trash: keepsCopy(context) };
    const proposal = await readStore(context.profile, (store) => proposePrune(store, selection, manner, context));
    if (!proposal) return { reply: noStore(context.profile) };
    const { reply, plan, choices, hasWork } = proposal;
    return hasWork ? { reply, plan, choices } : { reply };
  },

  async apply(plan: PrunePlan, context: Context): Promise<Reply> {
    const chosen = { ...plan, trash: keepsCopy(context, plan) };
    return pruneReceipt(await prune(context, context.profile, chosen), chosen, context);
  },
};
