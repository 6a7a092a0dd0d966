/** The words of the low-disk question, the same on every surface. */
import { lowZoneBytes } from '../../core/advisor/low-disk.js';
import { messageOf } from '../../core/errors.js';
import type { Estimate } from '../../core/history/prune/estimate.js';
import { readPolicy } from '../../core/home/policy.js';
import type { Profile } from '../../core/home/profiles.js';
import type { Disk } from '../../core/system/disk.js';
import { count, formatBytes } from '../../core/units.js';
import type { RootSettings } from '../../core/work.js';
import type { HostService } from '../command.js';
import { estimateProbe } from '../probes.js';
import { command, type Line, line, type Reply, strong } from '../reply.js';

/** What auto-prune would do for one profile. */
export interface ProfileEstimate {
  profile: Profile;
  retention?: string;
  /** Or, if there is none, why. */
  estimate: Estimate | string;
}

export async function estimateFor(
  settings: RootSettings,
  profile: Profile,
  service: HostService,
): Promise<ProfileEstimate> {
  let retention: string | undefined;
  try {
    const { retentionDays } = readPolicy(settings, profile);
    if (retentionDays !== undefined) retention = count(retentionDays, 'day');
    return { profile, retention, estimate: await service.probe(estimateProbe, profile) };
  } catch (error) {
    return { profile, retention, estimate: messageOf(error) };
  }
}

/** For profiles on one filesystem. Their own lines follow its blocks. */
export function questionReply(estimates: ProfileEstimate[], disk: Disk): Reply {
  const lead = fallsShort(estimates, disk)
    ? line`${strong('Pruning will not fix this disk:')} see ${command('disk')}.`
    : line`${strong('The disk is low:')} ${formatBytes(disk.freeBytes)} free.`;
  return {
    blocks: [lead, 'Turn on auto-prune? It removes old conversations, archived ones too, now and daily.'],
    footer: [line`Answer ${command('autoprune on')}, ${command('autoprune off')} or ${command('autoprune later')}.`],
  };
}

export function questionLines({ profile, estimate, retention }: ProfileEstimate, named: boolean): Line[] {
  const say = (text: string): Line[] => [named ? line`${strong(`${profile.name}:`)} ${text}` : text];
  if (typeof estimate === 'string') return say(`There is no estimate: ${estimate}`);
  const { prunable, total, bytes, returnsNow } = estimate;
  if (prunable === 0 && named) return say(`nothing idle over ${retention}.`);
  if (prunable === 0) return say(`Nothing is old enough yet: it takes ended conversations idle over ${retention}.`);
  const gain = `${formatBytes(bytes)}${returnsNow ? '' : ' once Hermes is stopped'}`;
  // Several of these share one message.
  if (named) return say(`${count(prunable, 'conversation')} over ${retention}, ${gain}.`);
  return say(
    `It would remove ${prunable.toLocaleString('en-US')} of ${count(total, 'conversation')}, idle over ${retention}, and free about ${gain}.`,
  );
}

/** Whether it is known that pruning all of these would leave the disk low. */
function fallsShort(all: ProfileEstimate[], disk: Disk): boolean {
  const estimates = all.map(({ estimate }) => estimate).filter((estimate) => typeof estimate !== 'string');
  if (estimates.length < all.length) return false;
  const gain = estimates.reduce((sum, { prunable, bytes }) => sum + (prunable > 0 ? bytes : 0), 0);
  return disk.freeBytes + gain < lowZoneBytes(disk.totalBytes);
}
