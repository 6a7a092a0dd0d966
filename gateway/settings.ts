/** Every setting, as one schema. The checks, the list of names and the tables in docs/settings.md all follow from it. */
import { readFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { isAbsolute, join, resolve } from 'node:path';
// Every command loads this file, and zod's newer interface takes five times as long to load and 10 MB more.
import { z } from 'zod/v3';
import { type Input, PLATFORMS, type Platform } from '../commands/command.js';
import { didYouMean } from '../commands/input/words.js';
import { codeOf, messageOf, UsageError } from '../core/errors.js';
import { readEnvFile, SETTINGS_FILE } from '../core/home/dotenv.js';
import type { Channel } from '../core/home/platforms.js';
import { type Env, expandPath, findHome, type Home } from '../core/home/root.js';
import { DAY, MINUTE, parseDuration } from '../core/units.js';
import type { RootSettings } from '../core/work.js';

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

export interface Settings extends RootSettings {
  home: Home;
  /** False where the root is only Hermes's default place, which a fleet's gateway may lack. */
  homeIsExplicit: boolean;
  stateDir: string;
  stateDirIsExplicit: boolean;
  platforms: PlatformSettings[];
  /** The platforms that get alerts through `hermes send`. */
  hermesSend: string[];
  slackCommand?: string;
  /** `HTTPS_PROXY` and `NO_PROXY`, in whichever case they were set. The adapters read them. */
  proxy: Env;
  checkIntervalMs: number;
  diskWarnings: boolean;
  desktop: boolean;
  redisUrl?: string;
  httpPort?: number;
  logLevel: string;
  /** Likely typos among the variables. */
  warnings: string[];
}

export const HOST_NAME = /^(?!all$)[a-z0-9][a-z0-9._-]{0,62}$/i;

export const PROXY_VARIABLE = /^(https|no)_proxy$/i;

const USER_IDS: Record<Platform, { pattern: RegExp; example: string }> = {
  slack: { pattern: /^[UW][A-Z0-9]+$/, example: 'U0123ABCD' },
  discord: { pattern: /^\d+$/, example: '80351110224678912' },
  telegram: { pattern: /^\d+$/, example: '123456789' },
};

// The kinds of value. Each message follows the variable's name, and none shows a value that may be a secret.

type Kind<T> = z.ZodType<T, z.ZodTypeDef, string>;

const matching = (pattern: RegExp, expected: string): z.ZodString => z.string().regex(pattern, `must be ${expected}.`);

/** Makes a transform of a function that throws its complaint. */
function checked<From, To>(read: (value: From) => To): (value: From, context: z.RefinementCtx) => To {
  return (value, context) => {
    try {
      return read(value);
    } catch (error) {
      context.addIssue({ code: 'custom', message: messageOf(error).trim(), fatal: true });
      return z.NEVER;
    }
  };
}

const list = (separator = /,/): Kind<string[]> =>
  z.string().transform((text) => text.split(separator).flatMap((item) => item.trim() || []));

const url = (...schemes: string[]): Kind<string> =>
  z
    .string()
    .refine(
      (text) => URL.canParse(text) && schemes.includes(new URL(text).protocol.slice(0, -1)),
      `must be a URL that starts with ${schemes.map((scheme) => `${scheme}://`).join(' or ')}.`,
    );

const onOrOff = matching(/^(on|true|yes|1|off|false|no|0)$/i, 'on or off').transform((text) =>
  /^(on|true|yes|1)$/i.test(text),
);

const secret = z.string().regex(/^[\x21-\x7e]+$/, 'holds a space or a curly quote. Paste it again.');
const redisUrl = secret.pipe(url('redis', 'rediss'));

const port = matching(/^[1-9]\d*$/, 'a port number')
  .transform(Number)
  .refine((number) => number <= 65535, 'must be a port number.');

// A bare number would mean days, as it does in every age. Here it would surely be a mistake.
const interval = matching(/[a-z]$/i, 'a time with its unit, such as 60s')
  .transform(checked((text) => (/^\d+\s*ms$/i.test(text) ? Number.parseInt(text, 10) : parseDuration(text, ''))))
  .refine((ms) => ms >= 10 && ms <= DAY, 'must be between 10ms and 1d.');

const channel = matching(/^[^\s:]+(:[\d.]+)?$/, 'a channel id, or channel:thread').transform((text): Channel => {
  const [id = '', threadId] = text.split(':');
  return { id, threadId };
});

function userIds(platform: Platform): Kind<string[]> {
  const { pattern, example } = USER_IDS[platform];
  const message = `takes user ids such as ${example}, not names or wildcards. The bot tells a stranger their id.`;
  return list(/[\s,;]+/).pipe(z.string().toUpperCase().regex(pattern, message).array());
}

function pathIn(env: Env): Kind<string> {
  return z
    .string()
    .refine(
      (path) => isAbsolute(path) || /^[~$]/.test(path),
      (path) => ({ message: `takes absolute paths, not "${path}".` }),
    )
    .transform((path) => expandPath(path, env));
}

/** Its errors read on from the name of the variable or option. */
export function readSecret(file: string): string {
  let text: string;
  try {
    text = readFileSync(file, 'utf8').trim();
  } catch (error) {
    throw new Error(`names ${file}, which cannot be read (${codeOf(error)}).`);
  }
  if (!text) throw new Error(`names ${file}, which is empty.`);
  return text;
}

/** What the docs say of a setting: its meaning, and then its default if it has one. */
function setting<T>(kind: Kind<T>, meaning: string, byDefault = ''): z.ZodOptional<Kind<T>> {
  return kind.optional().describe(`${meaning}\n${byDefault}`);
}

/** The variables, in the docs' sections. It takes the environment because paths may hold `~` and `$VAR`. */
export function schemaIn(env: Env) {
  const path = pathIn(env);
  const paths = list().pipe(path.array());
  const inFile = (kind: Kind<string>): z.ZodOptional<Kind<string>> =>
    setting(path.transform(checked(readSecret)).pipe(kind), 'A file that holds it');

  const root = z.object({
    HERMES_HOME: setting(z.string(), "Hermes's home. It may name a profile's folder", '`~/.hermes`'),
    HERMES_MANAGED_DIR: setting(z.string(), "Hermes's managed config, which is never changed", '`/etc/hermes`'),
    KEEPER_ROOT_ALIASES: setting(paths, 'Other paths of the same root, such as `/opt/data` for a Hermes in Docker'),
    KEEPER_REPOS: setting(paths, "Repositories to look in for worktrees, beside those in Hermes's registry"),
    KEEPER_STATE_DIR: setting(path, 'Where the journal is kept. The reserve file does not move', '`<root>/keeper`'),
    KEEPER_TRASH_DIR: setting(path, 'Where trashed conversations are kept, such as another disk', 'in `<root>/keeper`'),
    KEEPER_HERMES_BIN: setting(z.string(), "Hermes's own command", '`hermes`'),
  });

  const chat = (platform: Platform) =>
    z.object({
      BOT_TOKEN: setting(secret, "The bot's token"),
      BOT_TOKEN_FILE: inFile(secret),
      ADMINS: setting(userIds(platform), 'User ids that may change things', 'nobody'),
      VIEWERS: setting(userIds(platform), 'User ids that may only look', 'nobody'),
      HOME_CHANNEL: setting(channel, 'Where alerts go: `channel`, or `channel:thread`', "each profile's, in Hermes"),
      RECEIVE: setting(onOrOff, 'Off means send-only', 'on, unless Hermes has the same token'),
      API_URL: setting(url('https', 'http'), 'A self-hosted API server', "the platform's"),
    });

  const slack = z.object({
    KEEPER_SLACK_APP_TOKEN: setting(secret, "Slack's app-level token, needed to receive commands"),
    KEEPER_SLACK_APP_TOKEN_FILE: inFile(secret),
    KEEPER_SLACK_COMMAND: setting(
      matching(/^\/?[\w-]{1,31}$/, 'a slash command such as /keeper').transform((name) =>
        name.toLowerCase().replace(/^\/?/, '/'),
      ),
      'The slash command in the manifest and in alerts',
      '`/hermes`, or `/keeper` if Hermes has a Slack app',
    ),
  });

  const service = z.object({
    KEEPER_CHECK_INTERVAL: setting(interval, 'How often the disk is read, from `10ms` to `1d`', '`60s`'),
    KEEPER_DISK_WARNINGS: setting(onOrOff, 'Warn of a low or filling disk. The auto-prune question is separate', 'on'),
    KEEPER_HERMES_SEND: setting<string[]>(
      list(/[\s,;]+/).pipe(
        z
          .string()
          .toLowerCase()
          .regex(/^[a-z]\w*$/, 'takes platforms, such as signal,matrix.')
          .array(),
      ),
      'Platforms that get alerts through `hermes send`, such as `signal,matrix`',
      'off',
    ),
    KEEPER_DESKTOP: setting(onOrOff, 'Show the question and warnings as system notifications too', 'off'),
    KEEPER_AUTO_GC: setting(onOrOff, 'Run `pm gc` at start and every 6 hours', 'on'),
    KEEPER_RELEASE_IN_PLACE: setting(onOrOff, "Give a database's unused space back without rewriting the file", 'on'),
    KEEPER_REDIS_URL: setting(redisUrl, '`redis://` or `rediss://`, for the BullMQ queue and a fleet', 'no Redis'),
    KEEPER_REDIS_URL_FILE: inFile(redisUrl),
    KEEPER_DEFAULT_REDIS_URL: setting(redisUrl, 'Used if neither of those two is set. The Compose file sets it'),
    KEEPER_HOST: setting(
      matching(HOST_NAME, 'up to 63 letters, digits, dots and dashes, and not "all"').toLowerCase(),
      "This host's name in a fleet",
      "the machine's name",
    ),
    KEEPER_HTTP_PORT: setting(port, 'Serve `/healthz` and `/metrics` on this loopback port'),
    KEEPER_LOG_LEVEL: setting(
      matching(/^(debug|info|warn)$/i, 'debug, info or warn').toLowerCase(),
      '`debug`, `info` or `warn`. The log is JSON lines on standard error',
      '`info`',
    ),
  });

  return { root, chat, slack, service };
}

export function variableOf(platform: Platform, suffix: string): string {
  return `KEEPER_${platform.toUpperCase()}_${suffix}`;
}

export function settingNames({ root, chat, slack, service } = schemaIn({})): string[] {
  return [
    ...[root, slack, service].flatMap(({ shape }) => Object.keys(shape)),
    ...PLATFORMS.flatMap((platform) => Object.keys(chat(platform).shape).map((name) => variableOf(platform, name))),
  ];
}

export interface BadSetting {
  /** The variable at fault, or `--settings` for the file. */
  name: string;
  message: string;
}

/** The settings that remain without the bad ones. There are none if the data root cannot even be named. */
export interface CheckedSettings {
  settings?: Settings;
  problems: BadSetting[];
}

/** Reads one section, in which a blank or bad variable is unset. The bad ones are added to `problems`. */
function readSection<S extends z.AnyZodObject>(schema: S, env: Env, problems: BadSetting[], prefix = ''): z.output<S> {
  const given: Env = Object.fromEntries(
    Object.keys(schema.shape).map((key) => [key, env[prefix + key]?.trim() || undefined]),
  );
  const reject = (key: string, message: string): void => {
    if (given[key]) problems.push({ name: prefix + key, message });
    given[key] = undefined;
  };
  for (const key of Object.keys(given)) {
    if (!given[key] || !given[`${key}_FILE`]) continue;
    reject(key, `Set ${prefix}${key} or ${prefix}${key}_FILE, not both.`);
    given[`${key}_FILE`] = undefined;
  }
  const result = schema.safeParse(given);
  if (result.success) return result.data;
  for (const { path, message } of result.error.issues) reject(`${path[0]}`, `${prefix}${path[0]} ${message}`);
  return schema.parse(given);
}

/** Checks every variable, and does not stop at the first bad one. */
export function checkVariables(env: Env): CheckedSettings {
  const problems: BadSetting[] = [];
  const anyBad = (prefix: string): boolean => problems.some(({ name }) => name.startsWith(prefix));
  const schema = schemaIn(env);
  const root = readSection(schema.root, env, problems);
  const slack = readSection(schema.slack, env, problems);

  // A platform is on when it has a bot token of ours. Hermes's own variables never switch one on.
  const platforms = PLATFORMS.flatMap((platform): PlatformSettings[] => {
    const prefix = variableOf(platform, '');
    const appToken =
      platform === 'slack' ? (slack.KEEPER_SLACK_APP_TOKEN ?? slack.KEEPER_SLACK_APP_TOKEN_FILE) : undefined;
    const name = `${prefix}BOT_TOKEN`;
    if (!env[name]?.trim() && !env[`${name}_FILE`]?.trim()) {
      if (appToken) problems.push({ name, message: `${prefix}APP_TOKEN is set, but ${name} is not.` });
      return [];
    }
    const own = readSection(schema.chat(platform), env, problems, prefix);
    const botToken = own.BOT_TOKEN ?? own.BOT_TOKEN_FILE;
    // It goes as a whole: without its API URL or its channel, its token would be used somewhere unintended.
    if (!botToken || anyBad(prefix)) return [];
    const { API_URL: apiUrl, ADMINS: admins = [], VIEWERS: viewers = [], HOME_CHANNEL: home, RECEIVE: receive } = own;
    return [{ platform, botToken, appToken, apiUrl, admins, viewers, home, receive }];
  });
  const service = readSection(schema.service, env, problems);

  let home: Home;
  try {
    home = findHome(env);
  } catch (error) {
    return { problems: [...problems, { name: 'HERMES_HOME', message: messageOf(error) }] };
  }
  const hermesBin = root.KEEPER_HERMES_BIN ?? 'hermes';
  const defaultRedisUrl = anyBad('KEEPER_REDIS_') ? undefined : service.KEEPER_DEFAULT_REDIS_URL;
  const settings: Settings = {
    host: service.KEEPER_HOST ?? machineName(),
    root: home.root,
    home,
    homeIsExplicit: root.HERMES_HOME !== undefined,
    aliases: [...new Set([home.spelled, ...(root.KEEPER_ROOT_ALIASES ?? [])])].filter((alias) => alias !== home.root),
    managedDir: resolve(root.HERMES_MANAGED_DIR ?? '/etc/hermes'),
    hermesBin: hermesBin.includes('/') ? expandPath(hermesBin, env) : hermesBin,
    repos: root.KEEPER_REPOS ?? [],
    stateDir: root.KEEPER_STATE_DIR ?? join(home.root, 'keeper'),
    stateDirIsExplicit: root.KEEPER_STATE_DIR !== undefined,
    trashDir: root.KEEPER_TRASH_DIR,
    platforms,
    hermesSend: [...new Set(service.KEEPER_HERMES_SEND)].filter((name) => !/^(off|no|none|false)$/.test(name)),
    slackCommand: slack.KEEPER_SLACK_COMMAND,
    proxy: Object.fromEntries(Object.entries(env).filter(([name]) => PROXY_VARIABLE.test(name))),
    checkIntervalMs: service.KEEPER_CHECK_INTERVAL ?? MINUTE,
    diskWarnings: service.KEEPER_DISK_WARNINGS ?? true,
    desktop: service.KEEPER_DESKTOP ?? false,
    autoGc: service.KEEPER_AUTO_GC ?? true,
    releaseInPlace: service.KEEPER_RELEASE_IN_PLACE ?? true,
    redisUrl: service.KEEPER_REDIS_URL ?? service.KEEPER_REDIS_URL_FILE ?? defaultRedisUrl,
    httpPort: service.KEEPER_HTTP_PORT,
    logLevel: service.KEEPER_LOG_LEVEL ?? 'info',
    warnings: typosIn(env, settingNames(schema)),
  };
  return { settings, problems };
}

function machineName(): string {
  const name = hostname()
    .replace(/[^\w.-]/g, '-')
    .slice(0, 63);
  return HOST_NAME.test(name) ? name.toLowerCase() : 'localhost';
}

function typosIn(env: Env, names: string[]): string[] {
  return Object.keys(env)
    .filter((name) => /^KEEPER_/i.test(name) && !names.includes(name))
    .map((name) => `${name} is not a setting.${didYouMean(name.toUpperCase(), names)}`);
}

/** The process's environment wins over the settings file. Nothing is ever read from the working directory. */
export function checkSettings({ home, settings: named }: Input['values']): CheckedSettings {
  const fileProblems: BadSetting[] = [];
  let file: Env | undefined;
  try {
    const path = expandPath(named ?? SETTINGS_FILE, process.env);
    file = readEnvFile(path, process.env);
    if (named && !file) throw new Error(`--settings names ${path}, which does not exist.`);
  } catch (error) {
    fileProblems.push({ name: '--settings', message: messageOf(error) });
  }
  const { settings, problems } = checkVariables({ ...file, ...process.env, ...(home && { HERMES_HOME: home }) });
  return { settings, problems: [...fileProblems, ...problems] };
}

/** Throws an error that names every bad setting. */
export function required({ settings, problems }: CheckedSettings): Settings {
  if (!settings || problems.length > 0) throw new UsageError(problems.map(({ message }) => message).join('\n'));
  return settings;
}

export function loadSettings(values: Input['values']): Settings {
  return required(checkSettings(values));
}

export const postsAlerts = ({ platforms, hermesSend }: Settings): boolean => platforms.length + hermesSend.length > 0;

/** What must never reach a log. */
export function secretsOf({ platforms, redisUrl, proxy }: Settings): string[] {
  const tokens = platforms.flatMap(({ botToken, appToken }) => [botToken, appToken]);
  const passwords = [redisUrl, ...Object.values(proxy)].map((url = '') => URL.canParse(url) && new URL(url).password);
  return [...tokens, ...passwords].flatMap((secret) => secret || []);
}

/** What a child process is given. It starts git and Hermes, which have no business with our tokens. */
export function withoutSecrets({ platforms, redisUrl, proxy, ...rest }: Settings): RootSettings {
  return rest;
}
