import { DiscordAPIError, HTTPError, RateLimitError } from 'discord.js';
import { type ApiProblem, rateLimited, refused, unavailable } from '../chat/platform.js';

const BAD_TOKEN = refused(
  'Discord refused the token.',
  "Set KEEPER_DISCORD_BOT_TOKEN to the token from the application's Bot page.",
);

const FIXES: [(number | string)[], string][] = [
  [[10003, 50035], 'Set KEEPER_DISCORD_HOME_CHANNEL to the id of a text channel.'],
  [[50001, 50013], 'Invite the bot (hermes-keeper doctor prints the link), and let it view, send and attach there.'],
  [[50007, 50278], 'Share a server with the bot, and allow direct messages from its members.'],
  [[50083, 160005], 'Reopen the thread, or set KEEPER_DISCORD_HOME_CHANNEL to another channel.'],
];

const AUTHENTICATION_FAILED = 4004;

export function explain(error: unknown): ApiProblem | undefined {
  if (error instanceof RateLimitError) return rateLimited('Discord', Math.max(error.retryAfter, error.timeToReset));
  if (error instanceof HTTPError) return unavailable('Discord', `HTTP ${error.status}`);
  if (!(error instanceof DiscordAPIError)) return undefined;
  if (error.status === 401 && !error.code) return BAD_TOKEN;
  // The lines after the first quote the fields that were sent.
  const [summary] = error.message.split('\n');
  const fix = FIXES.find(([codes]) => codes.includes(error.code))?.[1];
  return refused(`Discord refused: ${summary} (${error.code ?? error.status}).`, fix ?? 'Run hermes-keeper doctor.');
}

export function explainClose(code: number): ApiProblem {
  return code === AUTHENTICATION_FAILED ? BAD_TOKEN : unavailable('Discord', `connection closed, code ${code}`);
}
