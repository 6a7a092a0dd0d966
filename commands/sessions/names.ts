import type { Summary } from '../../core/history/store/conversations.js';
import { formatBytes, formatDate } from '../../core/units.js';
import type { Argument, Context } from '../command.js';
import { code, line, type Span } from '../reply.js';

/** How a reply names a conversation. A title is the user's own text, so only a private reply shows it. */

/** How many conversations a list shows, unless more are asked for. */
export const SHOWN = 10;

export const ID_ARGUMENT: Argument = { name: 'ID', summary: "a conversation's id, or the start of it", repeats: true };

const TITLE_SHOWN = 40;

/** Text from the store as one short line, with nothing in it that could move a terminal's cursor or reverse a line. */
export function oneLine(text: string, most: number): string {
  const characters = [...text.replace(/[\s\p{Cc}\p{Bidi_Control}]+/gu, ' ').trim()];
  return characters.length > most ? `${characters.slice(0, most - 1).join('')}…` : characters.join('');
}

/** Its title if that may be shown, else its id. */
export function nameOf({ id, title }: Pick<Summary, 'id' | 'title'>, context: Pick<Context, 'private'>): Span {
  return code((context.private && oneLine(title ?? '', TITLE_SHOWN)) || oneLine(id, 200));
}

/** Such as: `Tax notes` (`20260301_a1`), `telegram`, 2026-03-31, 4.2 MiB */
export function conversationLine(summary: Summary, context: Pick<Context, 'private'>): Span[] {
  const { id, title, source, lastActiveAt, bytes } = summary;
  const withId = context.private && oneLine(title ?? '', TITLE_SHOWN) ? line` (${code(oneLine(id, 200))})` : [];
  const date = lastActiveAt === null ? 'no date' : formatDate(lastActiveAt);
  return [nameOf(summary, context), ...withId, ...line`, ${code(oneLine(source, 14))}, ${date}, ${formatBytes(bytes)}`];
}

/** What `--json` says of a conversation. */
export function conversationJson(summary: Summary, context: Pick<Context, 'private'>): object {
  const { id, title, source, local = false, lastActiveAt, bytes, sessions } = summary;
  return { id, title: context.private ? title : null, source, local, lastActiveAt, bytes, sessions };
}
