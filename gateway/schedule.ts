/** The one scheduler. It runs each rule that is due, as a Request with no asker, and says nothing. */
import { relative } from 'node:path';
import type { Log } from '../adapters/adapter.js';
import { lookAtHermes } from '../commands/autoprune/status.js';
import { newRequest } from '../commands/command.js';
import { isActive } from '../commands/jobs.js';
import { gistOf } from '../commands/reply.js';
import { within } from '../core/async.js';
import { logsOver } from '../core/cleaners/logs.js';
import { messageOf } from '../core/errors.js';
import { readPolicy } from '../core/home/policy.js';
import { listProfiles } from '../core/home/profiles.js';
import { goesByClock, hasCause, isDue, settled } from '../core/rules/due.js';
import type { Rule } from '../core/rules/rules.js';
import { standingRules } from '../core/rules/standing.js';
import { HOUR, MINUTE } from '../core/units.js';
import { type LocalHost, NOBODY } from './host.js';

/** How long a warning waits for a rule that may make it needless. */
const PATIENCE_MS = MINUTE;
const CUTS_REMEMBERED = 3;

export class Schedule {
  private readonly startedAt = Date.now();
  private running: Promise<void> | undefined;

  constructor(
    private readonly host: LocalHost,
    private readonly log: Log,
  ) {}

  /** One check. It waits a while for the rules that it starts. Beside another job they would only wait, so none starts. */
  async check(trustsClock: boolean): Promise<void> {
    if (this.running || this.host.state.listJobs().some(isActive)) return;
    this.running = this.runDue(trustsClock)
      .catch((error) => this.log.debug(`The rules could not be run: ${messageOf(error)}`))
      .finally(() => {
        this.running = undefined;
      });
    await within(PATIENCE_MS, this.running).catch(() => {});
  }

  private async runDue(trustsClock: boolean): Promise<void> {
    const { settings, state } = this.host;
    let atFloor = false;
    for (const rule of standingRules(settings).filter((each) => trustsClock || !goesByClock(each))) {
      const [last, now] = [state.lastRun(rule), Date.now()];
      const times = { now, startedAt: this.startedAt, checkIntervalMs: settings.checkIntervalMs };
      if (!hasCause(rule, settings, state.samples(), now)) {
        if (last) state.saveRun(rule, settled(last));
      } else if (isDue(rule, last, times) || (atFloor && goesByClock(rule))) {
        if (rule.type === 'copy-ahead' && !(await this.hermesPrunes(rule))) continue;
        atFloor ||= rule.type === 'free';
        await this.run(rule);
      }
    }
  }

  /** With no key set, few releases do. A look at the store takes no lock and is no job, so it comes first. */
  private async hermesPrunes(rule: Rule): Promise<boolean> {
    const { settings, state } = this.host;
    const profile = listProfiles(settings.root).find(({ name }) => name === rule.profile);
    if (!profile) return false;
    if (readPolicy(settings, profile).hermesPrunes) return true;
    return (await lookAtHermes(state, profile, 6 * HOUR))?.lastPrunedAt !== undefined;
  }

  private async run(rule: Rule): Promise<void> {
    const { settings, state, journal } = this.host;
    const large = rule.type === 'logs' ? logsOver(settings.root, rule.bytes, rule) : [];
    const before = state.lastRun(rule);
    const argv = ['rules', 'run', ...rule.name.split(' '), ...(rule.profile ? ['--profile', rule.profile] : [])];
    const reply = await this.host.run(newRequest(argv), NOBODY);
    this.log.debug(`Scheduled ${argv.join(' ')}: ${reply.outcome ?? 'done'}`);

    const after = state.lastRun(rule);
    // A job that never came to its rule reports nothing, as when its process could not start.
    if (after?.at === before?.at && reply.outcome && reply.outcome !== 'done') {
      const outcome = reply.outcome === 'partial' ? 'cancelled' : 'failed';
      state.noteRun({
        rule,
        outcome,
        summary: outcome === 'failed' ? gistOf(reply) : 'It was cancelled.',
        releasedBytes: 0,
      });
    }
    if (after?.lastFreed?.at === before?.lastFreed?.at) return;
    for (const path of large.map((log) => relative(settings.root, log.path)))
      journal.put('cuts', path, [...(journal.get('cuts', path) ?? []), Date.now()].slice(-CUTS_REMEMBERED));
  }
}
