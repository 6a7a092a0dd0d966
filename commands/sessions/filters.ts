import { UsageError } from '../../core/errors.js';
import type { Filters } from '../../core/history/store/filters.js';
import { DAY, formatDate, formatTime, parseMoment } from '../../core/units.js';
import type { Input, Option } from '../command.js';
import { code, type Span } from '../reply.js';

const FILTERS: (Option & { name: keyof Filters })[] = [
  { name: 'older-than', value: 'AGE', summary: 'Last active before this age or date, such as 30d or 2026-03-31' },
  { name: 'newer-than', value: 'AGE', summary: 'Last active since this age or date' },
  { name: 'before', value: 'AGE', summary: 'Started before this age or date' },
  { name: 'after', value: 'AGE', summary: 'Started since this age or date' },
  { name: 'source', value: 'NAME', summary: 'From this source, such as cron or telegram' },
  { name: 'title', value: 'TEXT', summary: 'With this in the title' },
  { name: 'model', value: 'TEXT', summary: 'With this in the name of the model' },
  { name: 'branch', value: 'TEXT', summary: 'With this in the name of the git branch' },
  { name: 'end-reason', value: 'NAME', summary: 'Ended for this reason' },
  { name: 'user', value: 'ID', summary: 'Of this user' },
  { name: 'chat-id', value: 'ID', summary: 'In this chat' },
  { name: 'cwd', value: 'PATH', summary: 'Run in or under this folder' },
  { name: 'min-messages', value: 'N', summary: 'With at least this many messages' },
  { name: 'max-messages', value: 'N', summary: 'With at most this many messages' },
  { name: 'provider', value: 'NAME', summary: 'Billed by this provider' },
  { name: 'chat-type', value: 'NAME', summary: 'In this kind of chat, such as dm or group' },
  { name: 'min-tokens', value: 'N', summary: 'With at least this many tokens, in and out' },
  { name: 'max-tokens', value: 'N', summary: 'With at most this many tokens, in and out' },
  { name: 'min-cost', value: 'USD', summary: 'That cost at least this much' },
  { name: 'max-cost', value: 'USD', summary: 'That cost at most this much' },
  { name: 'min-tool-calls', value: 'N', summary: 'With at least this many tool calls' },
  { name: 'max-tool-calls', value: 'N', summary: 'With at most this many tool calls' },
];

export const FILTER_OPTIONS = FILTERS.map((option) => ({ ...option, filter: true }));

const TIMES = {
  'older-than': 'last active before',
  'newer-than': 'last active since',
  before: 'started before',
  after: 'started since',
} as const;

export function parseFilters({ values }: Input, now: number): Filters {
  const filters: Record<string, string | number> = {};
  for (const { name, value: kind } of FILTER_OPTIONS) {
    const text = values[name]?.trim();
    if (text === undefined) continue;
    // An empty filter, such as an unset shell variable leaves, would match everything.
    if (text === '') throw new UsageError(`--${name} needs a value.`);
    filters[name] = parseValue(text, kind, `--${name}`, now);
  }
  return filters;
}

function parseValue(text: string, kind: Option['value'], option: string, now: number): string | number {
  if (kind === 'AGE') return parseMoment(text, option, now);
  if (kind === 'N') return parseCount(text, option);
  if (kind !== 'USD') return text;
  if (/^\$?(\d{1,9}(\.\d*)?|\.\d+)$/.test(text)) return Number(text.replace('$', ''));
  throw new UsageError(`${option} takes dollars, such as 0.50, not "${text}".`);
}

export function parseCount(text: string, option: string): number {
  if (/^\d{1,15}$/.test(text.trim())) return Number(text);
  throw new UsageError(`${option} takes a whole number, not "${text}".`);
}

export function assertWindow(filters: Filters, advice = 'Widen the window.'): void {
  for (const what of ['messages', 'tokens', 'cost', 'tool-calls'] as const) {
    if (Number(filters[`min-${what}`]) > Number(filters[`max-${what}`])) {
      throw new UsageError(`--min-${what} is above --max-${what}, so no conversation can match.`);
    }
  }
  for (const [from, to] of [
    ['newer-than', 'older-than'],
    ['after', 'older-than'],
    ['after', 'before'],
  ] as const) {
    const [start, end] = [filters[from], filters[to]];
    if (start === undefined || end === undefined || start < end) continue;
    throw new UsageError(
      `No conversation can be both ${TIMES[from]} ${formatTime(start)} and ${TIMES[to]} ${formatTime(end)}. ${advice}`,
    );
  }
}

/** Such as: last active before 2026-03-31, source `cron`. */
export function describeFilters(filters: Filters, now: number): Span[] {
  const when = (moment: number): string => (now - moment < 7 * DAY ? formatTime(moment) : formatDate(moment));
  return FILTER_OPTIONS.filter(({ name }) => filters[name] !== undefined)
    .flatMap(({ name, value: kind }) =>
      kind === 'AGE'
        ? [', ', `${TIMES[name as keyof typeof TIMES]} ${when(Number(filters[name]))}`]
        : [', ', `${name} `, code(String(filters[name]))],
    )
    .slice(1);
}
