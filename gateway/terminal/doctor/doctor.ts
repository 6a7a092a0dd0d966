import type { Adapter, Channel } from '../../../adapters/adapter.js';
import { SILENT } from '../../../adapters/adapter.js';
import { loadAdapter } from '../../../adapters/load.js';
import { EXIT_CODES, print, showProgress } from '../../../adapters/terminal/output.js';
import { type Input, PLATFORMS } from '../../../commands/command.js';
import { origin } from '../../../commands/reply.js';
import { hermesPlatform, platformsWithHome } from '../../../core/home/platforms.js';
import { listProfiles } from '../../../core/home/profiles.js';
import { openDatabase } from '../../../core/sqlite/driver.js';
import { count } from '../../../core/units.js';
import { postThroughHermes } from '../../alerts/hermes.js';
import { adapterOptions, hermesUsesSlack, sharesToken, slashCommandOf } from '../../platforms.js';
import {
  type BadSetting,
  type CheckedSettings,
  checkSettings,
  type PlatformSettings,
  postsAlerts,
  type Settings,
  variableOf,
} from '../../settings.js';
import { attempt, type Check, fail, ok, reportOf, warn } from './check.js';
import { checkRoot } from './root.js';

const READABLE = 'Run doctor as a user who can read the data root.';
const INSTALL_AGAIN = 'Run "npm uninstall -g hermes-keeper", and then the install command in the README.';
const TEST_POST = 'This is a test from hermes-keeper doctor. Disk alerts will arrive here.';
/** BullMQ's own minimum. */
const OLDEST_REDIS = 5;
/** By the error with which Redis turns a job down. */
const REDIS_FIXES: [RegExp, string][] = [
  [/MISCONF/, 'It cannot save to its disk. Free that disk, or turn saving off: hermes-keeper needs none.'],
  [/READONLY/, 'It is a read-only replica. Point KEEPER_REDIS_URL at the primary.'],
  [/CROSSSLOT|MOVED|CLUSTERDOWN/, 'It is part of a cluster. Use a single Redis server.'],
  [/OOM/, 'It is out of memory. Raise its maxmemory.'],
  [/NOPERM/, 'Let this Redis user run scripts, on keys that start with "keeper:".'],
];
const NO_PLATFORM = warn(
  'chat',
  'No platform is set up, so no alert is posted from this host. A worker, and the terminal, need none.',
  'For alerts in chat, run "hermes-keeper setup".',
);

export async function run({ values, flags }: Input): Promise<number> {
  const { settings, problems } = checkSettings(values);
  const broken = problems.length > 0;
  const findings = [...(await attempt('node', INSTALL_AGAIN, checkSqlite)), ...judgeSettings({ settings, problems })];
  if (settings) findings.push(...(await examine(settings, flags.includes('test-post'))));
  if (!broken && settings && !postsAlerts(settings)) findings.push(NO_PLATFORM);
  const report = { ...reportOf(findings), ...(broken && { outcome: 'usage' as const }) };
  print(report, flags.includes('json'));
  return EXIT_CODES[report.outcome ?? 'done'];
}

function checkSqlite(): Check[] {
  const db = openDatabase(':memory:');
  const version = db.prepare('SELECT sqlite_version()').pluck().get();
  db.close();
  return [ok('node', `${process.versions.node}, with SQLite ${version}.`)];
}

function judgeSettings({ settings, problems }: CheckedSettings): Check[] {
  const fixFor = ({ name }: BadSetting): string => {
    if (!settings) return 'Correct it: nothing else can be checked until the data root is known.';
    if (name === '--settings') return 'Make it a file that this user can read. The checks below go without it.';
    const platform = PLATFORMS.find((platform) => name.startsWith(variableOf(platform, '')));
    return `Correct it in the environment or the settings file. The checks below go without ${platform ?? 'it'}.`;
  };
  const findings = [
    ...problems.map((problem) => fail('settings', problem.message, fixFor(problem))),
    ...(settings?.warnings ?? []).map((typo) => warn('settings', typo, 'Rename or remove it.')),
  ];
  return findings.length > 0 ? findings : [ok('settings', 'All valid.')];
}

