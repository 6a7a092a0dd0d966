import { UsageError } from '../../core/errors.js';
import type { ArchivePlan } from '../../core/sessions/archive.js';
import { count } from '../../core/units.js';
import type { Context, JobCommand, Proposal } from '../command.js';
import { type Block, code, line, type Reply, strong } from '../reply.js';
import { assertWindow, describeFilters, FILTER_OPTIONS, parseFilters } from './filters.js';

const CAVEAT = 'Archiving deletes nothing and frees no space. Auto-prune still takes archived sessions.';

export const sessionsArchive: JobCommand<ArchivePlan> = {
  name: 'sessions archive',
  summary: "Hide conversations from Hermes's lists; deletes nothing and frees no space",
  options: [...FILTER_OPTIONS, { name: 'include-open', summary: 'Hide conversations that never ended too' }],
  scope: 'profile',
  role: 'admin',
  kind: 'job',
  confirms: () => true,

  async plan(context: Context): Promise<Proposal<ArchivePlan>> {
    const { planArchive } = await import('../../core/sessions/archive.js');
    const { noStore } = await import('./words.js');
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

  async apply(plan: ArchivePlan, context: Context): Promise<Reply> {
    const { archive } = await import('../../core/sessions/archive.js');
    const archived = await archive(context, context.profile, plan);
    const left = plan.conversations.length - archived;
    const cancelled = left > 0 && context.signal.aborted;
    const blocks: Block[] = [line`Archived ${strong(count(archived, 'conversation'))}.`, CAVEAT];
    if (left > 0)
      blocks.push(`Left ${left}, which ${cancelled ? 'it was cancelled before reaching' : 'changed after the plan'}.`);
    return { blocks, outcome: cancelled ? 'partial' : 'done', data: { freedBytes: 0, archived, skipped: left } };
  },
};
