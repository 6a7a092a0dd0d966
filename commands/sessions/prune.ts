import { Refusal } from '../../core/errors.js';
import type { PrunePlan } from '../../core/history/prune/prune.js';
import { count, DAY } from '../../core/units.js';
import type { Context, JobCommand, Proposal } from '../command.js';
import { COPY_OPTIONS } from '../input/options.js';
import type { Reply } from '../reply.js';
import { assertWindow, FILTER_OPTIONS, parseFilters } from './filters.js';

export const sessionsPrune: JobCommand<PrunePlan> = {
  name: 'sessions prune',
  summary: 'Move old conversations to the trash, and give the space back',
  options: [
    ...COPY_OPTIONS,
    { name: 'include-open', summary: 'Take idle conversations that never ended too' },
    { name: 'include-archived', summary: 'Take archived conversations too' },
    ...FILTER_OPTIONS,
  ],
  scope: 'profile',
  role: 'admin',
  kind: 'job',
  confirms: () => true,

  async plan(context: Context): Promise<Proposal<PrunePlan>> {
    const { readPolicy } = await import('../../core/home/policy.js');
    const { readStore } = await import('../../core/history/store/store.js');
    const { proposePrune } = await import('./pruning.js');
    const { keepsCopy } = await import('./trash.js');
    const { noStore } = await import('./words.js');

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
    const { prune } = await import('../../core/history/prune/prune.js');
    const { pruneReceipt } = await import('./pruning.js');
    const { keepsCopy } = await import('./trash.js');
    const chosen = { ...plan, trash: keepsCopy(context, plan) };
    return pruneReceipt(await prune(context, context.profile, chosen), chosen, context);
  },
};
