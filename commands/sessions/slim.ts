import { UsageError } from '../../core/errors.js';
import type { SlimPlan, SlimSurvey } from '../../core/history/slim/slim.js';
import { planSlim, slim } from '../../core/history/slim/slim.js';
import { readPolicy } from '../../core/home/policy.js';
import { count, formatDate } from '../../core/units.js';
import type { Context, JobHandler, Proposal } from '../command.js';
import { type Block, line, type Reply, strong } from '../reply.js';
import { assertWindow, describeFilters, parseFilters } from './filters.js';
import { conversationLine, visible } from './names.js';
import {
  concernLines,
  copyLine,
  forGoodParts,
  keepsCopy,
  noRoomForCopy,
  recoveryLines,
  trashChoices,
  undoParts,
  waitLines,
  willWaitLines,
} from './trash.js';
import { noStore, promise, spaceLines } from './words.js';

export const sessionsSlim: JobHandler<SlimPlan> = {
  async plan(context: Context): Promise<Proposal<SlimPlan>> {
    const { 'older-than': cutoff, ...filters } = parseFilters(context, context.now());
    if (cutoff === undefined) throw new UsageError('Say how old a message must be, such as --older-than 30d.');
    assertWindow(filters);
    const optimize = readPolicy(context.settings, context.profile).vacuumAfterPrune;
    const request = { filters, ids: context.args, cutoff, optimize, trash: keepsCopy(context) };
    const found = await planSlim(context, context.profile, request);
    return found ? propose(found, context) : { reply: noStore(context.profile) };
  },

  async apply(plan: SlimPlan, context: Context): Promise<Reply> {
    const receipt = await slim(context, context.profile, { ...plan, trash: keepsCopy(context, plan) });
    const { conversations, skipped, waitForStop, stopped } = receipt;
    const none = { blocks: [], offers: [] };
    const undo = conversations > 0 ? undoParts(receipt.trash, context) : none;
    const instead = receipt.trashFull ? forGoodParts(sameSlim(context)) : none;
    const [freed = '', ...advice] = spaceLines(receipt);

    const what = conversations > 0 ? `: ${whatGoes(receipt)}` : '';
    const blocks: Block[] = [line`Slimmed ${strong(count(conversations, 'conversation'))}${what}.`];
    if (stopped) blocks.push(line`${strong('Stopped early.')} ${stopped}`, ...instead.blocks);
    blocks.push(...waitLines(waitForStop), freed, ...undo.blocks, ...recoveryLines(receipt));
    if (skipped > 0) blocks.push(`Left ${count(skipped, 'conversation')} that changed after the plan.`);
    return {
      blocks: [...blocks, ...advice],
      offers: [...undo.offers, ...instead.offers],
      outcome: stopped === undefined && waitForStop === 0 ? 'done' : conversations > 0 ? 'partial' : 'failed',
      data: receipt,
    };
  },
};

async function propose(found: SlimSurvey, context: Context): Promise<Proposal<SlimPlan>> {
  const { plan, summaries, kept, outlook, gainBytes, copy } = found;
  const filters = describeFilters(plan.filters, context.now());
  const which = [
    ` (messages from before ${formatDate(plan.cutoff)}`,
    ...(filters.length > 0 ? [', ', ...filters] : []),
    ').',
  ];
  const reasons = [kept.pinned > 0 && `${kept.pinned} pinned`, kept.busy > 0 && `${kept.busy} in the middle of a turn`];
  const leftLines = reasons.some(Boolean) ? [`Left as they are: ${reasons.filter(Boolean).join(', ')}.`] : [];
  const { waiting = 0 } = plan;
  leftLines.unshift(...willWaitLines(waiting));
  const returnsBytes = summaries.length === 0 || outlook.route === 'none' ? 0 : gainBytes;
  const copyCost = plan.trash && copy.besideStore ? plan.copyBytes : 0;
  const data = {
    estimatedBytes: Math.max(0, returnsBytes - copyCost),
    laterBytes: gainBytes - returnsBytes,
    pictures: found.pictures,
    outputs: found.outputs,
    kept,
    waitForStop: waiting,
    warnings: plan.concerns,
    trashBytes: plan.copyBytes,
    conversations: summaries.map((summary) => visible(summary, context)),
  };
  if (summaries.length === 0) {
    const blocks = [[waiting > 0 ? 'Nothing to slim now' : 'Nothing to slim', ...which], ...leftLines];
    return { reply: { blocks, data, ...(waiting > 0 && context.appliesAtOnce && { outcome: 'failed' }) } };
  }

  if (plan.trash && copy.shortBytes > 0)
    return { reply: noRoomForCopy(copy.shortBytes, outlook, sameSlim(context), data) };

  const largest = summaries.reduce((a, b) => (b.bytes > a.bytes ? b : a));
  const blocks: Block[] = [
    [...line`Slim ${strong(count(summaries.length, 'conversation'))}`, ...which],
    promise(outlook, gainBytes, 0, copyCost),
    `A note replaces ${whatGoes(found)}. What was said stays.`,
    copyLine(plan.trash ? { bytes: plan.copyBytes, pictureBytes: copy.pictureBytes } : undefined, context),
    ...concernLines(plan.concerns, context),
    ['Most from: ', ...conversationLine(largest, context)],
    ...leftLines,
  ];
  return { reply: { blocks, data }, plan, choices: trashChoices(plan.trash, context) };
}

function whatGoes({ pictures, outputs }: { pictures: number; outputs: number }): string {
  const kinds = [pictures > 0 && count(pictures, 'picture'), outputs > 0 && count(outputs, 'tool output')];
  return kinds.filter(Boolean).join(' and ') || 'nothing';
}

/** The words of this command. Its filters are added as they are to any suggestion. */
function sameSlim({ args, values }: Context): string[] {
  return ['sessions', 'slim', ...args, '--older-than', values['older-than'] ?? ''];
}