async function examine(settings: Settings, testPost: boolean): Promise<Check[]> {
  showProgress({ step: 'Checking' });
  const root = await attempt('data root', READABLE, () => checkRoot(settings));
  const services = await Promise.all([
    attempt('redis', 'Let this Redis user run INFO, or check the server.', () => checkRedis(settings.redisUrl)),
    ...settings.platforms.map((own) => attempt(own.platform, READABLE, () => checkPlatform(settings, own, testPost))),
    ...settings.hermesSend.map((platform) => checkHermesSend(settings, platform, testPost)),
  ]);
  return [...root, ...services.flat()];
}

async function checkHermesSend(settings: Settings, platform: string, testPost: boolean): Promise<Check[]> {
  const check = `${platform} through Hermes`;
  if (testPost) {
    const alert = { host: settings.host, profiles: [{ name: 'default', homes: {}, blocks: [] }] };
    const sent = await postThroughHermes({ ...settings, hermesSend: [platform] }, alert, () => ({
      blocks: [TEST_POST],
    }));
    const [problem] = sent.problems;
    return [problem ? fail(check, problem.reason, problem.fix ?? 'Try again.') : ok(check, 'The test post was sent.')];
  }
  if (listProfiles(settings.root).some((profile) => platformsWithHome(settings, profile).includes(platform)))
    return [ok(check, 'Hermes has a home channel there. Not tried: --test-post does that.')];
  return [
    warn(
      check,
      'No home channel was found there.',
      `Send /sethome to Hermes on ${platform}, or correct KEEPER_HERMES_SEND.`,
    ),
  ];
}

/** Never connects, polls or registers anything, so it is safe beside a running bot. */
async function checkPlatform(settings: Settings, own: PlatformSettings, testPost: boolean): Promise<Check[]> {
  const { platform } = own;
  const options = adapterOptions(settings, own, SILENT);
  const adapter = await loadAdapter(platform, options);
  const token = await adapter.check();
  const findings = [
    token.ok
      ? ok(`${platform} token`, `Accepted, as ${token.name}.`)
      : fail(`${platform} token`, token.reason, token.fix),
    ...(token.ok && token.inviteUrl ? [ok(`${platform} invite link`, token.inviteUrl)] : []),
    checkSharing(settings, own, options.receive),
    ...(platform === 'slack' && options.receive ? [checkSlashCommand(settings)] : []),
    checkAdmins(own, options.receive),
    ...(await checkHomes(settings, own, testPost && token.ok ? adapter : undefined)),
  ];
  await adapter.stop();
  return findings;
}

function checkSharing(settings: Settings, own: PlatformSettings, receives: boolean): Check {
  const check = `${own.platform} sharing`;
  const receive = variableOf(own.platform, 'RECEIVE');
  if (!sharesToken(settings, own))
    return ok(check, `The token is not one of Hermes's${receives ? '' : '. It is send-only'}.`);
  if (receives) {
    const detail = "Hermes uses the same token, and the two would take each other's commands.";
    return fail(check, detail, `Give hermes-keeper a bot of its own, or unset ${receive}.`);
  }
  const detail = 'Hermes uses the same token, so this bot posts alerts but takes no commands.';
  if (own.receive === false) return ok(check, detail);
  return warn(
    check,
    detail,
    `For commands, give hermes-keeper a bot of its own. If alerts are enough, set ${receive}=false.`,
  );
}

function checkSlashCommand(settings: Settings): Check {
  const name = slashCommandOf(settings);
  if (name !== '/hermes' || !hermesUsesSlack(settings))
    return ok('slack command', `${name}, if the app was made from "hermes-keeper slack-manifest".`);
  return fail(
    'slack command',
    'Hermes has a Slack app of its own, and the app installed last takes /hermes from the other.',
    'Set KEEPER_SLACK_COMMAND=/keeper, and update the app from "hermes-keeper slack-manifest".',
  );
}

