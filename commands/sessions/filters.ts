import { UsageError } from '../../core/errors.js';
import type { Filters } from '../../core/sessions/filters.js';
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
    if (kind === 'N' && !/^\d{1,9}$/.test(text)) throw new UsageError(`--${name} takes a whole number, not "${text}".`);
    filters[name] = kind === 'AGE' ? parseMoment(text, `--${name}`, now) : kind === 'N' ? Number(text) : text;
  }
  return filters;
}

export function assertWindow(filters: Filters, advice = 'Widen the window.'): void {
  for (const [from, to] of [
    ['newer-than', 'older-than'],
    ['after', 'older-than'],
    ['after', 'before'],
  ] as const) {
    const [start, end] = [filters[from], filters[to]];
    if (start === undefined || end === undefined || start < end) continue;
    throw new UsageError(
      `No session can be both ${TIMES[from]} ${formatTime(start)} and ${TIMES[to]} ${formatTime(end)}. ${advice}`,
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
