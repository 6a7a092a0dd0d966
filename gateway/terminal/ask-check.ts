/**
 * `ask` runs at every login and nearly always says nothing. This rules the question out without the registry, the
 * settings or a YAML parser, each of which takes about as long to load as Node itself. So each import waits its turn.
 */
import { readFileSync, statfsSync } from 'node:fs';
import { isatty } from 'node:tty';
import type { Disk } from '../../core/system/disk.js';

/** `auto_prune` at the indent of the first key under a top-level `sessions`, as Hermes and `autoprune` write it. */
const ANSWERED = /^sessions:(?: +#.*| *)\n(?: *(?:#.*)?\n)*(?=( +)[^\s#])(?:\1.*\n|#.*\n|\n)*?\1auto_prune:\s/m;
const USUAL_BLOCK_BYTES = 4096;

/** False is certain. True is for the usual gate to confirm. */
export async function mayBeDue(): Promise<boolean> {
  if (!isatty(0) || !isatty(1)) return false;
  const [{ expandPath, findHome }, { listProfiles }, { readEnvFile, SETTINGS_FILE }] = await Promise.all([
    import('../../core/home/root.js'),
    import('../../core/home/profiles.js'),
    import('../../core/home/dotenv.js'),
  ]);
  const file = readEnvFile(expandPath(SETTINGS_FILE, process.env), process.env);
  for (const profile of listProfiles(findHome({ ...file, ...process.env }).root)) {
    if (isAnswered(profile.home)) continue;
    const { isLow } = await import('../../core/advisor/low-disk.js');
    if (!isLow(await spaceAt(profile.home))) continue;
    const { readSnooze } = await import('../../core/advisor/snooze.js');
    if (readSnooze(profile) <= Date.now()) return true;
  }
  return false;
}

/** Any other way of writing the key is left to the parser. */
export function isAnswered(home: string): boolean {
  try {
    return ANSWERED.test(readFileSync(`${home}/config.yaml`, 'utf8').replace(/^\ufeff|\r(?=\n)/g, ''));
  } catch {
    return false;
  }
}

/** A larger block size may be only the preferred size of a write, as on virtiofs, and then it takes `statvfs`. */
async function spaceAt(path: string): Promise<Pick<Disk, 'freeBytes' | 'totalBytes'>> {
  const { bsize, bavail, blocks } = statfsSync(path);
  if (bsize > USUAL_BLOCK_BYTES) return (await import('../../core/system/disk.js')).readDisk(path);
  return { freeBytes: bavail * bsize, totalBytes: blocks * bsize };
}
