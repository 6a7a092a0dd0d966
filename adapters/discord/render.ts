import {
  type APIButtonComponent,
  ButtonStyle,
  ComponentType,
  MessageFlags,
  type RESTPostAPIChannelMessageJSONBody,
} from 'discord.js';
import type { Button, Reply } from '../../commands/reply.js';
import { clip, fit } from '../chat/fit.js';
import { type Markup, renderBlocks, type Spelling } from '../text.js';

const MAX_TEXT_CHARS = 2000;
const MAX_LABEL_CHARS = 80;
const MAX_BUTTON_ROWS = 5;
const ZERO_WIDTH_SPACE = '\u200b';

const STYLES = { primary: ButtonStyle.Primary, danger: ButtonStyle.Danger, plain: ButtonStyle.Secondary } as const;

/** The SDK's `escapeMarkdown` leaves mentions, quotes and bare links live. */
function escaped(text: string): string {
  return text
    .replace(/[\\*_~`|[\]<]|:(?=\/\/)/g, '\\$&')
    .replace(/^(\s*)([>#-])/, '$1\\$2')
    .replace(/@(?=everyone|here)/g, `@${ZERO_WIDTH_SPACE}`);
}

/** Nothing can be escaped inside code, so backticks are kept apart, where they cannot close it. */
const apart = (text: string): string => text.replaceAll('`', `${ZERO_WIDTH_SPACE}\`${ZERO_WIDTH_SPACE}`);

function code(text: string): string {
  const fence = text.includes('`') ? '``' : '`';
  return text && `${fence}${apart(text)}${fence}`;
}

function markupFor(spell: Spelling): Markup {
  return {
    text: escaped,
    strong: (text) => text && `**${escaped(text)}**`,
    code,
    command: (command) => code(spell(command)),
    table: (lines) => `\`\`\`\n${apart(lines.join('\n'))}\n\`\`\``,
  };
}

function button({ label, data, style }: Button): APIButtonComponent {
  return {
    type: ComponentType.Button,
    label: clip(label, MAX_LABEL_CHARS),
    custom_id: data,
    style: STYLES[style ?? 'plain'],
  };
}

export function render(reply: Reply, spell: Spelling): RESTPostAPIChannelMessageJSONBody {
  const markup = markupFor(spell);
  const rows = (reply.buttons ?? []).filter((row) => row.length > 0).slice(0, MAX_BUTTON_ROWS);
  return {
    content: renderBlocks(fit(reply, markup, MAX_TEXT_CHARS), markup),
    components: rows.map((row) => ({ type: ComponentType.ActionRow, components: row.map(button) })),
    allowed_mentions: { parse: [] },
    flags: MessageFlags.SuppressEmbeds,
  };
}
