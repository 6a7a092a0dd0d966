/** What the service does by itself, and what it has to say when that fails. Each job is a Request like a typed one. */
import { existsSync } from 'node:fs';
import type { Log } from '../../adapters/adapter.js';
import { AUTO_PRUNE_JOB } from '../../commands/autoprune/status.js';
import { clockQuestion } from '../../commands/clock.js';
import { type JobRecord, newRequest } from '../../commands/command.js';
import { withScope } from '../../commands/hints.js';
import { isActive } from '../../commands/jobs.js';
import { snapshotProbe } from '../../commands/probes.js';
import { code, command, gistOf, line, type Reply, strong } from '../../commands/reply.js';
import { rulesIn, trashUpkeepJob } from '../../commands/rules/commands.js';
import { messageOf } from '../../core/errors.js';
import { hasUnfinished, trashFolder } from '../../core/history/trash/files.js';
import { readPolicy } from '../../core/home/policy.js';
import { listProfiles, type Profile, storePath } from '../../core/home/profiles.js';
import { DAY, HOUR, MINUTE } from '../../core/units.js';
import { type LocalHost, NOBODY } from '../host.js';
import type { Result } from '../jobs/spawn.js';
import { alertOf, type Notifier } from './notifier.js';

const GC_EVERY_MS = 6 * HOUR;
const RETRY_AFTER_MS = HOUR;
/** Twice a day, so that one from about this time yesterday is always at hand, and one from a week ago. */
const SNAPSHOT_EVERY_MS = 12 * HOUR;
const SNAPSHOTS_KEPT = 16;
const SNAPSHOT_DEADLINE_MS = 30 * MINUTE;

/** A time in the future means that the clock was wrong then. */
const isOlder = (at: number | undefined, ms: number): boolean => at === undefined || Math.abs(Date.now() - at) >= ms;

export class Schedule {
  /** By its words: when each job last began in this process. */
  private readonly began = new Map<string, number>();
  private readonly running = new Set<string>();
  /** Not at once: a service in a restart loop should not scan the disk each time. */
  private checksBeforeSnapshot = 5;

  constructor(
    private readonly host: LocalHost,
    private readonly notifier: Notifier,
    private readonly log: Log,
  ) {
    host.state.jobs.onEnd((job, results) => this.noteTrouble(job, results));
  }

  /** Starts what is due, and waits for none of it. While the clock is in `doubt`, nothing goes by its age. */
  start(doubt: number | undefined): void {
    const { settings } = this.host;
    const profiles = listProfiles(settings.root);
    if (settings.autoGc) this.run(['pm', 'gc'], GC_EVERY_MS);
    if (doubt === undefined) {
      for (const profile of profiles)
        if (this.pruneIsDue(profile)) this.run([AUTO_PRUNE_JOB, '--profile', profile.name]);
    }
    for (const profile of profiles) {
      const upkeep = [trashUpkeepJob.name, '--profile', profile.name];
      // A conversation that a killed job left half done is put back at once, whatever the date.
      if (hasUnfinished(settings, profile) && !this.host.state.listJobs().some(isActive))
        this.run([...upkeep, '--no-expiry'], 10 * MINUTE);
      if (doubt === undefined && existsSync(trashFolder(settings))) this.run(upkeep, DAY);
    }
    if (--this.checksBeforeSnapshot < 0 && profiles[0]) void this.snapshot(profiles[0]);
  }

