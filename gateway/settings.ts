import { hostname } from 'node:os';
import { join, resolve } from 'node:path';
import type { Input } from '../commands/command.js';
import { didYouMean } from '../commands/input/suggest.js';
import { UsageError } from '../core/errors.js';
import { readEnvFile, SETTINGS_FILE } from '../core/home/dotenv.js';
import { type Env, expandPath, findHome, type Home } from '../core/home/root.js';
import { DAY, parseDuration } from '../core/units.js';
import type { RootSettings } from '../core/work.js';
import { SETTING_NAMES } from './settings/catalogue.js';
import { type PlatformSettings, readPlatforms } from './settings/platforms.js';
import { Reader } from './settings/reader.js';

export { type PlatformSettings, variableOf } from './settings/platforms.js';

export interface Settings extends RootSettings {
  home: Home;
  /** False where the root is only Hermes's default place, which a fleet's gateway may lack. */
  homeIsExplicit: boolean;
  stateDir: string;
  stateDirIsExplicit: boolean;
  platforms: PlatformSettings[];
  slackCommand?: string;
  checkIntervalMs: number;
  diskWarnings: boolean;
  desktop: boolean;
  autoGc: boolean;
  redisUrl?: string;
  httpPort?: number;
  logLevel: string;
  /** Likely typos among the variables. */
  warnings: string[];
}

export const HOST_NAME = /^(?!all$)[a-z0-9][a-z0-9._-]{0,62}$/i;

/** The process's environment wins over the settings file. Nothing is ever read from the working directory. */
export function loadSettings({ home: homeFlag, settings: fileFlag }: Input['values']): Settings {
  const file = readSettingsFile(fileFlag);
  const env: Env = { ...file, ...process.env, ...(homeFlag && { HERMES_HOME: homeFlag }) };
  const read = new Reader(env);
  const home = findHome(env);
  const stateDir = read.path('KEEPER_STATE_DIR');
  return {
    ...readRootSettings(read, home),
    home,
    homeIsExplicit: read.text('HERMES_HOME') !== undefined,
    stateDir: stateDir ?? join(home.root, 'keeper'),
    stateDirIsExplicit: stateDir !== undefined,
    platforms: readPlatforms(read),
    slackCommand: read
      .matching('KEEPER_SLACK_COMMAND', /^\/?[\w-]{1,31}$/, 'a slash command such as /keeper')
      ?.toLowerCase()
      .replace(/^\/?/, '/'),
    checkIntervalMs: readInterval(read, 'KEEPER_CHECK_INTERVAL'),
    diskWarnings: read.flag('KEEPER_DISK_WARNINGS') ?? true,
    desktop: read.flag('KEEPER_DESKTOP') ?? false,
    autoGc: read.flag('KEEPER_AUTO_GC') ?? true,
    redisUrl: read.url('KEEPER_REDIS_URL', ['redis', 'rediss'], read.secret('KEEPER_REDIS_URL')),
    httpPort: readPort(read, 'KEEPER_HTTP_PORT'),
    logLevel: read.matching('KEEPER_LOG_LEVEL', /^(debug|info|warn)$/i, 'debug, info or warn')?.toLowerCase() ?? 'info',
    warnings: Object.keys(env)
      .filter((name) => /^KEEPER_/i.test(name) && !SETTING_NAMES.includes(name))
      .map((name) => `${name} is not a setting.${didYouMean(name.toUpperCase(), SETTING_NAMES)}`),
  };
}

function readSettingsFile(flag: string | undefined): Env | undefined {
  const path = expandPath(flag ?? SETTINGS_FILE, process.env);
  const env = readEnvFile(path, process.env);
  if (flag && !env) throw new UsageError(`--settings names ${path}, which does not exist.`);
  return env;
}

function readRootSettings(read: Reader, { root, spelled }: Home): RootSettings {
  const machine = hostname()
    .replace(/[^\w.-]/g, '-')
    .slice(0, 63);
  const host = read.matching('KEEPER_HOST', HOST_NAME, 'up to 63 letters, digits, dots and dashes, and not "all"');
  const hermesBin = read.text('KEEPER_HERMES_BIN') ?? 'hermes';
  return {
    host: (host ?? (HOST_NAME.test(machine) ? machine : 'localhost')).toLowerCase(),
    root,
    aliases: [...new Set([spelled, ...read.paths('KEEPER_ROOT_ALIASES')])].filter((alias) => alias !== root),
    managedDir: resolve(read.text('HERMES_MANAGED_DIR') ?? '/etc/hermes'),
    hermesBin: hermesBin.includes('/') ? expandPath(hermesBin, read.env) : hermesBin,
    releaseInPlace: read.flag('KEEPER_RELEASE_IN_PLACE') ?? true,
    sourceRetention: readSourceRetention(read, 'KEEPER_SOURCE_RETENTION'),
    repos: read.paths('KEEPER_REPOS'),
  };
}

function readSourceRetention(read: Reader, name: string): Record<string, number> {
  const entries = read.list(name).map((entry): [string, number] => {
    const [, source, age] = /^([\w.-]+)\s*=(.+)$/.exec(entry) ?? [];
    const ms = age ? parseDuration(age, name) : 0;
    if (!source || ms === 0)
      throw new UsageError(`${name} takes ages above zero, such as cron=7d,subagent=7d, not "${entry}".`);
    return [source.toLowerCase(), ms];
  });
  const retention = Object.fromEntries(entries);
  if (Object.keys(retention).length < entries.length) throw new UsageError(`${name} names a source twice.`);
  return retention;
}

function readInterval(read: Reader, name: string): number {
  // A bare number would mean days, as it does in every age; here it would surely be a mistake.
  const text = read.matching(name, /[a-z]$/i, 'a time with its unit, such as 60s') ?? '60s';
  const ms = /^\d+\s*ms$/i.test(text) ? Number.parseInt(text, 10) : parseDuration(text, name);
  if (ms < 10 || ms > DAY) throw new UsageError(`${name} must be between 10ms and 1d.`);
  return ms;
}

function readPort(read: Reader, name: string): number | undefined {
  const text = read.matching(name, /^[1-9]\d*$/, 'a port number');
  if (Number(text) > 65535) throw new UsageError(`${name} must be a port number.`);
  return text ? Number(text) : undefined;
}

/** What must never reach a log. */
export function secretsOf({ platforms, redisUrl }: Settings): string[] {
  const tokens = platforms.flatMap(({ botToken, appToken }) => [botToken, appToken]);
  return [...tokens, redisUrl && new URL(redisUrl).password].flatMap((secret) => secret || []);
}

/** What a child process is given. It starts git and Hermes, which have no business with our tokens. */
export function withoutSecrets({ platforms, redisUrl, ...rest }: Settings): RootSettings {
  return rest;
}
