/** Replies as a reader sees them, for snapshots. It uses the real renderers, and needs no server. */
import { spellingFor } from '../../../adapters/chat/platform.js';
import { spell as discordSpell, entriesOf } from '../../../adapters/discord/commands.js';
import { render as discordRender } from '../../../adapters/discord/render.js';
import { render as slackRender } from '../../../adapters/slack/render.js';
import { spell as telegramSpell } from '../../../adapters/telegram/commands.js';
import { render as telegramRender } from '../../../adapters/telegram/render.js';
import { plainText, terminalSpelling } from '../../../adapters/text.js';
import { PLATFORMS } from '../../../commands/command.js';
import { COMMANDS } from '../../../commands/registry.js';
import { read as discordRead } from './discord.js';
import { read as slackRead } from './slack.js';
import { read as telegramRead } from './telegram.js';

const spelled = (inChat) => spellingFor({ receive: true, commands: COMMANDS }, inChat);

const READ = {
  slack: (reply) =>
    slackRead(
      slackRender(
        reply,
        spelled((text) => `/hermes ${text}`),
      ),
    ),
  discord: (reply) =>
    discordRead(
      discordRender(
        reply,
        spelled((text) => discordSpell(text, entriesOf(COMMANDS))),
      ),
    ),
  telegram: (reply) =>
    telegramRead(
      telegramRender(
        reply,
        spelled((text) => telegramSpell(text, COMMANDS)),
      ),
    ),
};

/** The text, then `[Label]` for each button or else each offer, then the chart. Throws if the platform would refuse it. */
export function shownOn(surface, reply) {
  if (surface === 'terminal') return plainText(reply, terminalSpelling);
  const message = READ[surface](reply);
  if (!message) throw new Error(`${surface} would refuse this reply.`);
  const rows = (reply.buttons ?? [reply.offers ?? []]).filter((row) => row.length > 0);
  const buttons = rows.map((row) => row.map(({ label }) => `[${label}]`).join('  '));
  return [message.text, ...buttons, ...(reply.image ? [`(chart: ${reply.image.alt})`] : [])].join('\n');
}

/** Every platform under its name. Those that show the same share one heading. */
export function shownEverywhere(reply) {
  const texts = PLATFORMS.map((platform) => shownOn(platform, reply));
  const heading = (text) => PLATFORMS.filter((_, index) => texts[index] === text).join(', ');
  return [...new Set(texts)].map((text) => `--- ${heading(text)}\n${text}`).join('\n\n');
}
