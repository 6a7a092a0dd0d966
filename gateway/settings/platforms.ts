import { PLATFORMS, type Platform } from '../../commands/command.js';
import { UsageError } from '../../core/errors.js';
import type { Channel } from '../../core/home/platforms.js';
import type { Reader } from './reader.js';

export interface PlatformSettings {
  platform: Platform;
  botToken: string;
  appToken?: string;
  apiUrl?: string;
  admins: string[];
  viewers: string[];
  home?: Channel;
  /** Unset means: receive, unless Hermes uses the same token. */
  receive?: boolean;
}

const USER_IDS: Record<Platform, [RegExp, string]> = {
  slack: [/^[UW][A-Z0-9]+$/, 'U0123ABCD'],
  discord: [/^\d+$/, '80351110224678912'],
  telegram: [/^\d+$/, '123456789'],
};

export function variableOf(platform: Platform, suffix: string): string {
  return `KEEPER_${platform.toUpperCase()}_${suffix}`;
}

/** A platform is on when it has a bot token of ours. Hermes's own variables never switch one on. */
export function readPlatforms(read: Reader): PlatformSettings[] {
  return PLATFORMS.flatMap((platform) => {
    const name = (suffix: string): string => variableOf(platform, suffix);
    const botToken = read.secret(name('BOT_TOKEN'));
    const appToken = platform === 'slack' ? read.secret(name('APP_TOKEN')) : undefined;
    if (appToken && !botToken) throw new UsageError(`${name('APP_TOKEN')} is set, but ${name('BOT_TOKEN')} is not.`);
    if (!botToken) return [];
    const home = read.matching(name('HOME_CHANNEL'), /^[^\s:]+(:[\d.]+)?$/, 'a channel id, or channel:thread');
    const [id, threadId] = home?.split(':') ?? [];
    return {
      platform,
      botToken,
      appToken,
      apiUrl: read.url(name('API_URL'), ['https', 'http']),
      admins: userIds(read, platform, name('ADMINS')),
      viewers: userIds(read, platform, name('VIEWERS')),
      home: id ? { id, threadId } : undefined,
      receive: read.flag(name('RECEIVE')),
    };
  });
}

function userIds(read: Reader, platform: Platform, name: string): string[] {
  const [pattern, example] = USER_IDS[platform];
  const ids = read.list(name, /[\s,;]+/).map((id) => id.toUpperCase());
  if (ids.every((id) => pattern.test(id))) return ids;
  throw new UsageError(
    `${name} takes user ids such as ${example}, not names or wildcards. The bot tells a stranger their id.`,
  );
}