function checkAdmins({ platform, admins, viewers }: PlatformSettings, receives: boolean): Check {
  const check = `${platform} admins`;
  if (admins.length > 0 || !receives)
    return ok(check, `${count(admins.length, 'admin')}, ${count(viewers.length, 'viewer')}.`);
  const fix = `Run "hermes-keeper setup --platform ${platform}", or put user ids in ${variableOf(platform, 'ADMINS')}.`;
  return fail(check, 'There are none, so nobody can answer an alert or free space.', fix);
}

/** With an adapter, each channel gets one test post. */
async function checkHomes(settings: Settings, own: PlatformSettings, adapter?: Adapter): Promise<Check[]> {
  const check = `${own.platform} home channel`;
  const channels = new Map<string, { channel: Channel; names: string[] }>();
  const findings: Check[] = [];
  for (const profile of listProfiles(settings.root)) {
    const homeOn = ({ home, platform }: PlatformSettings): Channel | undefined =>
      home ?? hermesPlatform(settings, profile, platform).home;
    const channel = homeOn(own);
    if (channel) {
      const id = [channel.id, channel.threadId].filter(Boolean).join(':');
      channels.set(id, { channel, names: [...(channels.get(id)?.names ?? []), profile.name] });
      continue;
    }
    const fix = `Set ${variableOf(own.platform, 'HOME_CHANNEL')}, or send /sethome to Hermes.`;
    const none = `Profile ${profile.name} has none`;
    if (settings.platforms.some(homeOn))
      findings.push(warn(check, `${none}, so its alerts are not posted there.`, fix));
    else if (settings.platforms.some(({ admins }) => admins.length > 0))
      findings.push(warn(check, `${none}, so its warnings go to each admin directly.`, fix));
    else findings.push(fail(check, `${none}, and there is no admin, so nobody is warned.`, fix));
  }

  for (const [id, { channel, names }] of channels) {
    const where = `${id}, for ${names.join(', ')}.`;
    const delivery = await adapter?.post(
      { channel },
      { blocks: [TEST_POST], footer: [origin(settings, names.join(', '))] },
    );
    if (!delivery) findings.push(ok(check, `${where} Not tried: --test-post does that, with a working token.`));
    else if (delivery.status === 'delivered') findings.push(ok(check, `${where} The test post arrived.`));
    else
      findings.push(
        fail(
          check,
          `${where} ${delivery.reason}`,
          'fix' in delivery ? delivery.fix : 'Look in the channel, and try again.',
        ),
      );
  }
  return findings;
}

async function checkRedis(url: string | undefined): Promise<Check[]> {
  if (!url) return [ok('redis', 'Not set, so jobs use the built-in queue. Only a fleet needs it.')];
  const redis = new (await import('../../redis.js')).RedisLink(url, SILENT);
  const { host } = new URL(url);
  try {
    if (!(await redis.connected())) {
      const fix =
        'Start Redis, or correct KEEPER_REDIS_URL. Meanwhile jobs run locally, and other hosts are out of reach.';
      return [fail('redis', `${host} cannot be used: ${redis.trouble}.`, fix)];
    }
    const info = await redis.client.info();
    const field = (name: string): string | undefined => new RegExp(`^${name}:(\\S+)`, 'm').exec(info)?.[1];
    const [version = '', policy = 'noeviction'] = [field('redis_version'), field('maxmemory_policy')];
    if (Number.parseInt(version, 10) < OLDEST_REDIS)
      return [fail('redis', `${host} runs Redis ${version}.`, `Use Redis ${OLDEST_REDIS} or newer.`)];
    const refusal = await redis.tryJob();
    if (refusal) {
      const [, fix] = REDIS_FIXES.find(([reason]) => reason.test(refusal)) ?? [];
      return [fail('redis', `${host} answers, but takes no job: ${refusal}`, fix ?? "Look in that server's log.")];
    }
    if (policy !== 'noeviction')
      return [
        warn(
          'redis',
          `${host} may drop queued jobs: it evicts by ${policy}.`,
          'Set its maxmemory-policy to noeviction.',
        ),
      ];
    return [ok('redis', `${host} runs Redis ${version}, took a trial job, and evicts nothing.`)];
  } finally {
    redis.close();
  }
}
