import { isLow } from '../../core/advisor/low-disk.js';
import { hermesEnv } from '../../core/home/dotenv.js';
import { type Policy, readPolicy } from '../../core/home/policy.js';
import { reserveBytes } from '../../core/home/reserve.js';
import { readDisk } from '../../core/system/disk.js';
import { count, DAY, formatBytes, formatDuration, formatTime } from '../../core/units.js';
import type { InlineContext } from '../command.js';
import { freeSpace } from '../disk/words.js';
import { isActive } from '../jobs.js';
import { code, command, type Line, line, type Reply, strong } from '../reply.js';
import type { JobRecord } from '../service.js';

export const AUTO_PRUNE_JOB = 'auto-prune';

export function activeAutoPrunes(jobs: JobRecord[], profile: string): JobRecord[] {
  return jobs.filter((job) => isActive(job) && job.title === AUTO_PRUNE_JOB && job.profiles.includes(profile));
}

/** `90 days (cron: 7 days)`. A source's own life counts only where it is the shorter. */
export function retentionInWords(days: number, sourceRetention: Record<string, number>): string {
  const shorter = Object.entries(sourceRetention).filter(([, ms]) => ms < days * DAY);
  const sources = shorter.map(([source, ms]) => `${source}: ${formatDuration(ms)}`).join(', ');
  return count(days, 'day') + (sources && ` (${sources})`);
}

function settingLine({ autoPrune, origin, autoPruneProblem }: Policy): Line {
  if (autoPrune === 'unset') return line`${strong('Auto-prune: not set')}, so nothing is pruned.`;
  const from = origin === 'managed' ? 'managed, so it cannot be changed here' : 'set in config.yaml';
  return line`${strong(`Auto-prune: ${autoPrune}`)} (${from}).${autoPruneProblem ? ` ${autoPruneProblem}` : ''}`;
}

export function status({ settings, profile, service, now }: InlineContext): Reply {
  const policy = readPolicy(settings, profile);
  const disk = readDisk(profile.home);
  const snoozedUntil = service.snoozedUntil(profile) > now() ? service.snoozedUntil(profile) : null;
  const lastRun = service.lastAutoPrune(profile) ?? null;
  const [running] = activeAutoPrunes(service.jobs(), profile.name);
  const problems = service.deliveryProblems();
  const reserve = reserveBytes(settings.root);
  const { retentionDays, retentionProblem } = policy;
  const trouble = { done: '', failed: 'did not finish: ', paused: 'PAUSED: ' };
  return {
    blocks: [
      settingLine(policy),
      `Retention: ${retentionDays === undefined ? retentionProblem : `${retentionInWords(retentionDays, settings.sourceRetention)}.`}`,
      `Disk: ${freeSpace(disk)}${isLow(disk) ? ', which is low' : ''}.${reserve > 0 ? ` ${formatBytes(reserve)} in reserve.` : ''}`,
      `Snooze: ${snoozedUntil ? `until ${formatTime(snoozedUntil)}` : 'none'}.`,
      `Last run: ${lastRun ? `${formatTime(lastRun.at)}, ${trouble[lastRun.outcome]}${lastRun.summary}` : 'never.'}`,
      ...(running
        ? [line`Job ${code(running.id)} is ${running.state}${running.step ? `: ${running.step}` : ''}.`]
        : []),
      ...hermesEnv(settings, profile).problems.map((problem) => `A home channel may be missed: ${problem}`),
      ...problems.map(
        ({ where, reason, fix }) => line`${strong('Alert not delivered')} to ${where}: ${reason} ${fix ?? ''}`,
      ),
      ...(policy.autoPrune === 'unset'
        ? [line`Decide with ${command('autoprune on')} or ${command('autoprune off')}.`]
        : []),
    ],
    data: {
      autoPrune: policy.autoPrune,
      origin: policy.origin,
      retentionDays: retentionDays ?? null,
      sourceRetentionMs: settings.sourceRetention,
      disk: { ...disk, low: isLow(disk) },
      reserveBytes: reserve,
      snoozedUntil,
      lastRun,
      deliveryProblems: problems,
    },
  };
}
