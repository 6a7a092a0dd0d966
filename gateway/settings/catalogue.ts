import { PLATFORMS } from '../../commands/command.js';

const PER_PLATFORM = ['BOT_TOKEN', 'BOT_TOKEN_FILE', 'ADMINS', 'VIEWERS', 'HOME_CHANNEL', 'API_URL', 'RECEIVE'];

/** Every variable of our own. Any other `KEEPER_` name is reported as a likely typo. */
export const SETTING_NAMES = [
  ...PLATFORMS.flatMap((platform) => PER_PLATFORM.map((suffix) => `${platform.toUpperCase()}_${suffix}`)),
  'SLACK_APP_TOKEN',
  'SLACK_APP_TOKEN_FILE',
  'SLACK_COMMAND',
  'ROOT_ALIASES',
  'STATE_DIR',
  'REPOS',
  'HERMES_BIN',
  'CHECK_INTERVAL',
  'DISK_WARNINGS',
  'DESKTOP',
  'AUTO_GC',
  'RELEASE_IN_PLACE',
  'SOURCE_RETENTION',
  'REDIS_URL',
  'REDIS_URL_FILE',
  'HOST',
  'HTTP_PORT',
  'LOG_LEVEL',
].map((name) => `KEEPER_${name}`);
