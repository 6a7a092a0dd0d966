import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { attempt } from '../errors.js';
import type { RootSettings } from '../work.js';
import { readConfig } from './config.js';
import { hermesEnv } from './dotenv.js';
import type { Profile } from './profiles.js';
import { dig, isMap } from './yaml.js';

export interface Channel {
  id: string;
  /** A Slack thread, Discord thread or Telegram topic. */
  threadId?: string;
}

/** How Hermes itself is set up on one chat platform. */
export interface HermesPlatform {
  home?: Channel;
  /** Bot and app tokens. Compare them; never print them. */
  tokens: string[];
}

/**
 * The environment beats `config.yaml`, which beats the legacy `gateway.json`. One that cannot be read must not hide the
 * others: an alert has to get out while a config is broken.
 */
export function hermesPlatform(settings: RootSettings, profile: Profile, platform: string): HermesPlatform {
  const { env } = hermesEnv(settings, profile);
  const config = attempt(() => readConfig(settings, profile));
  const legacy: unknown = attempt(() => JSON.parse(readFileSync(join(profile.home, 'gateway.json'), 'utf8')));
  const blocks = [config?.managed, config?.own]
    .flatMap((layer) => [['gateway'], ['platforms'], ['gateway', 'platforms']].map((at) => dig(layer, ...at, platform)))
    .concat(dig(legacy, 'platforms', platform));

  const text = (value: unknown): string | undefined => {
    if (typeof value === 'bigint' || Number.isSafeInteger(value)) return String(value);
    if (typeof value !== 'string') return undefined;
    return value.replace(/\$\{(?:env:)?(\w+)\}/g, (literal, name) => env[name] ?? literal).trim() || undefined;
  };
  const variable = (suffix: string): string | undefined => text(env[`${platform.toUpperCase()}_${suffix}`]);
  const home = [
    {
      id: variable('HOME_CHANNEL') ?? variable('HOME_ROOM') ?? variable('HOME_ADDRESS'),
      threadId: variable('HOME_CHANNEL_THREAD_ID'),
    },
    ...blocks.map((block) => {
      const thread = dig(block, 'home_channel', 'thread_id');
      // An unquoted Slack thread reads as a float, and loses its trailing zeros.
      const threadId = typeof thread === 'number' && platform === 'slack' ? thread.toFixed(6) : text(thread);
      return { id: text(dig(block, 'home_channel', 'chat_id')), threadId };
    }),
  ].find((candidate) => candidate.id);

  const enabled = blocks.map((block) => dig(block, 'enabled')).find((value) => value !== undefined) !== false;
  const tokens = [variable('BOT_TOKEN'), variable('APP_TOKEN'), ...blocks.map((block) => text(dig(block, 'token')))];
  return {
    home: home?.id ? { id: home.id, threadId: home.threadId } : undefined,
    tokens: enabled ? tokens.flatMap((list) => list?.split(',') ?? []).map((token) => token.trim()) : [],
  };
}

/** Every platform on which a profile has a home channel, by the name that `hermes send` takes. */
export function platformsWithHome(settings: RootSettings, profile: Profile): string[] {
  const own = attempt(() => readConfig(settings, profile).own);
  const names = [
    ...Object.keys(hermesEnv(settings, profile).env).flatMap(
      (key) => /^(\w+)_HOME_(CHANNEL|ROOM|ADDRESS)$/.exec(key)?.[1] ?? [],
    ),
    ...[dig(own, 'platforms'), dig(own, 'gateway', 'platforms')].flatMap((block) =>
      isMap(block) ? Object.keys(block) : [],
    ),
  ];
  return [...new Set(names.map((name) => name.toLowerCase()))].filter(
    (name) => hermesPlatform(settings, profile, name).home,
  );
}
