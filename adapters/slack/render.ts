import type { ActionsBlock, KnownBlock, RichTextBlock, RichTextText } from '@slack/web-api';
import { type Block, type Button, isTable, type Reply, type Span } from '../../commands/reply.js';
import { clip, fit } from '../chat/fit.js';
import { alignedRows, entities, harmless, plainMarkup, renderBlocks, type Spelling, spansOf } from '../text.js';

const MAX_TEXT_CHARS = 3000;
const MAX_LABEL_CHARS = 75;

function element(span: Span, spell: Spelling): RichTextText {
  if (typeof span === 'string') return { type: 'text', text: harmless(span) };
  if ('strong' in span) return { type: 'text', text: harmless(span.strong), style: { bold: true } };
  return { type: 'text', text: harmless('code' in span ? span.code : spell(span.command)), style: { code: true } };
}

/** Rich text, because Slack parses nothing inside it. Its markdown has no escape for `*`, `_` or a backtick. */
function richText(blocks: Block[], spell: Spelling): RichTextBlock {
  const parts: { type: 'rich_text_section' | 'rich_text_preformatted'; elements: RichTextText[] }[] = [];
  for (const block of blocks) {
    const open = parts.at(-1);
    if (isTable(block)) {
      parts.push({ type: 'rich_text_preformatted', elements: [{ type: 'text', text: alignedRows(block).join('\n') }] });
      continue;
    }
    const elements = spansOf(block).map((span) => element(span, spell));
    if (open?.type === 'rich_text_section') open.elements.push({ type: 'text', text: '\n' }, ...elements);
    else parts.push({ type: 'rich_text_section', elements });
  }
  // Slack refuses the whole message over one empty element.
  const filled = parts.map((part) => ({ ...part, elements: part.elements.filter(({ text }) => text !== '') }));
  return { type: 'rich_text', elements: filled.filter(({ elements }) => elements.length > 0) };
}

function actions(row: Button[], rowIndex: number): ActionsBlock {
  return {
    type: 'actions',
    elements: row.map(({ label, data, style }, index) => ({
      type: 'button',
      action_id: `button-${rowIndex}-${index}`,
      text: { type: 'plain_text', text: clip(label, MAX_LABEL_CHARS), emoji: false },
      value: data,
      style,
    })),
  };
}

/** `text` is what a notification shows. The entities disarm `<!channel>` and `<@U…>` in it. */
export function render(reply: Reply, spell: Spelling): { text: string; blocks: KnownBlock[] } {
  const markup = plainMarkup(spell);
  const blocks = fit(reply, markup, MAX_TEXT_CHARS);
  const rows = (reply.buttons ?? []).filter((row) => row.length > 0);
  const text = entities(renderBlocks(blocks, markup));
  return { text: clip(text, MAX_TEXT_CHARS), blocks: [richText(blocks, spell), ...rows.map(actions)] };
}
