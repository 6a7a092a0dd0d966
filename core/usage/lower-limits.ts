/** What a full disk could still give if a kind were cleared at less than its usual age or size. */
import type { Limits } from '../cleaner.js';
import type { Kind } from '../cleaners/leftovers.js';
import { type KindTotal, outlineKind } from '../cleaners/reclaim.js';
import type { Disk } from '../system/disk.js';
import { parseDuration, parseSize } from '../units.js';
import type { Work } from '../work.js';

/** The option of `reclaim` that lowers each kind's limit, and its values, least loss first. */
const LOWER_LIMITS: Record<string, [option: string, ...values: string[]]> = {
  logs: ['log-size', '1MB', '64KB'],
  dumps: ['older-than', '1h', '0'],
  media: ['older-than', '1h'],
  spill: ['older-than', '1h'],
  checkpoints: ['older-than', '1d', '1h'],
  'tool-files': ['older-than', '1d', '1h'],
};
/** A limit is low enough once it frees this share of what is in use. */
const ENOUGH = 1 / 100;

export interface LowerLimit extends KindTotal {
  /** The option that sets it, and its value. */
  args: string[];
}

/** `usual` is what the kind gives under `limits`. One stray old file must not hide a flood of new ones. */
export async function findLowerLimit(
  kind: Kind,
  usual: Pick<KindTotal, 'items' | 'estimatedBytes'>,
  { disk, limits = {} }: { disk: Disk; limits?: Limits },
  work: Work,
): Promise<LowerLimit | undefined> {
  const [option, ...values] = LOWER_LIMITS[kind.name] ?? [];
  // A limit that the user set is theirs to lower.
  const own = option === 'log-size' ? (limits.logBytes ?? limits.logTailBytes) : limits.olderThanMs;
  if (own !== undefined) return undefined;
  let found: LowerLimit | undefined;
  for (const value of values) {
    const { items, estimatedBytes } = found ?? usual;
    if (estimatedBytes >= ENOUGH * disk.usedBytes) break;
    const name = `--${option}`;
    const lower =
      option === 'log-size' ? { logBytes: parseSize(value, name) } : { olderThanMs: parseDuration(value, name) };
    const total = await outlineKind(kind, { ...limits, ...lower }, work);
    const helps = items === 0 ? total.items > 0 : total.estimatedBytes > 2 * estimatedBytes;
    if (helps) found = { ...total, args: [name, value] };
  }
  return found;
}
