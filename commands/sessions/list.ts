import { resolve } from 'node:path';
import { codeOf, UsageError } from '../../core/errors.js';
import { type Exported, exportSessions } from '../../core/history/search/export.js';
import { readHistory } from '../../core/history/search/history.js';
import { type Listed, listConversations, type Page, type Query } from '../../core/history/search/list.js';
import { type Hold, retentionOf } from '../../core/history/store/rule.js';
import { keptSince } from '../../core/history/trash/files.js';
import { readTrashRule } from '../../core/home/rules-file.js';
import { count, DAY, formatBytes, formatDate } from '../../core/units.js';
import type { Context, ReadHandler } from '../command.js';
import { joinWords } from '../input/words.js';
import { type Block, code, command, type Line, line, type Reply, type Span, strong } from '../reply.js';
import { backupIn, fromOption, readChosen } from './backups.js';
import { assertWindow, describeFilters, parseCount, parseFilters } from './filters.js';
import { conversationJson, conversationLine, oneLine, SHOWN } from './names.js';
import { halfDoneLines } from './trash.js';
import { noStore, withIds } from './words.js';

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

const COPIED = { prune: 'Pruned', slim: 'Slimmed', ahead: 'Pruned by Hermes after', undo: 'Copied' };

function parseQuery(context: Context): Query {
  const { args, flags } = context;
  const filters = parseFilters(context, context.now());
  assertWindow(filters);
  const marks = (['pinned', 'archived'] as const).filter((flag) => flags.includes(flag));
  return { filters, ids: args, marks, place: flags.includes('trash') ? 'trash' : 'store' };
}

function parsePage({ values, flags }: Context): Page {
  const typed = values.sort?.trim().toLowerCase() ?? 'size';
  const order = typed === 'age' ? 'oldest' : typed;
  if (!Object.hasOwn(SORTS, order)) throw new UsageError(`--sort takes size, newest or oldest, not "${values.sort}".`);
  const usual = flags.includes('all') || flags.includes('json') ? Number.POSITIVE_INFINITY : SHOWN;
  const limit = values.limit === undefined ? usual : parseCount(values.limit, '--limit');
  if (limit === 0) throw new UsageError('--limit must be at least 1.');
  return { order: order as keyof typeof SORTS, limit };
}

/** Such as ` (source cron)`, or nothing. */
function inBrackets({ filters }: Query, context: Context): Span[] {
  const which = describeFilters(filters, context.now());
  return which.length > 0 ? [' (', ...which, ')'] : [];
}

export const sessionsList: ReadHandler = {
  async run(context: Context): Promise<Reply> {
    const [query, page] = [parseQuery(context), parsePage(context)];
    const { filters, marks } = query;
    const from = backupIn(context);
    // The same age that a prune with these filters would use.
    const usualCutoff = context.now() - retentionOf(context.settings, context.profile).days * DAY;
    const cutoff = filters['older-than'] ?? (filters.before === undefined ? usualCutoff : undefined);

    return readChosen(context, query.place === 'trash', async (history): Promise<Reply> => {
      const inTrash = query.place === 'trash' || (from !== undefined && !history.store);
      if (!inTrash && !history.store) return noStore(context.profile);
      const place = inTrash ? 'trash' : 'store';
      const listing = await listConversations(history, context, { ...query, place, prune: { cutoff } }, page);
      const { keptForMs } = readTrashRule(context.settings.root, context.profile.name);
      const expiryOf = ({ copies: [newest] }: Listed): number | undefined =>
        newest && !from && Number.isFinite(keptForMs) ? Math.round(keptSince(newest.file) + keptForMs) : undefined;
      const { conversations, total, totalBytes } = listing;
      const problems = [...history.problems];
      const outcome = problems.length > 0 ? 'partial' : 'done';
      const data = {
        conversations: conversations.map((each) => ({
          ...listedJson(each, context),
          expiresAt: inTrash ? (expiryOf(each) ?? null) : undefined,
        })),
        total,
        totalBytes,
        problems,
      };
      const noun = `${marks.join(' or ')} conversation`.trim();
      const which = [from ? ' in that backup' : inTrash ? ' in the trash' : '', ...inBrackets(query, context)];
      const [first] = conversations;
      if (!first) return { blocks: [[`No ${noun}s`, ...which, '.'], ...problems], outcome, data };

      const blocks: Block[] = [
        [strong(count(total, noun)), ...which, `, about ${formatBytes(totalBytes)}${inTrash ? ' once restored' : ''}.`],
        ...problems,
        ...(inTrash || from ? [] : halfDoneLines(context)),
        // With --json nobody reads these, and there may be very many.
        ...conversations
          .slice(0, context.flags.includes('json') ? SHOWN : page.limit)
          .map((each) => [...conversationLine(each, context), from ? '.' : `. ${fateOf(each, expiryOf(each))}.`]),
      ];
      const footer: Line[] = [];
      if (conversations.length < total) {
        const more = line`Add ${code('--limit 50')} or ${code('--all')} for more.`;
        footer.push([`These are the ${conversations.length} ${SORTS[page.order]}. `, ...more]);
      }
      if (!from && conversations.some(({ kept }) => kept === 'archived'))
        footer.push('Auto-prune takes old archived ones too.');
      const restore = withIds(['sessions', 'restore', ...fromOption(from, context)], [first.id]);
      if (inTrash || from) footer.push(line`To bring the first back: ${command(joinWords(restore))}`);
      return { blocks, footer, outcome, data };
    });
  },
};

