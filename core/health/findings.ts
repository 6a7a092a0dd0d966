import { statSync } from 'node:fs';
import { readFloorBytes } from '../advisor/floor.js';
import { isLow } from '../advisor/warning.js';
import { attempt, messageOf } from '../errors.js';
import type { HermesPruner } from '../history/store/hermes-pruner.js';
import { hasUnfinished } from '../history/trash/files.js';
import { hasTrash, whyTrashIsAway } from '../history/trash/folders.js';
import { readPolicy } from '../home/policy.js';
import { listProfiles, type Profile, storePath, unreadableProfiles } from '../home/profiles.js';
import { goesByClock, type RuleRun } from '../rules/due.js';
import { questionState } from '../rules/question.js';
import { type Rule, readRules } from '../rules/rules.js';
import { standingRules } from '../rules/standing.js';
import { type Disk, readDisk } from '../system/disk.js';
import { tryLock } from '../system/flock.js';
import { sharesFilesystem } from '../system/mounts.js';
import { GiB, MINUTE } from '../units.js';
import type { RootSettings, Sample } from '../work.js';

/** Well above what one check may spend on its estimates and posts, each of which has a deadline. */
const SLOWEST_CHECK_MS = 15 * MINUTE;

/** Hermes's snapshot before an update skips a file that is longer. */
const SNAPSHOT_LIMIT_BYTES = GiB;

/** A connection that the service has lost. */
export type Outage = { kind: 'redis-down' | 'redis-refuses' } | { kind: 'platform-down'; platform: string };

/** What a running service tells other processes of itself. */
export interface ServiceRecord {
  intervalMs: number;
  outages: Outage[];
}

/** A rule whose last run failed, or held back. */
export interface StuckRule {
  kind: 'failed' | 'paused';
  rule: Rule;
  cause: string;
}

export type Finding = { profile?: string } & (
  | Outage
  | { kind: 'clock'; trustedAt: number }
  /** With a `profile`, it is that profile's own disk. */
  | { kind: 'low-disk'; disk: Disk }
  | { kind: 'no-service' | 'stalled'; checkedAt?: number }
  | { kind: 'unreadable-profile'; path: string; reason: string }
  | { kind: 'bad-config' | 'bad-rule' | 'trash-away'; problem: string }
  | StuckRule
  | { kind: 'undelivered'; where: string; reason: string; fix?: string }
  | { kind: 'half-done' }
  /** `bytes` is the file's length, holes included. */
  | { kind: 'too-long'; bytes: number; fitsIfRewritten: boolean }
  | { kind: 'hermes-takes-more'; pruner: HermesPruner; wanted: boolean }
  | { kind: 'hermes-prunes-unasked'; pruner: HermesPruner }
  | { kind: 'undecided'; profiles: string[] }
);

/** What the host remembers, or must ask a child process for. */
export interface Memory {
  now: number;
  /** Whether a service is running, and what it last said of itself. */
  service: { running: boolean; record?: ServiceRecord };
  samples: Sample[];
  /** The last time that was trusted, if the clock is in doubt. */
  clockDoubt?: number;
  jobIsActive: boolean;
  lastRun(rule: Rule): RuleRun | undefined;
  undelivered: { where: string; reason: string; fix?: string }[];
  prunerOf(profile: Profile): Promise<HermesPruner | undefined>;
}

