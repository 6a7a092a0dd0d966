import { type Block, isTable, type Line, type Reply, type Span, type Table } from '../commands/reply.js';

/** How a surface writes one of our commands: `autoprune on` becomes `/hermes autoprune on`. */
export type Spelling = (command: string) => string;

/** How a surface shows each kind of text. Every function is given text that is already on one line. */
export interface Markup {
  text(text: string): string;
  strong(text: string): string;
  code(text: string): string;
  command(command: string): string;
  table(lines: string[]): string;
}

export const terminalSpelling: Spelling = (command) => `hermes-keeper ${command}`;

/** A title or path must not start a line of its own, steer a terminal, or reverse the text around it. */
export function harmless(text: string): string {
  return text
    .replace(/\r\n|[\t\n\r\u2028\u2029]/g, ' ')
    .replace(/[\p{Cc}\p{Cs}\u202a-\u202e\u2066-\u2069]/gu, '\ufffd');
}

/** The three characters that Slack, Telegram and notification daemons read as markup. */
export function entities(text: string): string {
  return text.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;');
}

export function alignedRows({ rows, right = [] }: Table): string[] {
  const cells = rows.map((row) => row.map(harmless));
  const widths: number[] = [];
  for (const row of cells) {
    for (const [column, cell] of row.entries()) widths[column] = Math.max(widths[column] ?? 0, cell.length);
  }
  const pad = (cell: string, column: number): string =>
    right.includes(column) ? cell.padStart(widths[column] ?? 0) : cell.padEnd(widths[column] ?? 0);
  return cells.map((row) => row.map(pad).join('  ').trimEnd());
}

function renderSpan(span: Span, markup: Markup): string {
  if (typeof span === 'string') return markup.text(harmless(span));
  if ('strong' in span) return markup.strong(harmless(span.strong));
  if ('code' in span) return markup.code(harmless(span.code));
  return markup.command(harmless(span.command));
}

export function spansOf(line: Line): Span[] {
  return typeof line === 'string' ? [line] : line;
}

export function renderBlocks(blocks: Block[], markup: Markup): string {
  return blocks
    .filter((block) => !isTable(block) || block.rows.length > 0)
    .map((block) =>
      isTable(block)
        ? markup.table(alignedRows(block))
        : spansOf(block)
            .map((span) => renderSpan(span, markup))
            .join(''),
    )
    .join('\n');
}

export function plainMarkup(spell: Spelling): Markup {
  const asIs = (text: string): string => text;
  return { text: asIs, strong: asIs, code: asIs, command: spell, table: (lines) => lines.join('\n') };
}

/** The whole reply with no markup and no final newline, for terminals and notifications. */
export function plainText(reply: Reply, spell: Spelling): string {
  return renderBlocks([...reply.blocks, ...(reply.footer ?? [])], plainMarkup(spell));
}
