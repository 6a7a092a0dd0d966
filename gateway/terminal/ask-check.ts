/**
 * `ask` runs at every login and nearly always says nothing. This rules the question out without the registry or the
 * settings, each of which takes about as long to load as Node itself. So each import waits its turn.
 */
import { statfsSync } from 'node:fs';
import { isatty } from 'node:tty';
import type { Disk } from '../../core/system/disk.js';

const USUAL_BLOCK_BYTES = 4096;

/** False is certain. True is for the question's usual check to confirm. */
export async function mayBeDue(): Promise<boolean> {
  if (!isatty(0) || !isatty(1)) return false;
  const [{ expandPath, findHome }, { listProfiles }, { readEnvFile, SETTINGS_FILE }, { isLowForHermes }] =
    await Promise.all([
      import('../../core/home/root.js'),
      import('../../core/home/profiles.js'),
      import('../../core/home/dotenv.js'),
      import('../../core/advisor/low-disk.js'),
    ]);
  const file = readEnvFile(expandPath(SETTINGS_FILE, process.env), process.env);
  for (const profile of listProfiles(findHome({ ...file, ...process.env }).root)) {
    if (!isLowForHermes(await spaceAt(profile.home))) continue;
    const { readSnooze } = await import('../../core/advisor/snooze.js');
    if (readSnooze(profile) <= Date.now() && !(await isAnswered(profile.home))) return true;
  }
  return false;
}

/** A config that cannot be read is not asked about either. */
async function isAnswered(home: string): Promise<boolean> {
  const { dig, readYaml } = await import('../../core/home/yaml.js');
  try {
    return dig(readYaml(`${home}/config.yaml`), 'sessions', 'auto_prune') !== undefined;
  } catch {
    return true;
  }
}

/** A larger block size may be only the preferred size of a write, as on virtiofs, and then it takes `statvfs`. */
async function spaceAt(path: string): Promise<Pick<Disk, 'freeBytes' | 'totalBytes'>> {
  const { bsize, bavail, blocks } = statfsSync(path);
  if (bsize > USUAL_BLOCK_BYTES) return (await import('../../core/system/disk.js')).readDisk(path);
  return { freeBytes: bavail * bsize, totalBytes: blocks * bsize };
}
