/** `sessions search` and `sessions show`, the two commands that show what was said. */
import { Refusal, UsageError } from '../../core/errors.js';
import { listBackups, readBackup } from '../../core/history/search/backups.js';
import type { Found } from '../../core/history/search/history.js';
import {
  findConversation,
  type Passage,
  type Position,
  pageOf,
  transcriptOf,
} from '../../core/history/search/pages.js';
import { rowReader } from '../../core/history/search/rows.js';
import { type Hit, type Hits, searchHistory } from '../../core/history/search/search.js';
import { termsOf } from '../../core/history/search/terms.js';
import { explainAbsence } from '../../core/history/trash/restore.js';
import { count, formatBytes, formatDate, formatTime, SECOND } from '../../core/units.js';
import { type Context, type ReadHandler, SURFACES } from '../command.js';
import { joinWords, splitWords } from '../input/words.js';
import { code, command, type Line, line, type Offer, type Reply, type Span, strong } from '../reply.js';
import { backupIn, fromOption, readChosen } from './backups.js';
import { assertWindow, parseCount, parseFilters } from './filters.js';
import { conversationJson, nameOf, oneLine } from './names.js';
import { withIds } from './words.js';

const MOST_BUTTONS = 5;

/** The gate has seen to this. A host does not rely on it. */
function assertPrivate(context: Context): void {
  if (!context.private) throw new Refusal('What was said is shown only in a terminal, or to an admin alone.');
}

function positive(text: string | undefined, option: string, usual: number): number {
  const value = text === undefined ? usual : parseCount(text, option);
  if (value === 0) throw new UsageError(`${option} must be at least 1.`);
  return value;
}

export const sessionsSearch: ReadHandler = {
  async run(context) {
    assertPrivate(context);
    const { args, values, settings, profile } = context;
    // A shell does not know a phone's quotes.
    const words = args.some((word) => /^[“„‘«]/.test(word))
      ? splitWords(joinWords(args).replace(/'(\S*)'/g, '$1'))
      : args;
    const filters = parseFilters(context, context.now());
    assertWindow(filters);
    const [page, limit] = [
      positive(values.page, '--page', 1),
      positive(values.limit, '--limit', SURFACES[context.surface].hits),
    ];
    const query = { terms: termsOf(words), filters, skip: (page - 1) * limit, limit };
    const problems: string[] = [];
    let from = backupIn(context);
    let found = await readChosen(context, true, async (history) => {
      const hits = await searchHistory(history, context, query);
      problems.push(...history.problems);
      return hits;
    });

    const backups =
      from || found.total > 0 || !SURFACES[context.surface].takesBackups ? [] : listBackups(settings, profile);
    for (const { path } of backups.filter(({ zipped }) => !zipped)) {
      const search = readBackup(context, profile, path, (history) => searchHistory(history, context, query));
      // Many of these were set aside because they are damaged.
      const hits = await search.catch(() => context.signal.throwIfAborted());
      if (!hits?.total) continue;
      [found, from] = [hits, path];
      break;
    }
    const asked = { words, page, limit, from, problems };
    if (found.total > 0) return hitsReply(found, asked, context);
    const zip = backups.find(({ zipped }) => zipped);
    const again = zip && withIds(['sessions', 'search', ...fromOption(zip.path, context)], words);
    const places = from
      ? 'that backup'
      : `the store${backups.some(({ zipped }) => !zipped) ? ', the trash or a snapshot' : ' or the trash'}`;
    return {
      blocks: [
        line`No conversation in ${places} mentions ${quoted(words)}.`,
        ...problems,
        again ? line`To look in the newest zip: ${command(joinWords(again))}` : 'Try fewer words, or the start of one.',
      ],
      offers: again ? [{ label: 'Search the zip', argv: again }] : [],
      outcome: problems.length > 0 ? 'partial' : 'done',
      data: { conversations: [], total: 0, more: false, problems },
    };
  },
};

const quoted = (words: string[]): Span => code(oneLine(words.join(' '), 60));