function fateOf({ copies: [newest], kept }: Listed, expiresAt: number | undefined): string {
  const until = expiresAt === undefined ? 'kept for ever' : `expires ${formatDate(expiresAt)}`;
  if (newest) return `${COPIED[newest.file.kind]} ${formatDate(newest.file.trashedAt)}, ${until}`;
  return kept ? `Kept: ${KEPT[kept]}` : 'A prune takes it';
}

function listedJson(listed: Listed, context: Context): object {
  const copy = listed.copies[0]?.file;
  const fate = copy ? { kind: copy.kind, job: copy.job, trashedAt: copy.trashedAt } : { kept: listed.kept };
  return { ...conversationJson(listed, context), ids: listed.ids, ...fate };
}

export const sessionsExport: ReadHandler = {
  async run(context: Context): Promise<Reply> {
    const query = parseQuery(context);
    const inTrash = query.place === 'trash';
    const { output = '-' } = context.values;
    const file = output === '-' ? undefined : resolve(context.cwd ?? '', output);
    const usedStdout = file === undefined;
    const request = {
      ...query,
      includeCompacted: context.flags.includes('include-compacted'),
      to: file ?? process.stdout,
    };
    try {
      return await readHistory(context, context.profile, inTrash, async (history): Promise<Reply> => {
        // A script that exports and then deletes must not take nothing for a copy.
        if (!inTrash && !history.store) return { ...noStore(context.profile), outcome: 'failed', usedStdout };
        const before = halfDoneLines(context);
        const exported = await exportSessions(history, context, request);
        const warnings = [...history.problems, ...(before.length > 0 ? before : halfDoneLines(context))];
        const receipt = { ...exportReceipt(exported, warnings, file), usedStdout };
        if (exported.conversations > 0) return receipt;
        const blocks = [['Nothing to export', ...inBrackets(query, context), '.'], ...history.problems];
        return { ...receipt, blocks, outcome: 'failed' };
      });
    } catch (error) {
      if (codeOf(error) !== 'EPIPE') throw error;
      return { blocks: ['The export stopped, because its reader closed the pipe.'], outcome: 'partial', usedStdout };
    }
  },
};

function exportReceipt(exported: Exported, warnings: Line[], file?: string): Reply {
  const { conversations, sessions, messages, bytes, compactedLeftOut, tooLargeToImport, changed } = exported;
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
  const data = { conversations, sessions, messages, bytes, compactedLeftOut, tooLargeToImport, changed, file };
  return { blocks, outcome: changed.length + warnings.length > 0 ? 'partial' : 'done', data };
}
