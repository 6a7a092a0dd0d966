import { mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { EXIT_CODES, onInterrupt, print } from '../../adapters/terminal/output.js';
import type { Input } from '../../commands/command.js';
import { Refusal, UsageError } from '../../core/errors.js';
import { readDisk } from '../../core/system/disk.js';
import { formatBytes, MiB } from '../../core/units.js';
import { buildSampleRoot, SAMPLE } from '../demo/sample-root.js';
import { narrate, playScene } from '../demo/scene.js';
import { loadSettings } from '../settings.js';
import { openTerminalDesk } from '../terminal-desk.js';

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
      'Only the disk reading is simulated, so that the disk looks low. The watcher, the commands, the jobs and the',
      'space they free are real. Your own data root and settings are not read.',
    ],
  });
  narrate(`A scratch data root at ${settings.root}`, SAMPLE);
  buildSampleRoot(settings.root);

  const desk = await openTerminalDesk(settings, 'local');
  const code = await Promise.race([playScene(settings, desk), interrupted]).finally(desk.close);
  if (code === 0) narrate('Done. The scratch root is removed', 'Next, on your own data: hermes-keeper doctor');
  return code;
}

/** Every way to the user's own root and settings starts from a variable, here and in the jobs' processes. */
function moveHomeTo(scratch: string): void {
  for (const name of Object.keys(process.env)) if (/^(KEEPER|HERMES)_/i.test(name)) delete process.env[name];
  Object.assign(process.env, {
    HOME: scratch,
    HERMES_MANAGED_DIR: join(scratch, 'managed'),
    KEEPER_HOST: 'demo',
    KEEPER_AUTO_GC: 'off',
    // A warning would scan the real disk, and contradict the simulated one.
    KEEPER_DISK_WARNINGS: 'off',
  });
}