/** Most urgent first. */
export async function listFindings(settings: RootSettings, memory: Memory): Promise<Finding[]> {
  const { now, samples, clockDoubt } = memory;
  const [disk, rules, profiles] = [readDisk(settings.root), readRules(settings.root), listProfiles(settings.root)];
  const findings: Finding[] = [];

  if (clockDoubt !== undefined && deletesByAge(settings)) findings.push({ kind: 'clock', trustedAt: clockDoubt });
  if (isLow({ disk, samples, now, floorBytes: readFloorBytes(settings.root, disk) }))
    findings.push({ kind: 'low-disk', disk });
  for (const { name, home } of profiles) {
    const own = attempt(() => (sharesFilesystem(settings.root, home) ? undefined : readDisk(home)));
    if (own && isLow({ disk: own, samples: [], now })) findings.push({ kind: 'low-disk', disk: own, profile: name });
  }
  findings.push(...ofService(memory, disk));
  for (const { path, reason } of unreadableProfiles(settings.root))
    findings.push({ kind: 'unreadable-profile', path, reason });
  for (const profile of profiles) {
    const own = await ofProfile(settings, profile, memory).catch((error): Finding[] => [
      { kind: 'bad-config', problem: messageOf(error) },
    ]);
    findings.push(...own.map((finding) => ({ ...finding, profile: profile.name })));
  }
  const undecided = profiles.filter((profile) => questionState(settings, profile, disk, false) === 'due');
  if (undecided.length > 0) findings.push({ kind: 'undecided', profiles: undecided.map(({ name }) => name) });
  for (const problem of rules.problems) findings.push({ kind: 'bad-rule', problem });
  findings.push(...stuckRules(settings, memory.lastRun));
  for (const problem of memory.undelivered) findings.push({ kind: 'undelivered', ...problem });
  return findings;
}

/** Whether a wrong date could do any harm. */
export function deletesByAge(settings: RootSettings): boolean {
  return standingRules(settings).some((rule) => goesByClock(rule) && (rule.type !== 'trash' || hasTrash(settings)));
}

export function stuckRules(settings: RootSettings, lastRun: Memory['lastRun']): StuckRule[] {
  return standingRules(settings).flatMap((rule) => {
    const { outcome: kind, summary: cause = '', value = rule.value } = lastRun(rule) ?? {};
    return (kind === 'failed' || kind === 'paused') && value === rule.value ? { kind, rule, cause } : [];
  });
}

function ofService({ service: { running, record }, samples, now }: Memory, disk: Disk): Finding[] {
  const checkedAt = samples.at(-1)?.at;
  if (!running) return [{ kind: 'no-service', checkedAt }];
  if (!record) return [];
  // On a full disk the service may be unable to write down its checks.
  const stalled = checkedAt !== undefined && disk.freeBytes > 0 && isStalled(now - checkedAt, record.intervalMs);
  return stalled ? [{ kind: 'stalled', checkedAt }, ...record.outages] : record.outages;
}

async function ofProfile(settings: RootSettings, profile: Profile, memory: Memory): Promise<Finding[]> {
  const findings: Finding[] = [];
  const { autoPrune, autoPruneProblem, retentionProblem, hermesPrunes } = readPolicy(settings, profile);
  for (const problem of [autoPruneProblem, retentionProblem])
    if (problem) findings.push({ kind: 'bad-config', problem });
  if (hasUnfinished(settings, profile) && !memory.jobIsActive) findings.push({ kind: 'half-done' });
  const away = whyTrashIsAway(settings, profile);
  if (away) findings.push({ kind: 'trash-away', problem: away });
  const { size = 0, blocks = 0 } = attempt(() => statSync(storePath(profile))) ?? {};
  if (size > SNAPSHOT_LIMIT_BYTES)
    findings.push({ kind: 'too-long', bytes: size, fitsIfRewritten: blocks * 512 < SNAPSHOT_LIMIT_BYTES });

  // Some releases prune with no key set, and only the mark that they leave in the store shows it.
  const pruner = autoPrune === 'unset' || hermesPrunes ? await memory.prunerOf(profile) : undefined;
  if (hermesPrunes && pruner?.takesMore)
    findings.push({ kind: 'hermes-takes-more', pruner, wanted: autoPrune === 'on' });
  else if (autoPrune === 'unset' && pruner?.lastPrunedAt) findings.push({ kind: 'hermes-prunes-unasked', pruner });
  return findings;
}

export function isStalled(sinceCheckMs: number, intervalMs: number): boolean {
  return sinceCheckMs > 2 * intervalMs + SLOWEST_CHECK_MS;
}

/** A service locks its state folder for as long as it lives, and that shows from any container. */
export function isServed(stateDir: string): boolean {
  return (
    attempt(() => {
      const lock = tryLock(stateDir, 'directory');
      lock?.release();
      return !lock;
    }) ?? false
  );
}
