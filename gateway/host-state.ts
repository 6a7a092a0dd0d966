/** What a host remembers and has running, as its inline commands and its watcher see it. */

import { statSync } from 'node:fs';
import { LRUCache } from 'lru-cache';
import {
  type Clock,
  type Declaration,
  type DeliveryProblem,
  type HostService,
  type JobRecord,
  newRequest,
  type Probe,
  type ProbeOptions,
  type Request,
} from '../commands/command.js';
import type { Invocation } from '../commands/input/parse.js';
import { believable, readSnooze, writeSnooze } from '../core/advisor/snooze.js';
import { Refusal } from '../core/errors.js';
import { isServed, type Memory, type ServiceRecord } from '../core/health/findings.js';
import { listProfiles, type Profile, storePath } from '../core/home/profiles.js';
import { afterRun, type RuleReport, type RuleRun } from '../core/rules/due.js';
import { type Rule, readRules, ruleOf } from '../core/rules/rules.js';
import { DAY, HOUR, MINUTE, SECOND } from '../core/units.js';
import type { Progress, Sample } from '../core/work.js';
import { Jobs } from './jobs/jobs.js';
import { type Result, runInChild, type Target, type Task } from './jobs/spawn.js';
import type { Journal } from './journal.js';
import { type Settings, withoutSecrets } from './settings.js';

const PROBE_DEADLINE_MS = 10 * SECOND;
const READ_DEADLINE_MS = 30 * MINUTE;
/** Each is a process, and the server is small. Probes count apart, so that scans never cost the question its estimate. */
const MAX_READS_AT_ONCE = 4;
/** A weekend asleep passes. A smaller jump than this can make a chat go that much early. */
const MAX_CLOCK_GAP_MS = 3 * DAY;

export class HostState implements HostService {
  readonly jobs: Jobs;
  readonly clock: Clock;
  /** Set if this process is the service. On a full disk that may have no state folder to lock, or to write in. */
  ownService?: () => ServiceRecord;
  private readonly running = { reads: 0, probes: 0 };
  private readonly answers = new LRUCache<string, Promise<unknown>>({ max: 200 });
  private readonly stopping = new AbortController();

  constructor(
    private readonly settings: Settings,
    private readonly journal: Journal,
    private readonly cwd?: string,
  ) {
    this.jobs = new Jobs(journal);
    this.jobs.onEnd((_, results) => {
      for (const report of results.flatMap(({ reports = [] }) => reports)) this.noteRun(report);
    });
    this.clock = clockOf(settings.root, journal);
  }

  task(request: Request, { command, input }: Invocation<Declaration>, targets: Target[], applies: boolean): Task {
    const { journal, settings, cwd } = this;
    const disk = command.scope === 'root' ? 'default' : targets[0]?.profile.name;
    const history = command.usesHistory
      ? {
          samples: journal.get('samples', disk) ?? [],
          snapshots: (disk === 'default' && journal.get('snapshots')) || [],
        }
      : { samples: [], snapshots: [] };
    return {
      request,
      command: command.name,
      input,
      targets,
      applies,
      settings: withoutSecrets(settings),
      cwd,
      history,
    };
  }

  /** A slow read or a plan. It starts at once or not at all, so it never waits behind a job. */
  async read(
    task: Task,
    progress: (progress: Progress) => void,
    deadlineMs = READ_DEADLINE_MS,
    kind: 'reads' | 'probes' = 'reads',
  ): Promise<Result[]> {
    if (this.running[kind] >= MAX_READS_AT_ONCE)
      throw new Refusal(
        `${MAX_READS_AT_ONCE} slow commands are already running here. Try again when one has answered.`,
      );
    this.running[kind]++;
    try {
      return await runInChild(task, { signal: this.stopping.signal, deadlineMs, progress });
    } finally {
      this.running[kind]--;
    }
  }

