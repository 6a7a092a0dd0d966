/** Hermes copies a damaged `state.db` aside at every start. Of one store, recovery needs the first and the newest. */
import { lstatSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import type { Cleaner, Limits } from '../cleaner.js';
import { DAY } from '../units.js';
import type { Work } from '../work.js';
import { type LeafPlan, leafCleaner } from './leaves.js';
import { filesIn, oldestFirst, peek, STAMP } from './listing.js';
import { type Judged, keep, surplus } from './sweep.js';

const COPY = new RegExp(String.raw`^state\.db\.malformed-backup-${STAMP}(-wal|-shm|-journal)?$`);
const SIDECAR = /-(wal|shm|journal)$/;
const SAME_DAMAGE_WITHIN_MS = 14 * DAY;

const thinning = leafCleaner({
  name: 'damaged',
  summary: 'surplus damaged-database copies',
  tier: 2,
  folder: '',
  judge,
});

export const damagedCleaner: Cleaner<LeafPlan> = {
  ...thinning,
  async plan(work, limits) {
    const plan = await thinning.plan(work, limits);
    const homes = new Set(
      plan.candidates.filter(({ name }) => COPY.test(basename(name))).map(({ name }) => dirname(name)),
    );
    const warnings = [...homes].map(
      (home) =>
        `Hermes found ${join(home, 'state.db')} damaged, and copied it aside. Unless it has been repaired since, ` +
        "more copies will come: follow Hermes's session-storage recovery guide.",
    );
    return { ...plan, warnings };
  },
};

/** Oldest first, without their sidecars. */
export function damagedCopies(home: string): string[] {
  return oldestFirst(filesIn(home, COPY).filter((file) => !SIDECAR.test(file)));
}

function judge(home: string, work: Work, limits: Limits): Judged[] {
  const copies = damagedCopies(home);
  const [first = '', newest = ''] = [copies[0], copies.at(-1)];
  const whole = copies.filter(isWholeStore);
  const ends = whole.filter((copy, index) => mayBeAnotherStore(copy, whole[index + 1] ?? copy));
  return filesIn(home, COPY).map((name) => {
    // A `-wal` can hold messages that its database does not, so each sidecar shares the fate of its copy.
    const copy = name.replace(SIDECAR, '');
    if (oldestFirst([first, copy, newest])[1] !== copy || copy === first || copy === newest) {
      return { name, ...keep('the first or the newest copy') };
    }
    if ([whole[0], whole.at(-1)].includes(copy)) return { name, ...keep('it stands in for a copy that was cut short') };
    if (ends.includes(copy)) return { name, ...keep('it may hold chats that the later copies lack') };
    return { name, ...surplus(name, 'neither the first copy nor the newest', work, limits) };
  });
}

/** After damage, people start a new store or salvage part of the old. A smaller or much later copy may be of that one. */
function mayBeAnotherStore(copy: string, next: string): boolean {
  const [earlier, later] = [lstatSync(copy), lstatSync(next)];
  return later.size < earlier.size || later.mtimeMs - earlier.mtimeMs > SAME_DAMAGE_WITHIN_MS;
}

/** A copy made as the disk filled is shorter than its own header says. Damage can leave no header to go by. */
export function isWholeStore(copy: string): boolean {
  const header = peek(copy, 0, 32);
  if (header.length < 32 || header.toString('latin1', 0, 6) !== 'SQLite') return header.length > 0;
  const pageBytes = header.readUInt16BE(16) === 1 ? 65536 : header.readUInt16BE(16);
  return lstatSync(copy).size >= pageBytes * header.readUInt32BE(28);
}
