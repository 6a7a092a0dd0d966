import colors from 'picocolors';
import { type Block, isTable, type Line, type Reply, type Span } from '../../commands/reply.js';
import { type Markup, plainMarkup, renderBlocks, type Spelling, spansOf } from '../text.js';

/** What a reply is written to. A pipe or a file has none of these. */
export interface Output {
  isTTY?: boolean;
  columns?: number;
  hasColors?(): boolean;
}

const { bold, cyan, green, red, yellow } = colors.createColors(true);

/** The marks with which `doctor` begins its lines. */
const MARKS: Record<string, (text: string) => string> = { 'ok    ': green, 'warn  ': yellow, 'FAIL  ': red };

function colourMarkup(spell: Spelling): Markup {
  return {
    ...plainMarkup(spell),
    text: (text) => (Object.hasOwn(MARKS, text) && MARKS[text]?.(text)) || text,
    strong: bold,
    code: cyan,
    command: (command) => green(spell(command)),
  };
}

/** Breaks at spaces, but never inside code or a command. A line in two columns goes on under its second. */
function wrap(line: Line, columns: number, spell: Spelling): Line[] {
  const textOf = (part: Line): string => renderBlocks([part], plainMarkup(spell));
  const secondColumn = /^\s+\S.*?\s{2,}/.exec(textOf(line))?.[0].length ?? 2;
  const indent = ' '.repeat(secondColumn <= columns / 2 ? secondColumn : 6);

  // A word is everything between two runs of spaces, so a colon stays with the command before it.
  const pieces = spansOf(line).flatMap((span): Span[] => {
    if (typeof span === 'string') return span.split(/( +)/);
    return 'strong' in span ? span.strong.split(/( +)/).map((word) => (word.trim() ? { strong: word } : word)) : [span];
  });
  const words = [{ gap: '', spans: spansOf([]) }];
  for (const piece of pieces.filter((piece) => piece !== '')) {
    const last = words.at(-1);
    if (typeof piece !== 'string' || piece.trim()) last?.spans.push(piece);
    else if (last?.spans.length === 0) last.gap += piece;
    else words.push({ gap: piece, spans: [] });
  }

  const lines = [spansOf([])];
  for (const { gap, spans } of words) {
    const open = lines.at(-1) ?? [];
    if (open.length === 0 || textOf([...open, gap, ...spans]).length <= columns) open.push(gap, ...spans);
    else lines.push([indent, ...spans]);
  }
  return lines;
}

/** With no final newline. Only a terminal gets colour and wrapping, and Node's `hasColors` honours `NO_COLOR`. */
export function render(reply: Reply, spell: Spelling, output: Output): string {
  const columns = (reply.wrap && output.isTTY && output.columns) || 0;
  const blocks = [...reply.blocks, ...(reply.footer ?? [])].flatMap((block): Block[] =>
    columns && !isTable(block) ? wrap(block, columns, spell) : [block],
  );
  if (!output.isTTY || !output.hasColors?.()) return renderBlocks(blocks, plainMarkup(spell));
  const text = renderBlocks(blocks, colourMarkup(spell));
  return isError(reply) ? text.replace(/^.+/, (first) => red(first)) : text;
}

export function isError({ data }: Reply): boolean {
  return data !== undefined && 'error' in data;
}
