import { WebAPIHTTPError, WebAPIPlatformError, WebAPIRateLimitedError } from '@slack/web-api';
import { SECOND } from '../../core/units.js';
import { ApiError, type ApiProblem, rateLimited, refused, unavailable } from '../chat/platform.js';

const APP_TOKEN_FIX = 'Set KEEPER_SLACK_APP_TOKEN to an app-level token (xapp-…) with the connections:write scope.';

/** Slack's own faults, after which the message may or may not have been posted. */
const TRANSIENT = /^(internal_error|fatal_error|service_unavailable|request_timeout|rate_?limited)$/;

const FIXES: [RegExp, string][] = [
  [/auth|token|account_inactive/, "Set KEEPER_SLACK_BOT_TOKEN to the app's Bot User OAuth Token (xoxb-…)."],
  [/not_in_channel/, 'Invite the bot: type /invite @hermes-keeper in that channel.'],
  [
    /channel_not_found/,
    'Invite the bot to the channel, or correct KEEPER_SLACK_HOME_CHANNEL (an id such as C0123ABCD).',
  ],
  [/is_archived/, 'Unarchive the channel, or set KEEPER_SLACK_HOME_CHANNEL to another.'],
  [/missing_scope|messages_tab/, 'Update the app from hermes-keeper slack-manifest, and reinstall it.'],
  [/restricted_action/, 'Ask a workspace admin to let the bot post in that channel.'],
];

export function explain(error: unknown): ApiProblem | undefined {
  if (error instanceof WebAPIRateLimitedError) return rateLimited('Slack', error.retryAfter * SECOND);
  if (error instanceof WebAPIHTTPError) return unavailable('Slack', `HTTP ${error.statusCode}`);
  if (!(error instanceof WebAPIPlatformError)) return undefined;
  const code = String(error.data.error);
  // The SDK reports a body that is not JSON, such as a proxy's error page, as if it were Slack's error code.
  if (!/^\w{1,80}$/.test(code)) return unavailable('Slack', 'an unreadable answer');
  if (TRANSIENT.test(code)) return unavailable('Slack', code);
  const fix = FIXES.find(([pattern]) => pattern.test(code))?.[1];
  return refused(`Slack refused: ${code}.`, fix ?? 'Run hermes-keeper doctor.');
}

export function requireAppToken(token: string | undefined): string {
  if (!token) throw new ApiError(refused('Slack commands need an app-level token.', APP_TOKEN_FIX));
  return token;
}

/** Slack uses the same codes for both tokens, so only the caller knows which one to blame. */
export function blameAppToken(error: unknown): never {
  const problem = explain(error);
  throw problem?.status === 'refused' ? new ApiError({ ...problem, fix: APP_TOKEN_FIX }) : error;
}
