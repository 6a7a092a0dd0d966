import { GrammyError } from 'grammy';
import { MINUTE, SECOND } from '../../core/units.js';
import { type ApiProblem, rateLimited, refused, unavailable } from '../chat/platform.js';

/** Each poll knocks the token's other poller off, and Hermes gives up after five such knocks in a row. */
const CONFLICT_WAIT_MS = 15 * MINUTE;

const OWN_BOT = 'Give hermes-keeper a bot of its own, or set KEEPER_TELEGRAM_RECEIVE=false to only send.';

const FIXES: [RegExp, string][] = [
  [/^(401|404)/, 'Set KEEPER_TELEGRAM_BOT_TOKEN to the token that @BotFather gave you.'],
  [/blocked|initiate|deactivated/i, 'Open a private chat with the bot and press Start.'],
  [/topic|thread/i, 'Reopen the topic, or set KEEPER_TELEGRAM_HOME_CHANNEL to another chat.'],
  [
    /chat not found/i,
    'Add the bot to the chat (in a private one, press Start), or correct KEEPER_TELEGRAM_HOME_CHANNEL.',
  ],
  [/^403|rights/i, 'Add the bot to the chat, and let it send messages and photos.'],
];

export function explain(error: unknown): ApiProblem | undefined {
  if (!(error instanceof GrammyError)) return undefined;
  const { error_code: code, description, parameters } = error;
  if (code === 429) return rateLimited('Telegram', (parameters.retry_after ?? 1) * SECOND);
  if (!(code >= 400 && code < 500)) return unavailable('Telegram', `error ${code}`);
  if (code === 409) {
    const reason = /webhook/i.test(description)
      ? 'This Telegram bot has a webhook, so another program gets its messages.'
      : 'Another program is polling this Telegram bot.';
    return { ...refused(reason, OWN_BOT), retryAfterMs: CONFLICT_WAIT_MS };
  }
  const fix = FIXES.find(([pattern]) => pattern.test(`${code} ${description}`))?.[1];
  return refused(`Telegram refused: ${description}.`, fix ?? 'Run hermes-keeper doctor.');
}

export function isUnchanged(error: unknown): boolean {
  return error instanceof GrammyError && /message is not modified/.test(error.description);
}

export function isUnknownTopic(error: unknown): boolean {
  return error instanceof GrammyError && error.error_code === 400 && /thread|topic|forum/i.test(error.description);
}

/** A group gets a new id when it becomes a supergroup. */
export function movedTo(error: unknown): number | undefined {
  return error instanceof GrammyError ? error.parameters.migrate_to_chat_id : undefined;
}
