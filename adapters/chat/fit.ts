import { type Block, isTable, type Line, type Reply, type Span } from '../../commands/reply.js';
import { count } from '../../core/units.js';
import { type Markup, renderBlocks, spansOf } from '../text.js';

const MAX_LINE_CHARS = 600;
const MAX_CELL_CHARS = 80;

export function clip(text: string, maxChars: number): string {
  if (text.length <= maxChars) return text;
  return `${text.slice(0, maxChars - 1).replace(/[\ud800-\udbff]$/, '')}…`;
}

function clipLine(line: Line): Span[] {
  const spans: Span[] = [];
  let room = MAX_LINE_CHARS;
  for (const span of spansOf(line)) {
    const text = typeof span === 'string' ? span : Object.values(span).join('');
    // Half a command is another command, so it is dropped whole.
    if (text.length > room) return [...spans, typeof span !== 'string' && 'command' in span ? '…' : cut(span, text)];
    spans.push(span);
    room -= text.length;
  }
  return spans;

  function cut(span: Span, text: string): Span {
    const kept = clip(text, Math.max(room, 1));
    return typeof span !== 'string' && 'code' in span ? { code: kept } : kept;
  }
}

const heightOf = (block: Block): number => (isTable(block) ? block.rows.length : 1);

/** The first lines and table rows, and a count of the others. */
function head(blocks: Block[], lines: number): Block[] {
  const kept: Block[] = [];
  let room = lines;
  let dropped = 0;
  for (const block of blocks) {
    const taken = Math.min(room, heightOf(block));
    room -= taken;
    if (block !== '') dropped += heightOf(block) - taken;
    if (taken === 0) continue;
    if (!isTable(block)) kept.push(clipLine(block));
    else
      kept.push({ ...block, rows: block.rows.slice(0, taken).map((row) => row.map((c) => clip(c, MAX_CELL_CHARS))) });
  }
  return dropped === 0 ? kept : [...kept, `… and ${count(dropped, 'more line')}. A terminal shows them all.`];
}

/**
 * The reply's blocks and footer, cut from the end until they take at most `maxChars` in this markup.
 * The cut is made before escaping and measured after it, so it never splits an escape or leaves a tag open.
 */
export function fit(reply: Reply, markup: Markup, maxChars: number): Block[] {
  const fits = (blocks: Block[]): boolean => renderBlocks(blocks, markup).length <= maxChars;
  const whole = [...reply.blocks, ...(reply.footer ?? [])];
  // Every platform refuses an empty message.
  if (fits(whole)) return renderBlocks(whole, markup).trim() ? whole : ['Nothing to show.'];

  const footer = (reply.footer ?? []).map(clipLine);
  const [body, end] = fits([...head(reply.blocks, 0), ...footer]) ? [reply.blocks, footer] : [whole, []];
  const height = body.reduce((sum, block) => sum + heightOf(block), 0);
  let [enough, tooMany] = [0, Math.min(maxChars, height + 1)];
  while (tooMany - enough > 1) {
    const lines = Math.floor((enough + tooMany) / 2);
    if (fits([...head(body, lines), ...end])) enough = lines;
    else tooMany = lines;
  }
  return [...head(body, enough), ...end];
}
