import { UsageError } from '../../core/errors.js';
import type { SlimPlan, SlimSurvey } from '../../core/history/slim/slim.js';
import { count, formatDate } from '../../core/units.js';
import type { Context, JobCommand, Proposal } from '../command.js';
import { COPY_OPTIONS } from '../input/options.js';
import { type Block, line, type Reply, strong } from '../reply.js';
import { assertWindow, describeFilters, FILTER_OPTIONS, parseFilters } from './filters.js';
import { conversationLine, ID_ARGUMENT, visible } from './names.js';

export const sessionsSlim: JobCommand<SlimPlan> = {
  name: 'sessions slim',
  summary: 'Replace old pictures and long tool output with a short note, and keep the chats',
  argument: ID_ARGUMENT,
  options: [
    { name: 'older-than', value: 'AGE', summary: 'Messages from before this age or date, such as 30d', filter: true },
    ...COPY_OPTIONS,
    // The age is a message's here, so a filter on a conversation's last activity would only confuse.
    ...FILTER_OPTIONS.filter(({ name }) => name !== 'older-than' && name !== 'newer-than'),
  ],
  scope: 'profile',
  role: 'admin',
  kind: 'job',
  confirms: () => true,

  async plan(context: Context): Promise<Proposal<SlimPlan>> {
    const { 'older-than': cutoff, ...filters } = parseFilters(context, context.now());
    if (cutoff === undefined) throw new UsageError('Say how old a message must be, such as --older-than 30d.');
    assertWindow(filters);
    const { readPolicy } = await import('../../core/home/policy.js');
    const { planSlim } = await import('../../core/history/slim/slim.js');
    const { keepsCopy } = await import('./trash.js');
    const { noStore } = await import('./words.js');

    const optimize = readPolicy(context.settings, context.profile).vacuumAfterPrune;
    const request = { filters, ids: context.args, cutoff, optimize, trash: keepsCopy(context) };
    const found = await planSlim(context, context.profile, request);
    return found ? propose(found, context) : { reply: noStore(context.profile) };
  },

  async apply(plan: SlimPlan, context: Context): Promise<Reply> {
    const { slim } = await import('../../core/history/slim/slim.js');
    const { forGoodParts, keepsCopy, recoveryLines, undoParts, waitLines } = await import('./trash.js');
    const { spaceLines } = await import('./words.js');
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
  const { concernLines, copyLine, noRoomForCopy, trashChoices, willWaitLines } = await import('./trash.js');
  const { promise } = await import('./words.js');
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
