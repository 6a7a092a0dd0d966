import { attempt, Refusal, UsageError } from '../../core/errors.js';
import { keepsCopy } from '../../core/history/plan.js';
import { adoptOrphans, planOrphanPrune } from '../../core/history/prune/orphans.js';
import { forGood, type PrunePlan, planPrune } from '../../core/history/prune/plan.js';
import { prune } from '../../core/history/prune/prune.js';
import type { Selection } from '../../core/history/store/rule.js';
import { findTraces } from '../../core/history/traces.js';
import { readPolicy } from '../../core/home/policy.js';
import { count, DAY, formatBytes, parseDuration } from '../../core/units.js';
import type { Applied, Context, JobHandler, Proposal } from '../command.js';
import { forHowLong, hasOnly, typedAge } from '../rules/words.js';
import { assertWindow, parseFilters } from './filters.js';
import { prunePlanReply, pruneReceipt } from './pruning.js';
import { concernLines, copyLine, copyWish, notUnderstood, planRequest, trashChoices } from './trash.js';
import { noStore } from './words.js';

/** The sessions whose messages have no row. */
interface OrphanPlan {
  orphans: string[];
  trash: boolean;
}

export const sessionsPrune: JobHandler<PrunePlan | OrphanPlan> = {
  async plan(context: Context): Promise<Proposal<PrunePlan | OrphanPlan>> {
    if (context.flags.includes('orphans')) return planOrphans(context);
    const selection = selectionOf(context);
    const listsAll = !context.appliesAtOnce && context.flags.includes('json');
    const request = { ...planRequest(context), selection, ids: context.args, listsAll };
    const found = await planPrune(context, context.profile, request);
    if (!found) return { reply: noStore(context.profile) };
    if (!found.plan) throw notUnderstood(found, context);
    const { plan } = found;
    const hasWork = found.hasWork || (copyWish(context) === 'for-good' && plan.trashOnly.length > 0);
    const reply = prunePlanReply(found, context);
    const choices =
      plan.conversations.length + plan.trashOnly.length > 0 ? trashChoices(plan.trash, context) : undefined;
    return hasWork ? { reply, plan, estimatedBytes: found.estimatedBytes, choices } : { reply };
  },

  async apply(given, context): Promise<Applied> {
    const { settings, profile } = context;
    const plan = 'orphans' in given ? await adopted(given, context) : given;
    const wish = copyWish(context);
    const chosen =
      wish === 'for-good' ? forGood(plan) : { ...plan, trash: keepsCopy(settings, profile, wish, plan.trash) };
    const pruned = await prune(context, profile, chosen);
    const traces = chosen.erases?.length ? await findTraces(context, profile, chosen.erases) : undefined;
    return pruneReceipt(pruned, chosen, context, traces);
  },

  habit(plan, context) {
    if ('orphans' in plan) return [];
    const { sources, selection } = plan;
    if (selection.onlyArchived || !hasOnly(context, 'source', 'older-than')) return [];
    const value = typedAge(context) ?? `${readPolicy(context.settings, context.profile).retentionDays}d`;
    const { source } = context.values;
    return (source ? [source] : sources).map((each) => ({ name: `sessions ${each.toLowerCase()}`, value }));
  },
};

async function planOrphans(context: Context): Promise<Proposal<OrphanPlan>> {
  const { settings, profile } = context;
  if (!hasOnly(context) || context.flags.includes('archived'))
    throw new UsageError('--orphans takes no id and no filter.');
  const found = await planOrphanPrune(context, profile, planRequest(context));
  if (!found) return { reply: noStore(profile) };
  if ('obstacle' in found) throw notUnderstood(found, context);
  const { ids, messages, bytes } = found;
  const data = { estimatedBytes: bytes, going: ids.length };
  if (ids.length === 0) return { reply: { blocks: ['Every message over a day old belongs to a conversation.'], data } };
  const trash = keepsCopy(settings, profile, copyWish(context));
  const blocks = [
    `Remove ${count(messages, 'orphaned message')}, about ${formatBytes(bytes)}. They were in ${count(ids.length, 'conversation')} that Hermes no longer lists.`,
    trash ? `The trash keeps a copy${forHowLong(settings, profile.name)}.` : copyLine(undefined, context),
    ...concernLines(found.concerns),
  ];
  return {
    reply: { blocks, data },
    plan: { orphans: ids, trash },
    estimatedBytes: bytes,
    choices: trashChoices(trash, context),
  };
}

async function adopted({ orphans, trash }: OrphanPlan, context: Context): Promise<PrunePlan> {
  const named = await adoptOrphans(context, context.profile, orphans);
  const selection = { filters: {}, includeArchived: true, named };
  const found = await planPrune(context, context.profile, { ...planRequest(context), selection });
  if (!found?.plan) throw new Refusal("Hermes's database has changed meanwhile. Ask for a new plan.");
  return { ...found.plan, trash: found.plan.trash || trash };
}

function selectionOf(context: Context): Selection {
  const { args, flags } = context;
  // It could also be the start of an id, and that conversation would then go whatever its age.
  const age = args.find((word) => /^\d{1,3}[a-z]*$/i.test(word) && attempt(() => parseDuration(word, 'ID')));
  if (age) throw new UsageError(`For an age, write --older-than ${age}. For a conversation, give more of its id.`);
  const filters = parseFilters(context, context.now());
  assertWindow(filters);
  // In Hermes any filter drops the default age, so that `--source cli` takes yesterday's conversations too.
  if (args.length === 0 && filters['older-than'] === undefined && filters.before === undefined) {
    const { retentionDays, retentionProblem } = readPolicy(context.settings, context.profile);
    if (retentionDays === undefined) throw new Refusal(`${retentionProblem} Or give --older-than.`);
    filters['older-than'] = context.now() - retentionDays * DAY;
    assertWindow(filters, `The default age is ${count(retentionDays, 'day')}: give --older-than to change it.`);
  }
  const onlyArchived = flags.includes('archived');
  const includeArchived = onlyArchived || flags.includes('include-archived');
  return { filters, includeArchived, includeOpen: flags.includes('include-open'), onlyArchived };
}
