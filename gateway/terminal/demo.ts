/** Plays the real commands and jobs on a scratch data root. Only the disk reading is simulated. */
import { mkdtempSync, readFileSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { EXIT_CODES, onInterrupt, print, showProgress } from '../../adapters/terminal/output.js';
import type { Input } from '../../commands/command.js';
import { terminalRequest } from '../../commands/command.js';
import { type Reply, strong } from '../../commands/reply.js';
import { listInstalls } from '../../core/cleaners/installs/layout.js';
import { Refusal, UsageError } from '../../core/errors.js';
import { readStore } from '../../core/history/store/store.js';
import { configPath } from '../../core/home/config.js';
import { listProfiles } from '../../core/home/profiles.js';
import { readDisk } from '../../core/system/disk.js';
import { count, formatBytes, GiB, MiB } from '../../core/units.js';
import { Notifier, replyOf, screenAudience } from '../alerts/notifier.js';
import { Question } from '../alerts/question.js';
import { loadSettings } from '../settings.js';
import { buildSampleRoot, SAMPLE } from './demo-root.js';
import { openTerminal, type Terminal } from './terminal.js';

/** Just inside the low zone, so that a sample small enough to build in a second can get out of it. */
const LOW_DISK = { totalBytes: 20 * GiB, freeBytes: 2 * GiB - 10 * MiB, usedBytes: 18 * GiB + 10 * MiB };
const ROOM_BYTES = 56 * MiB;

export async function run({ values }: Input): Promise<number> {
  if (values.home || values.settings)
    throw new UsageError('The demo builds a data root of its own, so it takes no --home or --settings.');
  if (readDisk(tmpdir()).freeBytes < ROOM_BYTES) {
    throw new Refusal(
      `The demo needs ${formatBytes(ROOM_BYTES)} free in ${tmpdir()}. Set TMPDIR to another folder, such as /dev/shm.`,
    );
  }
  const interrupted = new Promise<number>((resolve) => onInterrupt(() => resolve(EXIT_CODES.partial)));
  const scratch = realpathSync(mkdtempSync(join(tmpdir(), 'hermes-keeper-demo-')));
  // At exit, because nothing can write there after that, however the demo ends.
  process.once('exit', () => rmSync(scratch, { recursive: true, force: true }));

  moveHomeTo(scratch);
  const settings = loadSettings({});
  print({
    blocks: [
      'Only the disk reading is simulated, so that the disk looks low. The question, the commands, the jobs and the',
      'space they free are real. Your own data root and settings are not read.',
    ],
  });
  narrate(`A scratch data root at ${settings.root}`, SAMPLE);
  buildSampleRoot(settings.root);

  const terminal = await openTerminal(settings, 'local');
  const code = await Promise.race([play(terminal), interrupted]).finally(terminal.close);
  if (code === 0) narrate('Done. The scratch root is removed', 'Next, on your own data: hermes-keeper setup');
  return code;
}

/** Every way to the user's own root and settings starts from a variable, here and in the jobs' processes. */
function moveHomeTo(scratch: string): void {
  for (const name of Object.keys(process.env)) if (/^(KEEPER|HERMES)_/i.test(name)) delete process.env[name];
  Object.assign(process.env, {
    HOME: scratch,
    HERMES_MANAGED_DIR: join(scratch, 'managed'),
    KEEPER_HOST: 'demo',
  });
}

function narrate(heading: string, text = ''): void {
  print({ blocks: ['', [strong(`== ${heading}`)], ...(text ? text.split('\n') : [])] });
}

/** Gives the exit code. */
async function play({ run: send, host }: Terminal): Promise<number> {
  if (!host) throw new Refusal('The scratch data root has gone.');
  const { root } = host.settings;
  narrate('The bot finds the disk low, and asks in the home channel');
  const channel = screenAudience('chat', (alert) => {
    print(replyOf(alert));
    return true;
  });
  await new Question(host, new Notifier(host.journal, channel)).check(listProfiles(root), {
    ...readDisk(root),
    ...LOW_DISK,
  });

  let receipt: Reply = { blocks: [] };
  const steps: [heading: string, argv: () => string[]][] = [
    ['You answer. A job prunes, and its receipt comes back', () => ['autoprune', 'on']],
    ['Later, you remember a phrase', () => ['sessions', 'search', 'prematurely', 'closed']],
    ['You read that conversation', () => receipt.offers?.[0]?.argv ?? []],
    ['You bring it back', () => receipt.offers?.at(-1)?.argv ?? []],
    ['You clear the environments of deleted checkouts', () => ['pm', 'gc']],
    ['You set a rule: cron runs stay for a week', () => ['rules', 'set', 'sessions', 'cron=7d']],
  ];
  const agree = async (plan: Reply): Promise<string> => {
    print({ blocks: [...plan.blocks, '> yes'] });
    return 'y';
  };
  for (const [heading, argv] of steps) {
    narrate(heading, `> ${argv().join(' ')}`);
    receipt = await send(
      terminalRequest(argv()),
      { progress: showProgress, notice: (reply) => print({ blocks: [...reply.blocks, ''] }) },
      agree,
    );
    print(receipt);
    if (receipt.outcome && receipt.outcome !== 'done') return EXIT_CODES[receipt.outcome];
  }
  narrate('What is left, read back from the disk', await whatIsLeft(root));
  return 0;
}

async function whatIsLeft(root: string): Promise<string> {
  const profile = { name: 'default', home: root };
  const kinds = await readStore(profile, ({ db }) =>
    db
      .prepare("SELECT count(*) || ' ' || rtrim(id, '-0123456789') FROM sessions GROUP BY rtrim(id, '-0123456789')")
      .pluck()
      .all(),
  );
  return [
    `Conversations: ${kinds?.join(', ')}.`,
    `${count(listInstalls(root).length, 'dependency environment')}.`,
    'config.yaml:',
    readFileSync(configPath(profile), 'utf8').trimEnd().replace(/^/gm, '  '),
  ].join('\n');
}
