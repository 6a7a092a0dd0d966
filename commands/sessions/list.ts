import { resolve } from 'node:path';
import { codeOf, UsageError } from '../../core/errors.js';
import type { Exported } from '../../core/history/search/export.js';
import { exportSessions } from '../../core/history/search/export.js';
import type { Listed, ListRequest, Search } from '../../core/history/search/list.js';
import { listConversations, searchTrash } from '../../core/history/search/list.js';
import type { Hold } from '../../core/history/store/rule.js';
import { retentionOf } from '../../core/history/store/rule.js';
import { count, DAY, formatBytes, formatDate } from '../../core/units.js';
import type { Context, ReadHandler } from '../command.js';
import { joinWords } from '../input/words.js';
import { type Block, code, command, type Line, line, type Reply, type Span, strong } from '../reply.js';
import { assertWindow, describeFilters, parseCount, parseFilters } from './filters.js';
import { conversationLine, oneLine, SHOWN, visible } from './names.js';
import { halfDoneLines } from './trash.js';
import { noStore } from './words.js';

/** The commands that show conversations and change nothing: `list` and `export`. */

const SORTS = { size: 'largest', newest: 'newest', oldest: 'oldest' } as const;

const KEPT: Record<Hold, string> = {
  recent: 'recent',
  filtered: 'part of it does not match',
  pinned: 'pinned',
  busy: 'in a turn',
  open: 'never ended',
  archived: 'archived',
  linked: 'linked to another',
  emptied: 'already emptied',
};

function parseSearch(context: Context): Search {
  const filters = parseFilters(context, context.now());
  assertWindow(filters);
  return { filters, ids: context.args };
}

function parseOrder({ values, flags }: Context): Pick<ListRequest, 'order' | 'limit'> {
  const typed = values.sort?.trim().toLowerCase() ?? 'size';
  const order = typed === 'age' ? 'oldest' : typed;
  if (!Object.hasOwn(SORTS, order)) throw new UsageError(`--sort takes size, newest or oldest, not "${values.sort}".`);
  const usual = flags.includes('all') || flags.includes('json') ? Number.POSITIVE_INFINITY : SHOWN;
  const limit = values.limit === undefined ? usual : parseCount(values.limit, '--limit');
  if (limit === 0) throw new UsageError('--limit must be at least 1.');
  return { order: order as keyof typeof SORTS, limit };
}

/** Such as ` (source cron)`, or nothing. */
function inBrackets({ filters }: Search, context: Context): Span[] {
  const which = describeFilters(filters, context.now());
  return which.length > 0 ? [' (', ...which, ')'] : [];
}

function moreLine(shown: number, total: number, order: keyof typeof SORTS): Line[] {
  return shown < total
    ? [line`These are the ${shown} ${SORTS[order]}. Add ${code('--limit 50')} or ${code('--all')} for more.`]
    : [];
}

export const sessionsList: ReadHandler = {
  async run(context: Context): Promise<Reply> {
    const [search, { order, limit }] = [parseSearch(context), parseOrder(context)];
    if (context.flags.includes('trash')) return listTheTrash(search, { order, limit }, context);
    const { filters } = search;
    // The same age that a prune with these filters would use.
    const usualCutoff = context.now() - retentionOf(context.settings, context.profile).days * DAY;
    const cutoff = filters['older-than'] ?? (filters.before === undefined ? usualCutoff : undefined);
    const keptAs = (['pinned', 'archived'] as const).filter((flag) => context.flags.includes(flag));
    const listing = await listConversations(context, context.profile, { ...search, order, limit, cutoff, keptAs });
    if (!listing) return noStore(context.profile);

    const { conversations, total, totalBytes } = listing;
    const data = { ...listing, conversations: conversations.map((each) => visible(each, context)) };
    const noun = `${keptAs.join(' or ')} conversation`.trim();
    if (total === 0) return { blocks: [[`No ${noun}s`, ...inBrackets(search, context), '.']], data };
    const verdict = ({ kept }: Listed): string => (kept ? `. Kept: ${KEPT[kept]}.` : '. A prune takes it.');
    const blocks: Block[] = [
      [strong(count(total, noun)), ...inBrackets(search, context), `, about ${formatBytes(totalBytes)}.`],
      ...halfDoneLines(context),
      // With --json nobody reads these, and there may be very many.
      ...conversations
        .slice(0, context.flags.includes('json') ? SHOWN : limit)
        .map((each) => [...conversationLine(each, context), verdict(each)]),
    ];
    const footer = moreLine(conversations.length, total, order);
    if (conversations.some(({ kept }) => kept === 'archived')) footer.push('Auto-prune takes old archived ones too.');
    return { blocks, footer, data };
  },
};

