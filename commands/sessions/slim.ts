import { UsageError } from '../../core/errors.js';
import { keepsCopy } from '../../core/history/plan.js';
import { planSlim, type SlimForecast, type SlimPlan } from '../../core/history/slim/plan.js';
import { slim } from '../../core/history/slim/slim.js';
import { count, formatDate } from '../../core/units.js';
import type { Applied, Context, JobHandler, Proposal } from '../command.js';
import { type Block, line, type Reply, strong } from '../reply.js';
import { hasOnly, typedAge } from '../rules/words.js';
import { assertWindow, describeFilters, parseFilters } from './filters.js';
import { conversationLine } from './names.js';
import {
  changeReceipt,
  concernLines,
  copyLine,
  copyWish,
  forecastData,
  noRoomForCopy,
  notUnderstood,
  planRequest,
  trashChoices,
  willWaitLines,
} from './trash.js';
import { noStore, promise, withIds } from './words.js';

export const sessionsSlim: JobHandler<SlimPlan> = {
  async plan(context: Context): Promise<Proposal<SlimPlan>> {
    const { 'older-than': cutoff, ...filters } = parseFilters(context, context.now());
    if (cutoff === undefined) throw new UsageError('Say how old a message must be, such as --older-than 30d.');
    assertWindow(filters);
    const request = { ...planRequest(context), filters, ids: context.args, cutoff };
    const found = await planSlim(context, context.profile, request);
    if (!found) return { reply: noStore(context.profile) };
    if (!found.plan) throw notUnderstood(found, context);
    const reply = planReply(found, context);
    const { plan, estimatedBytes } = found;
    return found.hasWork ? { reply, plan, estimatedBytes, choices: trashChoices(plan.trash, context) } : { reply };
  },

  async apply(plan: SlimPlan, context: Context): Promise<Applied> {
    const trash = keepsCopy(context.settings, context.profile, copyWish(context), plan.trash);
    const receipt = await slim(context, context.profile, { ...plan, trash });
    const { conversations, pictures, outputs } = receipt;
    const what = conversations > 0 ? `: ${whatGoes(receipt)}` : '';
    const headline = line`Slimmed ${strong(count(conversations, 'conversation'))}${what}.`;
    return changeReceipt(receipt, { headline, words: sameSlim(context), data: { pictures, outputs } }, context);
  },

  habit: (_, context) => (hasOnly(context, 'older-than') ? [{ name: 'slim', value: typedAge(context) ?? '' }] : []),
};

function planReply(found: SlimForecast, context: Context): Reply {
  const { plan, summaries, kept, outlook, obstacle, copy } = found;
  const filters = describeFilters(plan.filters, context.now());
  const which = [
    ` (messages from before ${formatDate(plan.cutoff)}`,
    ...(filters.length > 0 ? [', ', ...filters] : []),
    ').',
  ];
  const reasons = [kept.pinned > 0 && `${kept.pinned} pinned`, kept.busy > 0 && `${kept.busy} in the middle of a turn`];
  const leftLines = reasons.some(Boolean) ? [`Left as they are: ${reasons.filter(Boolean).join(', ')}.`] : [];
  const { waiting } = plan;
  leftLines.unshift(...willWaitLines(waiting));
  const data = {
    ...forecastData(found, summaries, context),
    pictures: found.pictures,
    outputs: found.outputs,
    kept: { pinned: kept.pinned, busy: kept.busy },
  };
  if (summaries.length === 0) {
    const blocks = [[waiting > 0 ? 'Nothing to slim now' : 'Nothing to slim', ...which], ...leftLines];
    return { blocks, data, ...(obstacle && context.appliesAtOnce && { outcome: 'failed' }) };
  }
  if (obstacle?.kind === 'no-room-for-copy')
    return noRoomForCopy(obstacle.shortBytes, outlook, sameSlim(context), data);

  const largest = summaries.reduce((a, b) => (b.bytes > a.bytes ? b : a));
  const blocks: Block[] = [
    [...line`Slim ${strong(count(summaries.length, 'conversation'))}`, ...which],
    promise(outlook, found.storeBytes, 0, copy?.besideStoreBytes),
    `A note replaces ${whatGoes(found)}. What was said stays.`,
    copyLine(copy, context),
    ...concernLines(plan.concerns),
    ['Most from: ', ...conversationLine(largest, context)],
    ...leftLines,
  ];
  return { blocks, data };
}

function whatGoes({ pictures, outputs }: { pictures: number; outputs: number }): string {
  const kinds = [pictures > 0 && count(pictures, 'picture'), outputs > 0 && count(outputs, 'tool output')];
  return kinds.filter(Boolean).join(' and ') || 'nothing';
}

/** The words of this command. Its filters are added as they are to any suggestion. */
function sameSlim({ args, values }: Context): string[] {
  return withIds(['sessions', 'slim', '--older-than', values['older-than'] ?? ''], args);
}
