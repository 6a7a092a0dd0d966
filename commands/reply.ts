/** The neutral message that every command returns. It is plain JSON; adapters give it markup. */
import { isDiskFull, messageOf } from '../core/errors.js';
import type { RootSettings } from '../core/work.js';

export type Span =
  | string
  | { strong: string }
  /** A path, title, id or shell command: shown as it is, never as a mention, link or markup. */
  | { code: string }
  /** One of our commands without its prefix, such as `autoprune on`. Each surface spells it its own way. */
  | { command: string };

/** One line of text. An empty string leaves a gap. */
export type Line = string | Span[];

/** Rows of short cells, shown aligned in a fixed font. A phone fits about 36 characters. */
export interface Table {
  rows: string[][];
  /** Columns to align right, by index. */
  right?: number[];
}

export type Block = Line | Table;

export interface Button {
  label: string;
  /** Comes back in a Request when pressed. ASCII, at most 64 bytes. */
  data: string;
  style?: 'primary' | 'danger';
}

/** A next step. In chat it becomes a button that runs the command for the asker; name it in the text as well. */
export interface Offer {
  label: string;
  argv: string[];
  /** It stays, with its profile's or host's name, in a reply for several. */
  each?: boolean;
}

/** One way to say yes to a plan. */
export interface Choice {
  label: string;
  /** Added to the input that the plan is applied with. */
  flags: string[];
}

/** A plan that these hosts hold under this id until the asker says yes. */
export interface Confirmation {
  planId: string;
  hosts: string[];
  /** Safest first. Empty if there is only one way to say yes. */
  choices: Choice[];
}

/** Exit codes 0, 1, 2 and 3, in this order. */
export type Ending = 'done' | 'failed' | 'usage' | 'partial';

/** The figures of a plan or a receipt, so that those of several profiles or hosts can be added up. */
export interface Totals {
  estimatedBytes?: number;
  releasedBytes?: number;
  freedBytes?: number;
}

export interface Reply {
  /** Most important first: chat cuts a long reply from the end. */
  blocks: Block[];
  /** The closing lines, which are never cut: a total, or where the reply comes from. */
  footer?: Line[];
  /** `done` if absent. */
  outcome?: Ending;
  totals?: Totals;
  offers?: Offer[];
  /** Set when the reply is a plan that awaits confirmation. */
  confirm?: Confirmation;
  /** The hosts that changed something, and keep their receipt until they hear that it was delivered. */
  receiptFrom?: string[];
  /** The command has written its result to standard output, so a terminal prints this on standard error. */
  usedStdout?: boolean;
  /** It is prose, which a terminal breaks at words. Other replies hold paths and commands that must stay whole. */
  wrap?: boolean;
  /** Rows of at most five. */
  buttons?: Button[][];
  image?: { pngBase64: string; alt: string };
  /** What `--json` prints, and no code reads. A plan has `estimatedBytes`, a receipt `freedBytes`. */
  data?: object;
}

export const strong = (text: string): Span => ({ strong: text });
export const code = (text: string): Span => ({ code: text });
export const command = (text: string): Span => ({ command: text });

/** Builds a line from a template: line`Run ${command('pm gc')} on ${code(root)}.` */
export function line(text: TemplateStringsArray, ...spans: (Span | number)[]): Span[] {
  return text
    .flatMap((piece, index) => [piece, spans[index] ?? ''])
    .map((span) => (typeof span === 'number' ? String(span) : span))
    .filter((span) => span !== '');
}

export function isTable(block: Block): block is Table {
  return typeof block === 'object' && 'rows' in block;
}

/** Says which host and data root a report is about. */
export function origin({ host, root }: RootSettings, profiles?: string): Line {
  return line`${host} · ${code(root)}${profiles ? ` · ${profiles}` : ''}`;
}

export const CANCELLED: Reply = { blocks: ['Cancelled.'], outcome: 'partial', data: { cancelled: true } };

/** The reply for anything thrown. */
export function failure(error: unknown): Reply {
  const { name } = error as Partial<Error>;
  const expected = name === 'UsageError' || name === 'Refusal';
  const cause = messageOf(error);
  const message = expected ? cause : `That failed: ${isDiskFull(error) ? `the disk is full (${cause})` : cause}`;
  return { blocks: message.split('\n'), outcome: name === 'UsageError' ? 'usage' : 'failed', data: { error: message } };
}

const MAX_ITEMS = 200;

/**
 * The reply with each list cut to its largest or first items, so that its size has a bound in Redis and in the bot.
 * Totals stay as they are, and `data.truncated` says that something was cut.
 */
export function bounded(reply: Reply): Reply {
  let truncated = false;
  const sizeOf = (item: unknown): number => Number((item as { bytes?: unknown } | null)?.bytes) || 0;
  const cut = (value: unknown): unknown => {
    if (typeof value !== 'object' || value === null) return value;
    if (!Array.isArray(value))
      return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, cut(inner)]));
    if (value.length <= MAX_ITEMS) return value.map(cut);
    truncated = true;
    return value
      .toSorted((a, b) => sizeOf(b) - sizeOf(a))
      .slice(0, MAX_ITEMS)
      .map(cut);
  };
  const [blocks, data] = [cut(reply.blocks) as Block[], cut(reply.data) as object | undefined];
  const lost = JSON.stringify(blocks).length < JSON.stringify(reply.blocks).length;
  if (lost) blocks.push('… and more. A terminal on the host shows all of it.');
  return truncated ? { ...reply, blocks, data: { ...data, truncated } } : reply;
}

/** The reply's first lines as one line of plain text, for a record or for another message to quote. */
export function gistOf({ blocks }: Reply, lines = 3): string {
  const textOf = (span: Span): string =>
    typeof span === 'string' ? span : 'command' in span ? `"${span.command}"` : Object.values(span).join();
  return blocks
    .flatMap((block) => (isTable(block) || !block ? [] : [block].flat().map(textOf).join('')))
    .slice(0, lines)
    .join(' ');
}
