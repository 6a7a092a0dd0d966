/** The words of the low-disk question, the same on every surface. */
import { lowZoneBytes } from '../../core/advisor/low-disk.js';
import { messageOf } from '../../core/errors.js';
import { readPolicy } from '../../core/home/policy.js';
import type { Profile } from '../../core/home/profiles.js';
import type { Estimate } from '../../core/sessions/estimate.js';
import type { Disk } from '../../core/system/disk.js';
import { count, formatBytes, formatDate } from '../../core/units.js';
import type { RootSettings } from '../../core/work.js';
import { freeSpace } from '../disk/words.js';
import { LAYERS } from '../layers.js';
import { command, type Line, line, strong } from '../reply.js';
import type { HostService } from '../service.js';
import { estimateProbe } from './probes.js';
import { retentionInWords } from './status.js';

export const FOR_GOOD =
  "Pruned sessions, archived ones too, leave Hermes's resume and search for good. Open and pinned ones stay.";

/** What auto-prune would do for one profile. */
export interface Outlook {
  profile: Profile;
  disk: Disk;
  retention?: string;
  /** Or, if there is none, why. */
  estimate: Estimate | string;
}

export async function lookAhead(
  settings: RootSettings,
  profile: Profile,
  disk: Disk,
  service: HostService,
): Promise<Outlook> {
  let retention: string | undefined;
  try {
    const { retentionDays } = readPolicy(settings, profile);
    if (retentionDays !== undefined) retention = retentionInWords(retentionDays, settings.sourceRetention);
    return { profile, disk, retention, estimate: await service.probe<Estimate>(estimateProbe, profile) };
  } catch (error) {
    return { profile, disk, retention, estimate: messageOf(error) };
  }
}

export function estimateLines({ estimate, retention }: Outlook): Line[] {
  if (typeof estimate === 'string') return [`There is no estimate of what it would free: ${estimate}`];
  const { prunable, total, cutoff, bytes, returnsNow, neverEnded } = estimate;
  const rule = `inactive since before ${formatDate(cutoff)} (retention: ${retention})`;
  if (prunable === 0) {
    const open = neverEnded > 0 ? ` ${count(neverEnded, 'session')} never ended, and those are never pruned.` : '';
    return [`Nothing is old enough: no ended session has been ${rule}.${open}`];
  }
  const gain = returnsNow
    ? `about ${formatBytes(bytes)}`
    : `0 now; about ${formatBytes(bytes)} after stopping Hermes and running optimize`;
  return [
    `It would remove ${prunable.toLocaleString('en-US')} of ${count(total, 'session')}, ${rule}, and free ${gain}.`,
  ];
}

/** Whether it is known that pruning all of these would leave the disk low. */
function fallsShort(outlooks: Outlook[], disk: Disk): boolean {
  const estimates = outlooks.map(({ estimate }) => estimate).filter((estimate) => typeof estimate !== 'string');
  if (estimates.length < outlooks.length) return false;
  const gain = estimates.reduce((sum, { prunable, bytes }) => sum + (prunable > 0 ? bytes : 0), 0);
  return disk.freeBytes + gain < lowZoneBytes(disk.totalBytes);
}

export interface Question {
  head: Line[];
  /** One for each outlook. */
  bodies: Line[][];
  footer: Line[];
}

/**
 * For profiles on one filesystem. `several` says that the root has more than one profile, so each must be named.
 * A `warning` takes the place of the opening line.
 */
export function composeQuestion(outlooks: Outlook[], disk: Disk, several: boolean, warning?: Line[]): Question {
  const bodies = outlooks.map((outlook): Line[] => {
    const { name } = outlook.profile;
    const answer = (verb: string): ReturnType<typeof command> =>
      command(`autoprune ${verb}${several ? ` --profile ${name}` : ''}`);
    return [
      ...(several ? ['', [strong(`Profile ${name}`)]] : []),
      ...estimateLines(outlook),
      line`Answer ${answer('on')}, ${answer('off')} or ${answer('later')}.`,
    ];
  });
  const shortfall = [
    '',
    line`${strong('Pruning will not fix this disk:')} it is low until ${formatBytes(lowZoneBytes(disk.totalBytes))} is free.`,
    line`${command('disk')} shows what fills it, and ${command('reclaim')} frees what is safe to.`,
    'For chat history, from least to most destructive:',
    ...LAYERS,
  ];
  return {
    head: [
      ...(warning ? [...warning, ''] : [line`${strong('The disk is low:')} ${freeSpace(disk)}.`]),
      'Turn on auto-prune, to delete old chat sessions now and daily?',
    ],
    bodies,
    footer: [FOR_GOOD, ...(fallsShort(outlooks, disk) ? shortfall : [])],
  };
}
