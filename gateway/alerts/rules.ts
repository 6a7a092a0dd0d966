/** When the rules run, and the little that they have to say: a bad line, a runaway log, and the summary. */
import { relative } from 'node:path';
import type { Log } from '../../adapters/adapter.js';
import { newRequest } from '../../commands/command.js';
import { summaryProbe } from '../../commands/probes.js';
import { code, command, type Line, line, type Reply, strong } from '../../commands/reply.js';
import { spelled } from '../../commands/rules/words.js';
import { reachesFloor, readFloorBytes } from '../../core/advisor/floor.js';
import { within } from '../../core/async.js';
import { logsOver } from '../../core/cleaners/logs.js';
import { type Rules, ruleOf } from '../../core/rules/rules.js';
import { readDisk } from '../../core/system/disk.js';
import { DAY, formatBytes, formatDuration, MINUTE } from '../../core/units.js';
import { type LocalHost, NOBODY } from '../host.js';
import { alertOf, Backoff, type Notifier } from './notifier.js';

/** How long a warning waits for a rule that may make it needless. */
const PATIENCE_MS = MINUTE;
const RUNAWAY = { cuts: 3, withinMs: 7 * DAY };
const SUMMARY_DEADLINE_MS = 5 * MINUTE;

export class RuleWatch {
  private readonly backoff = new Backoff();
  private running: Promise<void> | undefined;

  constructor(
    private readonly host: LocalHost,
    private readonly notifier: Notifier,
    private readonly log: Log,
  ) {}

  /** One check. The floor and the size rule are looked at every time, and the age rules run daily. */
  async enforce(rules: Rules): Promise<void> {
    if (this.running) return;
    const { root } = this.host.settings;
    const logs = ruleOf(rules, 'logs');
    const large = (): string[] => (logs ? logsOver(root, logs.bytes).map(({ path }) => relative(root, path)) : []);
    const atFloor = (): boolean =>
      reachesFloor(readFloorBytes(root, readDisk(root)), readDisk(root), this.host.state.samples(), Date.now());
    const before = large();
    const triggers: [name: string, holds: () => boolean, argv: string[]][] = [
      ['floor', atFloor, ['rules', 'run']],
      ['daily', () => this.isDue(rules), ['rules', 'run']],
      ['logs', () => large().some((path) => before.includes(path)), ['rules', 'run', 'logs']],
    ];
    const [name, holds, argv] =
      triggers.find(([each, isSo]) => {
        if (isSo()) return this.backoff.ready(each);
        this.backoff.note(each, true);
        return false;
      }) ?? [];
    if (!name || !holds || !argv) return;

    const run = async (): Promise<void> => {
      const startedAt = Date.now();
      const { outcome = 'done' } = await this.host.run(newRequest(argv), NOBODY);
      const wasCut = (this.host.journal.get('rule', 'logs')?.lastFreed?.at ?? 0) >= startedAt;
      // A log may be over its size again already. Any other run that leaves its cause standing is tried less often.
      this.backoff.note(name, name === 'logs' ? wasCut : !holds());
      if (wasCut) this.noteCuts(before);
      this.log.debug(`Scheduled rules run: ${outcome}`);
    };
    this.running = run()
      .catch(() => this.backoff.note(name, false))
      .finally(() => {
        this.running = undefined;
      });
    await within(PATIENCE_MS, this.running).catch(() => {});
  }

  async report(rules: Rules, trustsClock: boolean): Promise<void> {
    const { host, notifier } = this;
    const { settings, journal } = host;
    const say = (subject: string, gist: string, reply: Reply): Promise<void> =>
      notifier.once(subject, gist, () => alertOf(settings, subject, reply));
    const { problems } = rules;
    // Without the line numbers, which move as other lines are added.
    if (problems.length > 0)
      await say('rules', problems.join().replace(/line \d+/gi, ''), { blocks: problems.slice(0, 3) });
    else await notifier.withdraw('rules');
    if (!trustsClock) return;

    for (const [path, cuts] of journal.all('cuts')) {
      const [first = 0, last = 0] = [cuts[0], cuts.at(-1)];
      if (Date.now() - last > RUNAWAY.withinMs) {
        journal.put('cuts', path, undefined);
        await notifier.withdraw(`log ${path}`);
      } else if (cuts.length === RUNAWAY.cuts && last - first < RUNAWAY.withinMs) {
        const blocks = [
          line`${code(path)} ${strong('keeps growing:')} it was cut ${RUNAWAY.cuts} times in ${formatDuration(last - first)}.`,
          'Your rule goes on cutting it. Its last lines should say what is wrong.',
        ];
        await say(`log ${path}`, 'told', { blocks });
      }
    }
    await this.summarize(rules);
  }

  private isDue({ rules }: Rules): boolean {
    const runs = this.host.state.ruleRuns();
    return rules.some(({ name, value, type }) => {
      const run = runs.get(name);
      return (
        ['files', 'slim', 'sessions'].includes(type) && (run?.value !== value || Math.abs(Date.now() - run.at) >= DAY)
      );
    });
  }

  private noteCuts(paths: string[]): void {
    const { journal } = this.host;
    for (const path of paths)
      journal.put('cuts', path, [...(journal.get('cuts', path) ?? []), Date.now()].slice(-RUNAWAY.cuts));
  }

  private async summarize(rules: Rules): Promise<void> {
    const { host, notifier } = this;
    const { settings, journal, state } = host;
    const everyMs = ruleOf(rules, 'summary')?.everyMs;
    const since = journal.get('summary');
    if (!everyMs) return journal.update('summary', '', undefined);
    if (since === undefined || since > Date.now()) return void journal.put('summary', '', Date.now());
    if (Date.now() - since < everyMs) return;

    const delivered = await notifier.send('summary', async () => {
      const options = { args: [`${everyMs}`], deadlineMs: SUMMARY_DEADLINE_MS };
      const reply = await state
        .probe(summaryProbe, { name: 'default', home: settings.root }, options)
        .catch((): Reply => ({ blocks: [line`The disk could not be measured: try ${command('disk')}.`] }));
      const freed = rules.rules.flatMap((rule): Line[] => {
        const bytes = state.ruleRuns().get(rule.name)?.unreportedBytes;
        return bytes ? [`• ${formatBytes(bytes)}: ${spelled(rule)}`] : [];
      });
      const blocks = [
        ...reply.blocks,
        ...(freed.length > 0 ? ['The rules freed:', ...freed] : ['The rules had nothing to free.']),
      ];
      return alertOf(settings, 'summary', { ...reply, blocks });
    });
    if (delivered.length === 0) return;
    journal.put('summary', '', Date.now());
    journal.putAll(
      'rule',
      [...state.ruleRuns()].map(([name, run]) => [name, { ...run, unreportedBytes: 0 }]),
    );
  }
}
