import type { InlineKeyboardMarkup } from 'grammy/types';
import type { Reply } from '../../commands/reply.js';
import { fit } from '../chat/fit.js';
import { entities, type Markup, renderBlocks, type Spelling } from '../text.js';

const MAX_TEXT_CHARS = 4096;

/** What Telegram makes tappable by itself, anywhere but in code: `/word`, `@name` and addresses. */
const TAPPABLE = /((?<!\w)[/@]\w[^\s,;)]*|\b[a-z]{2,8}:\/\/\S+)/i;

const tag = (name: string, text: string): string => (text ? `<${name}>${entities(text)}</${name}>` : '');

function inert(text: string, show: (piece: string) => string): string {
  return text
    .split(TAPPABLE)
    .map((piece, index) => (index % 2 ? tag('code', piece) : show(piece)))
    .join('');
}

function markupFor(spell: Spelling): Markup {
  return {
    text: (text) => inert(text, entities),
    strong: (text) => inert(text, (piece) => tag('b', piece)),
    code: (text) => tag('code', text),
    command(command) {
      const spelled = spell(command);
      // Tapping a command sends its first word alone, without `--dry-run`. Tapping code copies all of it.
      return spelled.includes(' ') ? tag('code', spelled) : entities(spelled);
    },
    table: (lines) => tag('pre', lines.join('\n')),
  };
}

export interface Rendered {
  text: string;
  parse_mode: 'HTML';
  link_preview_options: { is_disabled: true };
  reply_markup?: InlineKeyboardMarkup;
}

export function render(reply: Reply, spell: Spelling): Rendered {
  const markup = markupFor(spell);
  const keyboard = (reply.buttons ?? [])
    .filter((row) => row.length > 0)
    .map((row) => row.map(({ label, data }) => ({ text: label, callback_data: data })));
  return {
    text: renderBlocks(fit(reply, markup, MAX_TEXT_CHARS), markup),
    parse_mode: 'HTML',
    link_preview_options: { is_disabled: true },
    reply_markup: keyboard.length > 0 ? { inline_keyboard: keyboard } : undefined,
  };
}
