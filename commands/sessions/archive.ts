import { NOTHING_FREED } from '../../core/cleaner.js';
import { UsageError } from '../../core/errors.js';
import type { ArchivePlan, Mark, MarkPlan } from '../../core/history/marks.js';
import { applyMark, archive, planArchive, planMark } from '../../core/history/marks.js';
import { count } from '../../core/units.js';
import type { Applied, Context, JobHandler, Proposal } from '../command.js';
import { type Block, code, command, line, type Span, strong } from '../reply.js';
import { assertWindow, describeFilters, parseFilters } from './filters.js';
import { nameOf } from './names.js';
import { noStore } from './words.js';

const CAVEAT = 'Archiving deletes nothing and frees no space. Auto-prune still takes archived conversations.';

export const sessionsArchive: JobHandler<ArchivePlan> = {
  async plan(context: Context): Promise<Proposal<ArchivePlan>> {
    const filters = parseFilters(context, context.now());
    if (Object.keys(filters).length === 0) throw new UsageError('Say which to archive, such as --older-than 30d.');
    assertWindow(filters);
    const includeOpen = context.flags.includes('include-open');
    const found = await planArchive(context, context.profile, { filters, includeOpen });
    if (!found) return { reply: noStore(context.profile) };

    const conversations = found.plan.conversations.length;
    const what =
      conversations > 0 ? line`Archive ${strong(count(conversations, 'conversation'))}` : ['Nothing to archive'];
    const blocks: Block[] = [[...what, ' (', ...describeFilters(filters, context.now()), ').']];
    if (conversations > 0) blocks.push(CAVEAT);
    if (found.open > 0) blocks.push(line`Add ${code('--include-open')} to take ${found.open} that never ended.`);
    return {
      reply: { blocks, data: { estimatedBytes: 0, conversations } },
      plan: conversations > 0 ? found.plan : undefined,
    };
  },

  async apply(plan: ArchivePlan, context: Context): Promise<Applied> {
    const archived = await archive(context, context.profile, plan);
    const left = plan.conversations.length - archived;
    const cancelled = left > 0 && context.signal.aborted;
    const blocks: Block[] = [line`Archived ${strong(count(archived, 'conversation'))}. That frees no space.`];
    if (archived > 0) blocks.push(line`${command('sessions list --archived')} shows them.`);
    if (left > 0)
      blocks.push(`Left ${left}, which ${cancelled ? 'it was cancelled before reaching' : 'changed after the plan'}.`);
    return {
      blocks,
      outcome: cancelled ? 'partial' : 'done',
      did: NOTHING_FREED,
      data: { freedBytes: 0, archived, skipped: left },
    };
  },
};

const WORDS: Record<Mark, { done: string; already: string }> = {
  pin: { done: 'Pinned', already: 'Already pinned' },
  unpin: { done: 'Unpinned', already: 'Not pinned' },
  unarchive: { done: 'Unarchived', already: 'Not archived' },
};

export function marking(mark: Mark): JobHandler<MarkPlan> {
  const words = WORDS[mark];
  const names = (conversations: MarkPlan['changing'], context: Context): Span[] =>
    conversations.length > 3
      ? [count(conversations.length, 'conversation')]
      : conversations.flatMap((each) => [', ', nameOf(each, context)]).slice(1);
  const idsOf = (conversations: MarkPlan['changing']): string[] => conversations.map(({ id }) => id);
  const caveats = ({ hermesIgnoresPins }: MarkPlan): Block[] =>
    mark === 'pin' && hermesIgnoresPins
      ? [line`Hermes's own auto-prune is on, and ignores pins. ${command('autoprune off')} stops it.`]
      : [];

  return {
    async plan(context: Context): Promise<Proposal<MarkPlan>> {
      const plan = await planMark(context, context.profile, mark, context.args);
      if (!plan) return { reply: { ...noStore(context.profile), outcome: 'failed' } };
      const data = { estimatedBytes: 0, ids: idsOf(plan.changing), unchanged: idsOf(plan.already) };
      if (plan.changing.length === 0) {
        return {
          reply: { blocks: [[`${words.already}: `, ...names(plan.already, context), '.'], ...caveats(plan)], data },
        };
      }
      return { reply: { blocks: [[`This would ${mark} `, ...names(plan.changing, context), '.']], data }, plan };
    },

    async apply(plan: MarkPlan, context: Context): Promise<Applied> {
      const ids = await applyMark(context, context.profile, mark, idsOf(plan.changing));
      const done = plan.changing.filter(({ id }) => ids.includes(id));
      const gone = plan.changing.filter(({ id }) => !ids.includes(id));
      const blocks: Block[] = [];
      if (done.length > 0) blocks.push([`${words.done} `, ...names(done, context), '.'], ...caveats(plan));
      if (gone.length > 0) blocks.push(['Deleted in the meantime: ', ...names(gone, context), '.']);
      const outcome = gone.length === 0 ? 'done' : ids.length > 0 ? 'partial' : 'failed';
      return { blocks, outcome, did: NOTHING_FREED, data: { freedBytes: 0, ids, unchanged: idsOf(plan.already) } };
    },
  };
}
