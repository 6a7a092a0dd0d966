import { existsSync } from 'node:fs';
import { isLowForHermes } from '../../core/advisor/low-disk.js';
import { isShort } from '../../core/advisor/warning.js';
import type { HermesPruner } from '../../core/history/store/hermes-pruner.js';
import { hermesEnv } from '../../core/home/dotenv.js';
import { type Policy, readPolicy } from '../../core/home/policy.js';
import { type Profile, storePath } from '../../core/home/profiles.js';
import { reserveBytes } from '../../core/home/reserve.js';
import { sessionAges } from '../../core/rules/rules.js';
import { overlap } from '../../core/rules/standing.js';
import { readDisk } from '../../core/system/disk.js';
import { count, formatBytes, formatDuration, formatTime, MINUTE, SECOND } from '../../core/units.js';
import type { HostService, InlineContext, JobRecord } from '../command.js';
import { freeSpace } from '../disk/words.js';
import { isActive } from '../jobs.js';
import { diskJson } from '../json.js';
import { hermesPrunerProbe } from '../probes.js';
import { code, command, type Line, line, type Reply, strong } from '../reply.js';
import { standingCopyLine } from '../rules/words.js';

export function activeAutoPrunes(jobs: JobRecord[], profile: string): JobRecord[] {
  const scope = { names: [], profiles: [profile] };
  return jobs.filter((job) => isActive(job) && job.rules?.names.includes('auto-prune') && overlap(job.rules, scope));
}

/** What Hermes's own pruner deletes that ours keeps. */
export function takenByHermes({ agesByStart, cutsChains, ignoresPins, extraSessions }: HermesPruner): string {
  const kinds = [
    agesByStart && 'conversations that began long ago but were used lately',
    cutsChains && 'the first part of a conversation still in use',
    ignoresPins && 'pinned conversations',
  ].filter(Boolean);
  const today = extraSessions > 0 ? ` (${extraSessions.toLocaleString('en-US')} today)` : '';
  return new Intl.ListFormat('en').format(kinds as string[]) + today;
}

/** Undefined if there is no store, or it cannot be read at once. A recent answer will do, so that status stays quick. */
export async function lookAtHermes(
  service: HostService,
  profile: Profile,
  maxAgeMs = 10 * MINUTE,
): Promise<HermesPruner | undefined> {
  if (!existsSync(storePath(profile))) return undefined;
  return service.probe(hermesPrunerProbe, profile, { deadlineMs: 5 * SECOND, maxAgeMs }).catch(() => undefined);
}

/** Some releases prune with no key set, and only the mark that they leave in the store shows it. */
function hermesLines({ autoPrune, hermesPrunes, origin }: Policy, pruner: HermesPruner | undefined): Line[] {
  const at = pruner?.lastPrunedAt;
  const more = pruner?.takesMore ? ` It also takes ${takenByHermes(pruner)}.` : '';
  if (autoPrune === 'on' && !hermesPrunes) return ["Only hermes-keeper's service prunes: Hermes's own pruner is off."];
  if (autoPrune === 'on') {
    const fix = more && origin !== 'managed' ? line` ${command('autoprune on')} leaves it to hermes-keeper alone.` : [];
    return [[`Hermes also prunes${at ? `: last on ${formatTime(at)}` : ''}.${more}`, ...fix]];
  }
  if (!at) return [];
  if (autoPrune === 'off') return [`Hermes itself last pruned on ${formatTime(at)}.`];
  return [
    line`${strong('Hermes itself is pruning:')} last on ${formatTime(at)}.${more} ${command('autoprune off')} stops that.`,
  ];
}

function settingLine({ autoPrune, origin, autoPruneProblem }: Policy): Line {
  if (autoPrune === 'unset') return line`${strong('Auto-prune: not set.')}`;
  const from = origin === 'managed' ? ' It is managed, so it cannot be changed here.' : '';
  return line`${strong(`Auto-prune: ${autoPrune}.`)}${from}${autoPruneProblem ? ` ${autoPruneProblem}` : ''}`;
}

export async function status({ settings, profile, service, now }: InlineContext): Promise<Reply> {
  const policy = readPolicy(settings, profile);
  const pruner = await lookAtHermes(service, profile);
  const clockDoubt = policy.autoPrune === 'on' && service.clock.peek() !== undefined;
  const disk = readDisk(profile.home);
  const snoozedUntil = service.snoozedUntil(profile) > now() ? service.snoozedUntil(profile) : null;
  const lastRun = service.lastRun({ name: 'auto-prune', profile: profile.name });
  const [running] = activeAutoPrunes(service.listJobs(), profile.name);
  const problems = service.deliveryProblems();
  const reserve = reserveBytes(settings.root);
  const { retentionDays, retentionProblem } = policy;
  const trouble = { done: '', failed: 'did not finish: ', cancelled: 'did not finish: ', paused: 'PAUSED: ' };
  return {
    blocks: [
      settingLine(policy),
      ...(clockDoubt
        ? [line`It is paused until you check the server's date, and send ${command('clock confirm')}.`]
        : []),
      ...hermesLines(policy, pruner),
      `Retention: ${retentionDays === undefined ? retentionProblem : `${count(retentionDays, 'day')}.`}`,
      standingCopyLine(settings, profile.name),
      ...Object.entries(sessionAges(settings.root, profile.name)).map(
        ([source, ms]) => `A rule prunes ${source} conversations after ${formatDuration(ms)}.`,
      ),
      `Disk: ${freeSpace(disk)}${isLowForHermes(disk) && isShort(disk) ? ', which is low' : ''}.${reserve > 0 ? ` ${formatBytes(reserve)} in reserve.` : ''}`,
      ...(snoozedUntil ? [`Snooze: until ${formatTime(snoozedUntil)}.`] : []),
      `Last run: ${lastRun ? `${formatTime(lastRun.at)}, ${trouble[lastRun.outcome ?? 'done']}${lastRun.summary ?? ''}` : 'never.'}`,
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
      hermesPrunes: policy.hermesPrunes,
      origin: policy.origin,
      retentionDays: retentionDays ?? null,
      disk: { ...diskJson(disk), low: isLowForHermes(disk) },
      reserveBytes: reserve,
      snoozedUntil,
      lastRun: lastRun ? { at: lastRun.at, outcome: lastRun.outcome ?? 'done', summary: lastRun.summary } : null,
      hermesPruner: pruner ? { takesMore: pruner.takesMore, lastPrunedAt: pruner.lastPrunedAt ?? null } : null,
      deliveryProblems: problems.map(({ where, reason, fix }) => ({ where, reason, fix })),
    },
  };
}