const spellPosition = ({ message, chunk }: Position): string => `${message + 1}${chunk > 0 ? `.${chunk + 1}` : ''}`;

function showWords(id: string, at: Position | undefined, more: string[]): string[] {
  return withIds(['sessions', 'show', ...(at ? ['--at', spellPosition(at)] : []), ...more], [id]);
}

function placeOf({ copies }: Found, from: string | undefined): 'backup' | 'trash' | 'slimmed' | 'store' {
  if (from) return 'backup';
  return copies.length === 0 ? 'store' : copies.every(({ file }) => file.kind === 'slim') ? 'slimmed' : 'trash';
}

const PLACES = { backup: '', store: '', trash: ', in the trash', slimmed: ', slimmed' };

interface Asked {
  words: string[];
  page: number;
  limit: number;
  from?: string;
  problems: string[];
}

function hitsReply(
  { hits, total, more }: Hits,
  { words, page, limit, from, problems }: Asked,
  context: Context,
): Reply {
  const source = fromOption(from, context);
  const first = (page - 1) * limit;
  const read = ({ id, at }: Hit): string[] => showWords(id, at, source);
  const hasButtons = SURFACES[context.surface].chat;
  const describe = (hit: Hit, index: number): Line[] => {
    const date = hit.lastActiveAt === null ? '' : `, ${formatDate(hit.lastActiveAt)}`;
    const head = line`${first + index + 1}. ${nameOf(hit, context)}${date}${PLACES[placeOf(hit, from)]}`;
    const said = hit.context ? [...head, ': ', code(oneLine(hit.context, 130))] : head;
    return hasButtons && index < MOST_BUTTONS ? [said] : [said, ['   ', command(joinWords(read(hit)))]];
  };
  const amount = more
    ? `Over ${total - 1} conversations mention`
    : `${count(total, 'conversation')} ${total === 1 ? 'mentions' : 'mention'}`;
  const where = from ? line`, in the backup ${code(source[1] ?? '')}` : [];
  const offers: Offer[] = hits
    .slice(0, MOST_BUTTONS)
    .map((hit, index) => ({ label: `Read ${first + index + 1}`, argv: read(hit), each: true }));
  const footer: Line[] = [];
  const [top] = hits;
  if (top && from)
    footer.push(
      line`To bring the first back: ${command(joinWords(withIds(['sessions', 'restore', ...source], [top.id])))}`,
    );
  // Where buttons are turned off, this shows the way.
  else if (top && hasButtons) footer.push(line`To read the first: ${command(joinWords(read(top)))}`);
  if (first + hits.length < total) {
    const next = withIds(
      [
        'sessions',
        'search',
        '--page',
        `${page + 1}`,
        ...(context.values.limit ? ['--limit', `${limit}`] : []),
        ...source,
      ],
      words,
    );
    offers.push({ label: 'More', argv: next, each: true });
    if (!hasButtons) footer.push(line`For more: ${command(joinWords(next))}`);
  }
  const conversations = hits.map((hit) => ({
    ...conversationJson(hit, context),
    place: placeOf(hit, from),
    at: hit.at && spellPosition(hit.at),
    context: hit.context,
  }));
  return {
    blocks: [[strong(amount), ' ', quoted(words), ...where, '.'], ...problems, ...hits.flatMap(describe)],
    footer,
    offers,
    outcome: problems.length > 0 ? 'partial' : 'done',
    data: { conversations, total, more, from: source[1], problems },
  };
}

function parsePosition(text: string | undefined): Position | undefined {
  if (text === undefined) return undefined;
  const [, message, chunk = '1'] = /^([1-9]\d{0,8})(?:[.,]([1-9]\d{0,8}))?$/.exec(text.trim()) ?? [];
  if (!message) throw new UsageError(`--at takes the number of a message, such as 12, not "${text}".`);
  return { message: Number(message) - 1, chunk: Number(chunk) - 1 };
}