  /** Posts, once each, the jobs that failed or held back, and a clock that cannot be trusted. */
  async report(doubt: number | undefined, hasRules: boolean): Promise<void> {
    const { host, notifier } = this;
    const { settings, journal } = host;
    const profiles = listProfiles(settings.root);
    const say = (subject: string, gist: string, name: string, reply: Reply): Promise<void> => {
      const own = profiles.filter((profile) => profile.name === name);
      const scoped = withScope(reply, { profile: profiles.length > 1 ? name : undefined });
      return notifier.once(subject, gist, () => alertOf(settings, subject, scoped, [...own, ...profiles]));
    };
    const of = (name: string): string => (profiles.length > 1 ? ` for profile ${name}` : '');

    for (const [subject, { at, title, profile, cause }] of journal.all('trouble')) {
      const isOff =
        title === AUTO_PRUNE_JOB
          ? !profiles.some((each) => each.name === profile && this.prunes(each))
          : title.startsWith('rules') && !hasRules;
      // Every job is tried at least daily, so an older failure is of one that no longer runs.
      if (!cause || isOff || isOlder(at, 2 * DAY)) {
        await notifier.withdraw(subject);
        journal.put('trouble', subject, undefined);
        continue;
      }
      const blocks = [
        line`${strong('A scheduled job failed')}${title === AUTO_PRUNE_JOB ? of(profile) : ''}: ${code(title)}.`,
        cause,
      ];
      // Once until it has succeeded again, since the words change from one try to the next.
      await say(subject, 'failed', profile, { blocks, footer: ['It will be tried again.'] });
    }
    for (const profile of profiles) {
      const { name } = profile;
      const { outcome, summary = '' } = host.state.lastAutoPrune(profile) ?? {};
      if (outcome === 'done') await notifier.withdraw(`pause ${name}`);
      if (outcome !== 'paused') continue;
      await say(`pause ${name}`, summary, name, {
        blocks: [line`${strong('Auto-prune is paused')}${of(name)}: ${summary}.`],
        footer: [line`Nothing was deleted. ${command('sessions prune')} shows what you can do by hand.`],
      });
    }
    if (doubt === undefined) await notifier.withdraw('clock');
    else if (hasRules || existsSync(trashFolder(settings)) || profiles.some((profile) => this.prunes(profile)))
      await notifier.once('clock', `${doubt}`, () => alertOf(settings, 'clock', clockQuestion(doubt, Date.now())));
  }

  private prunes(profile: Profile): boolean {
    try {
      return existsSync(storePath(profile)) && readPolicy(this.host.settings, profile).autoPrune === 'on';
    } catch {
      return false;
    }
  }

  private pruneIsDue(profile: Profile): boolean {
    const { state } = this.host;
    const last = state.lastAutoPrune(profile);
    return (
      isOlder(last?.at, last?.outcome === 'done' ? DAY : RETRY_AFTER_MS) &&
      this.prunes(profile) &&
      !state.isPruning(profile)
    );
  }

  private run(argv: string[], everyMs = 0): void {
    const words = argv.join(' ');
    if (this.running.has(words) || !isOlder(this.began.get(words), everyMs)) return;
    this.running.add(words);
    this.began.set(words, Date.now());
    void this.host.run(newRequest(argv), NOBODY).then(({ outcome = 'done' }) => {
      this.running.delete(words);
      this.log.debug(`Scheduled ${words.replace(/ --.*/, '')}: ${outcome}`);
    });
  }

  private noteTrouble({ by, title, state }: JobRecord, results: Result[]): void {
    if (state === 'cancelled') return;
    const { journal } = this.host;
    for (const { profile, reply } of results) {
      const subject = `trouble ${title} ${profile.name}`;
      const cause =
        reply.paused || (reply.outcome ?? 'done') === 'done'
          ? ''
          : (rulesIn(reply).find(({ problem }) => problem)?.problem ?? gistOf(reply));
      const isNews = cause ? by === 'schedule' : journal.get('trouble', subject);
      if (isNews) journal.put('trouble', subject, { at: Date.now(), title, profile: profile.name, cause });
    }
  }

  /** The sizes from which `disk` tells what has grown. */
  private async snapshot(profile: Profile): Promise<void> {
    const { journal, state } = this.host;
    if (
      !isOlder(this.began.get('snapshot'), SNAPSHOT_EVERY_MS) ||
      !isOlder(journal.get('snapshots')?.at(-1)?.at, SNAPSHOT_EVERY_MS)
    )
      return;
    this.began.set('snapshot', Date.now());
    try {
      const snapshot = await state.probe(snapshotProbe, profile, { deadlineMs: SNAPSHOT_DEADLINE_MS });
      journal.put('snapshots', '', [...(journal.get('snapshots') ?? []), snapshot].slice(-SNAPSHOTS_KEPT));
    } catch (error) {
      this.log.debug(`The scheduled scan failed: ${messageOf(error)}`);
    }
  }
}
