import { EXIT_CODES, print, showProgress } from '../../../adapters/terminal/output.js';
import type { Input } from '../../../commands/command.js';
import type { Settings } from '../../settings.js';
import { attempt, type Finding, reportOf, warn } from './finding.js';
import { checkPlatform } from './platform.js';
import { checkRedis } from './redis.js';
import { checkRoot } from './root.js';
import { checkSettings } from './settings.js';

const READABLE = 'Run doctor as a user who can read the data root.';
const NO_PLATFORM = warn(
  'chat',
  'No platform is set up, so no alert is posted from this host. A worker, and the terminal, need none.',
  'Set a bot token, such as KEEPER_TELEGRAM_BOT_TOKEN: docs/platforms.md has the steps.',
);

export async function run({ values, flags }: Input): Promise<number> {
  const { settings, broken, findings } = checkSettings(values);
  if (settings) findings.push(...(await examine(settings, flags.includes('test-post'))));
  if (!broken && settings?.platforms.length === 0) findings.push(NO_PLATFORM);
  const report = { ...reportOf(findings), ...(broken && { outcome: 'usage' as const }) };
  print(report, flags.includes('json'));
  return EXIT_CODES[report.outcome ?? 'done'];
}

async function examine(settings: Settings, testPost: boolean): Promise<Finding[]> {
  showProgress({ step: 'Checking' });
  const root = await attempt('data root', READABLE, () => checkRoot(settings));
  const services = await Promise.all([
    attempt('redis', 'Let this Redis user run INFO, or check the server.', () => checkRedis(settings.redisUrl)),
    ...settings.platforms.map((own) => attempt(own.platform, READABLE, () => checkPlatform(settings, own, testPost))),
  ]);
  return [...root, ...services.flat()];
}