/** The trash's lists say no more of a conversation than this. */
const TRASH_FILTERS = ['older-than', 'newer-than', 'source', 'title'];

async function listTheTrash(
  search: Search,
  { order, limit }: Pick<ListRequest, 'order' | 'limit'>,
  context: Context,
): Promise<Reply> {
  const given = [
    ...Object.keys(search.filters),
    ...context.flags.filter((flag) => flag === 'pinned' || flag === 'archived'),
  ];
  const other = given.find((name) => !TRASH_FILTERS.includes(name));
  if (other) throw new UsageError(`--${other} does not work with --trash. These do: --${TRASH_FILTERS.join(', --')}.`);
  const found = searchTrash(context.settings, context.profile, { ...search, order, limit });
  const { conversations, total, totalBytes, problems } = found;
  const data = { ...found, conversations: conversations.map((each) => visible(each, context)) };
  const outcome = problems.length > 0 ? 'partial' : 'done';
  const which = inBrackets(search, context);
  if (total === 0) return { blocks: [['Nothing in the trash', ...which, '.'], ...problems], outcome, data };

  const blocks: Block[] = [
    [
      strong(count(total, 'conversation')),
      ' in the trash',
      ...which,
      `, about ${formatBytes(totalBytes)} once restored.`,
    ],
    ...problems,
    ...conversations.slice(0, context.flags.includes('json') ? SHOWN : limit).map((each) => {
      const how = `. ${each.kind === 'slim' ? 'Slimmed' : 'Pruned'} ${formatDate(each.trashedAt)}.`;
      return [...conversationLine(each, context), how];
    }),
  ];
  const restore = line`To bring the first back: ${command(joinWords(['sessions', 'restore', conversations[0]?.id ?? '']))}`;
  return { blocks, footer: [...moreLine(conversations.length, total, order), restore], outcome, data };
}

export const sessionsExport: ReadHandler = {
  async run(context: Context): Promise<Reply> {
    const search = parseSearch(context);
    const { output = '-' } = context.values;
    const file = output === '-' ? undefined : resolve(context.cwd ?? '', output);
    const usedStdout = file === undefined;
    const request = { ...search, includeCompacted: context.flags.includes('include-compacted') };
    try {
      const before = halfDoneLines(context);
      const exported = await exportSessions(context, context.profile, { ...request, to: file ?? process.stdout });
      // A script that exports and then deletes must not take nothing for a copy.
      if (!exported) return { ...noStore(context.profile), outcome: 'failed', usedStdout };
      if (exported.conversations > 0)
        return { ...exportReceipt(exported, before.length > 0 ? before : halfDoneLines(context), file), usedStdout };
      const blocks = [['Nothing to export', ...inBrackets(search, context), '.']];
      return { blocks, outcome: 'failed', data: exported, usedStdout };
    } catch (error) {
      if (codeOf(error) !== 'EPIPE') throw error;
      return { blocks: ['The export stopped, because its reader closed the pipe.'], outcome: 'partial', usedStdout };
    }
  },
};

function exportReceipt(exported: Exported, warnings: Line[], file?: string): Reply {
  const { conversations, messages, bytes, compactedLeftOut, tooLargeToImport, changed } = exported;
  const what = `${count(messages, 'message')}, ${formatBytes(bytes)}`;
  const blocks: Block[] = [
    [
      ...line`Exported ${strong(count(conversations, 'conversation'))} (${what})`,
      ...(file ? line` to ${code(file)}` : []),
      '.',
    ],
  ];
  blocks.push(...warnings);
  if (compactedLeftOut > 0) {
    blocks.push(
      line`Left out ${count(compactedLeftOut, 'compacted message')}, as Hermes does. ${code('--include-compacted')} adds them.`,
    );
  }
  if (tooLargeToImport > 0) {
    blocks.push(`Hermes will not import ${count(tooLargeToImport, 'session')} of more than 5 MiB or 10,000 messages.`);
  }
  for (const id of changed) {
    blocks.push(line`${code(oneLine(id, 200))} changed meanwhile and may be incomplete. Export it again.`);
  }
  return { blocks, outcome: changed.length + warnings.length > 0 ? 'partial' : 'done', data: { ...exported, file } };
}
