/** The little that the rules have to say, each once: a bad line, a failure, a doubted clock, a runaway log, the summary. */
import { clockQuestion } from '../../commands/clock.js';
import { inWords } from '../../commands/findings.js';
import { expiringProbe, summaryProbe } from '../../commands/probes.js';
import { code, command, type Line, line, type Reply, strong } from '../../commands/reply.js';
import { inProfile, spelled } from '../../commands/rules/words.js';
import { attempt } from '../../core/errors.js';
import { deletesByAge, stuckRules } from '../../core/health/findings.js';
import { soonExpiring } from '../../core/history/trash/files.js';
import { listProfiles } from '../../core/home/profiles.js';
import { type Rules, readRules, ruleOf } from '../../core/rules/rules.js';
import { standingRules } from '../../core/rules/standing.js';
import { count, DAY, formatBytes, formatDate, formatDuration, HOUR, MINUTE } from '../../core/units.js';
import type { LocalHost } from '../host.js';
import { alertOf, type Notifier } from './notifier.js';

const RUNAWAY = { cuts: 3, withinMs: 7 * DAY };
const SUMMARY_DEADLINE_MS = 5 * MINUTE;

export class RuleAlerts {
  constructor(
    private readonly host: LocalHost,
    private readonly notifier: Notifier,
  ) {}

  /** One check. `doubt` is the last time that was trusted, if the clock is in doubt. */
  async check(rules: Rules, doubt: number | undefined): Promise<void> {
    const { problems } = rules;
    // Without the line numbers, which move as other lines are added.
    if (problems.length > 0)
      await this.say('rules', problems.join().replace(/line \d+/gi, ''), { blocks: problems.slice(0, 3) });
    else await this.notifier.withdraw('rules');
    await this.sayStuck();
    await this.askToKeep();
    if (doubt !== undefined) {
      if (deletesByAge(this.host.settings)) await this.say('clock', `${doubt}`, clockQuestion(doubt, Date.now()));
      return;
    }
    await this.notifier.withdraw('clock');
    await this.sayRunaways();
    await this.summarize(rules);
  }

  /** It goes to the home channel of the profile that it is about, or else to that of any. */
  private say(subject: string, gist: string, reply: Reply, about?: string): Promise<void> {
    const { settings } = this.host;
    const profiles = listProfiles(settings.root);
    const own = profiles.filter(({ name }) => name === about);
    return this.notifier.once(subject, gist, () => alertOf(settings, subject, reply, [...own, ...profiles]));
  }

  private async sayStuck(): Promise<void> {
    const { settings, state, journal } = this.host;
    const several = listProfiles(settings.root).length > 1;
    const subjects = new Set<string>();
    for (const finding of stuckRules(settings, (rule) => state.lastRun(rule))) {
      const { kind, rule, cause } = finding;
      const isPause = kind === 'paused' && rule.type === 'auto-prune';
      const subject = `${isPause ? 'pause' : `trouble ${rule.name}`} ${rule.profile ?? ''}`.trim();
      const { detail, fix } = inWords(finding, Date.now(), several);
      subjects.add(subject);
      // A failure is said once until the rule has succeeded again, since its words change from one try to the next.
      await this.say(
        subject,
        kind === 'paused' ? cause.replace(/[\d,]+ conversations?/, '') : kind,
        { blocks: [detail], footer: [fix] },
        rule.profile,
      );
    }
    for (const subject of journal.all('told').keys())
      if (/^(trouble|pause) /.test(subject) && !subjects.has(subject)) await this.notifier.withdraw(subject);
  }

  /** Once ever, before the first copy of a person's own conversation expires. */
  private async askToKeep(): Promise<void> {
    const { settings, state, journal } = this.host;
    const profiles = listProfiles(settings.root);
    for (const profile of profiles) {
      if (journal.get('told', 'keep')) return;
      const files = attempt(() => soonExpiring(settings, profile, Date.now())) ?? [];
      // The answer holds for as long as these are the files.
      const options = { args: [`${files[0]?.trashedAt}`], maxAgeMs: 6 * HOUR, deadlineMs: SUMMARY_DEADLINE_MS };
      const found =
        files.length > 0 ? await state.probe(expiringProbe, profile, options).catch(() => undefined) : undefined;
      if (!found) continue;
      const isOwn = readRules(settings.root).rules.some(
        (rule) => rule.name === 'trash' && rule.profile === profile.name,
      );
      const argv = ['rules', 'set', 'trash', 'forever', ...(isOwn ? ['--profile', profile.name] : [])];
      const what = `${count(found.conversations, 'conversation')}${profiles.length > 1 ? ` of profile ${profile.name}` : ''}`;
      const blocks = [
        line`${strong('Keep old conversations for ever?')} The trash has the only copy of ${what}, and that starts to expire on ${formatDate(found.firstAt)}.`,
        line`To keep them: ${command(argv.join(' '))}. This is asked only once.`,
      ];
      await this.say('keep', 'asked', { blocks, offers: [{ label: 'Keep for ever', argv }] }, profile.name);
    }
  }

  private async sayRunaways(): Promise<void> {
    const { journal } = this.host;
    for (const [path, cuts] of journal.all('cuts')) {
      const [first = 0, last = 0] = [cuts[0], cuts.at(-1)];
      if (Date.now() - last > RUNAWAY.withinMs) {
        journal.put('cuts', path, undefined);
        await this.notifier.withdraw(`log ${path}`);
      } else if (cuts.length === RUNAWAY.cuts && last - first < RUNAWAY.withinMs) {
        const blocks = [
          line`${code(path)} ${strong('keeps growing:')} it was cut ${RUNAWAY.cuts} times in ${formatDuration(last - first)}.`,
          'Your rule goes on cutting it. Its last lines should say what is wrong.',
        ];
        await this.say(`log ${path}`, 'told', { blocks });
      }
    }
  }

  private async summarize(rules: Rules): Promise<void> {
    const { settings, journal, state } = this.host;
    const everyMs = ruleOf(rules, 'summary')?.everyMs;
    const since = journal.get('summary');
    if (!everyMs) return journal.update('summary', '', undefined);
    const runs = standingRules(settings).map((rule) => ({ rule, run: state.lastRun(rule) }));
    if (since === undefined || since > Date.now()) return void journal.put('summary', '', Date.now());
    if (Date.now() - since < everyMs) return;

    const delivered = await this.notifier.send('summary', async () => {
      const options = { args: [`${everyMs}`], deadlineMs: SUMMARY_DEADLINE_MS };
      const reply = await state
        .probe(summaryProbe, { name: 'default', home: settings.root }, options)
        .catch((): Reply => ({ blocks: [line`The disk could not be measured: try ${command('disk')}.`] }));
      const freed = runs.flatMap(({ rule, run }): Line[] =>
        run?.unreportedBytes
          ? [`• ${formatBytes(run.unreportedBytes)}: ${spelled(rule)}${inProfile(rule, settings)}`]
          : [],
      );
      const blocks = [
        ...reply.blocks,
        ...(freed.length > 0 ? ['The rules freed:', ...freed] : ['The rules had nothing to free.']),
      ];
      return alertOf(settings, 'summary', { ...reply, blocks });
    });
    if (delivered.length === 0) return;
    journal.put('summary', '', Date.now());
    for (const { rule, run } of runs) {
      const { unreportedBytes = 0, ...now } = state.lastRun(rule) ?? { at: 0 };
      if (run)
        state.saveRun(rule, { ...now, unreportedBytes: Math.max(0, unreportedBytes - (run.unreportedBytes ?? 0)) });
    }
  }
}