export const sessionsShow: ReadHandler = {
  async run(context) {
    assertPrivate(context);
    const { args, values, flags, settings, profile } = context;
    const [typed = '', from, at] = [args[0], backupIn(context), parsePosition(values.at)];
    const [surface, unfolded] = [SURFACES[context.surface], flags.includes('all')];
    return readChosen(context, true, async (history): Promise<Reply> => {
      const found = await findConversation(history, context, typed);
      if (!found) {
        if (!from) explainAbsence(settings, profile, { id: typed });
        const lack = `No conversation ${from ? 'in that backup' : 'here'} has an id that starts with ${JSON.stringify(typed.slice(0, 80))}.`;
        throw new UsageError([lack, ...history.problems].join(' '));
      }
      const page = pageOf(transcriptOf(rowReader(history), found), { at, room: surface.pageCharacters, unfolded });
      const [place, source, problems] = [placeOf(found, from), fromOption(from, context), [...history.problems]];
      const turn = (to: Position): string[] => showWords(found.id, to, [...source, ...(unfolded ? ['--all'] : [])]);
      const folded = page.passages.find(({ foldedFrom }) => foldedFrom);
      const steps: [label: string, argv: string[] | undefined | false][] = [
        ['Earlier', page.earlier && turn(page.earlier)],
        ['Later', page.later && turn(page.later)],
        ['Unfold', folded && showWords(found.id, folded, [...source, '--all'])],
        ['Restore', place !== 'store' && withIds(['sessions', 'restore', ...source], [found.id])],
      ];
      const offers = steps.flatMap(([label, argv]): Offer[] => (argv ? [{ label, argv, each: true }] : []));
      const named = surface.chat ? offers.filter(({ label }) => label === 'Restore') : offers;
      const span = [page.passages[0], page.passages.at(-1)].map((passage) => (passage?.message ?? -1) + 1);
      const which =
        page.messages === 0
          ? 'It has no messages.'
          : `${span[0] === span[1] ? `Message ${span[0]}` : `Messages ${span.join(' to ')}`} of ${page.messages}.`;
      return {
        blocks: [
          line`${nameOf(found, context)}${from ? ', in a backup' : PLACES[place]}. ${which}`,
          ...problems,
          ...page.passages.flatMap(passageLines),
        ],
        footer: named.flatMap(({ label, argv }, index) => [
          ...(index === 0 ? [''] : []),
          line`${label}: ${command(joinWords(argv))}`,
        ]),
        offers,
        outcome: problems.length > 0 ? 'partial' : 'done',
        data: {
          conversation: conversationJson(found, context),
          place,
          total: page.messages,
          messages: page.passages.map(({ role, timestamp, text, foldedFrom, calls, ...position }) => ({
            at: spellPosition(position),
            role,
            time: typeof timestamp === 'number' ? Math.round(timestamp * SECOND) : null,
            text,
            calls,
            folded: foldedFrom !== undefined,
          })),
          earlier: page.earlier && spellPosition(page.earlier),
          later: page.later && spellPosition(page.later),
          problems,
        },
      };
    });
  },
};

const SPEAKERS: Record<string, string> = { user: 'User', assistant: 'Hermes', tool: 'Tool', system: 'System' };

/** Each line is a span of code, so that nothing in it becomes a mention, a link or a command. */
function passageLines({ role, timestamp, chunk, text, calls, foldedFrom }: Passage): Line[] {
  const time =
    role === 'user' && typeof timestamp === 'number' && Math.abs(timestamp) < 4e9
      ? `, ${formatTime(timestamp * SECOND)}`
      : '';
  const size = foldedFrom ? `, part of ${formatBytes(foldedFrom)}` : '';
  const said = text.split(/\r?\n/).flatMap((each): Line[] => (each.trim() ? [[code(each.trimEnd())]] : []));
  const uses = calls.length > 0 ? [line`Uses ${code(oneLine(calls.join(', '), 80))}`] : [];
  return ['', [strong(SPEAKERS[role] ?? 'Other'), chunk > 0 ? ', continued' : time, size], ...said, ...uses];
}