  probe<T>(
    probe: Probe<T>,
    profile: Profile,
    { args = [], deadlineMs = PROBE_DEADLINE_MS, maxAgeMs }: ProbeOptions = {},
  ): Promise<T> {
    const look = async (): Promise<T> => {
      const input = { args, flags: [], values: {}, lists: {} };
      const task = this.task(newRequest([probe.name, ...args]), { command: probe, input }, [{ profile }], false);
      const [result] = await this.read(task, () => {}, deadlineMs, 'probes');
      if (!result || result.reply.outcome) throw new Refusal(result?.reply.blocks.join(' '));
      return result.found as T;
    };
    if (!maxAgeMs) return look();
    const key = `${probe.name} ${profile.name} ${args} ${maxAgeMs}`;
    if (!this.answers.has(key)) this.answers.set(key, look(), { ttl: maxAgeMs });
    return this.answers.get(key, { allowStale: true }) as Promise<T>;
  }

  liveness(): Memory['service'] {
    if (this.ownService) return { running: true, record: this.ownService() };
    return { running: isServed(this.settings.stateDir), record: this.journal.get('service') };
  }

  listJobs(): JobRecord[] {
    return this.jobs.list();
  }

  cancelJob(id: string): void {
    this.jobs.cancel(id);
  }

  lastRun(rule: Pick<Rule, 'name' | 'profile'>): RuleRun | undefined {
    return this.journal.get(...placeOf(rule));
  }

  noteRun(report: RuleReport): void {
    // Work that a stop cuts short is still owed at the next start.
    if (this.stopping.signal.aborted && report.outcome !== 'done') return;
    const run = afterRun(this.lastRun(report.rule), report, Date.now());
    const isSummed = ruleOf(readRules(this.settings.root), 'summary') !== undefined;
    this.saveRun(report.rule, isSummed ? run : { ...run, unreportedBytes: 0 });
  }

  saveRun(rule: Rule, run: RuleRun): void {
    this.journal.update(...placeOf(rule), run);
  }

  deliveryProblems(): DeliveryProblem[] {
    return this.journal.get('problems') ?? [];
  }

  samples(): Sample[] {
    return this.journal.get('samples', 'default') ?? [];
  }

  snoozedUntil(profile: Profile): number {
    return Math.max(readSnooze(profile), believable(this.journal.get('snooze', profile.name)));
  }

  snooze(profile: Profile, until: number): boolean {
    try {
      writeSnooze(profile, until);
    } catch {
      this.journal.update('snooze', profile.name, until);
      return false;
    }
    this.journal.update('snooze', profile.name, undefined);
    return true;
  }

  muteWarnings(until: number): boolean {
    return this.journal.put('mute', '', until);
  }

  /** Cancels whatever is running, and waits for the jobs to stop. */
  stop(): Promise<void> {
    this.stopping.abort();
    return this.jobs.stop();
  }
}

/** Where the journal has a rule's runs. */
function placeOf({ name, profile }: Pick<Rule, 'name' | 'profile'>): [kind: 'rule' | 'auto-prune', key: string] {
  if (name === 'auto-prune') return [name, profile ?? ''];
  return ['rule', profile ? `${name} in ${profile}` : name];
}

/** The trusted time moves on only in small steps. So a jump is doubted until the clock is put right, or confirmed. */
function clockOf(root: string, journal: Journal): Clock {
  const lastWritten = (): number[] =>
    listProfiles(root)
      .flatMap((profile) => [storePath(profile), `${storePath(profile)}-wal`])
      .flatMap((path) => statSync(path, { throwIfNoEntry: false }) ?? [])
      .flatMap(({ size, mtimeMs }) => (size > 0 ? mtimeMs : []));
  const trust = (at = Date.now()): void => void journal.put('clock', '', at);
  // Until a time has been trusted, the last sign of life must do: a reading of the disk, or Hermes's own writes.
  const lastTrusted = (): number =>
    journal.get('clock') ??
    journal.get('samples', 'default')?.at(-1)?.at ??
    (Math.max(0, ...lastWritten()) || Date.now());
  const peek = (maxGapMs = MAX_CLOCK_GAP_MS): number | undefined => {
    const trusted = lastTrusted();
    return Math.abs(Date.now() - trusted) > maxGapMs ? trusted : undefined;
  };
  return {
    trust,
    peek,
    doubt(maxGapMs) {
      const [doubt, saved] = [peek(maxGapMs), journal.get('clock')];
      if (saved === undefined || (doubt === undefined && Math.abs(Date.now() - saved) > HOUR)) trust(doubt);
      return doubt;
    },
  };
}
