/** A chat with the bot in a terminal. Each line runs as it is typed, so `jobs cancel` never waits behind a job. */
import pLimit from 'p-limit';
import { hasTerminal, onInterrupt, progressBar } from '../../adapters/terminal/output.js';
import { type Keyboard, Screen } from '../../adapters/terminal/screen.js';
import type { Input } from '../../commands/command.js';
import { terminalRequest } from '../../commands/command.js';
import { splitWords } from '../../commands/input/words.js';
import { invocationOf } from '../../commands/registry.js';
import { code, command, failure, line, type Reply } from '../../commands/reply.js';
import { type Repeating, repeat } from '../../core/async.js';
import { UsageError } from '../../core/errors.js';
import { listProfiles } from '../../core/home/profiles.js';
import { readDisk } from '../../core/system/disk.js';
import { SECOND } from '../../core/units.js';
import { Notifier, replyOf, screenAudience } from '../alerts/notifier.js';
import { Question } from '../alerts/question.js';
import { isRootless } from '../enter-root.js';
import type { Listener, LocalHost } from '../host.js';
import { Journal } from '../journal.js';
import { loadSettings, type Settings } from '../settings.js';
import { VERSION } from '../version.js';
import { GO_AHEAD, NO, openTerminal, reachOf, type Terminal, UNCHANGED, withKeys, YES } from './terminal.js';

/** What the other surfaces put before a command. */
const PREFIX = /^(\/?(hermes-keeper|hermes|keeper)(\s+|$)|\/)/i;

export async function run(input: Input): Promise<number> {
  const settings = loadSettings(input.values);
  if (!hasTerminal()) {
    throw new UsageError(
      'The console needs a terminal. Without one, run a single command such as "hermes-keeper disk", or the bot with "hermes-keeper serve".',
    );
  }
  const { host, close } = await openTerminal(settings, isRootless(settings) ? 'none' : 'local');
  let checks: Repeating | undefined;
  await new Promise<void>((ended) => {
    const { screen } = new Console(settings, ended);
    onInterrupt(() => screen.close());
    screen.say({
      blocks: [
        line`hermes-keeper ${VERSION}, on ${code(settings.root)}.`,
        line`${command('disk')} shows what fills the disk, ${command('help')} lists the commands, ${command('exit')} leaves.`,
      ],
    });
    checks = host && watchQuestion(host, screen);
  });
  await Promise.all([checks?.stop(), close()]);
  return 0;
}

/** Shows the question once for each profile, and keeps a line of it pinned until it is answered, on any surface. */
function watchQuestion(host: LocalHost, screen: Screen): Repeating {
  const shown = new Set<string>();
  const audience = screenAudience('terminal', (alert) => {
    const [profile] = alert.profiles;
    if (!profile) screen.pin(alert.subject);
    if (!profile || shown.has(alert.subject)) return true;
    shown.add(alert.subject);
    const option = alert.question?.namesProfiles ? ` --profile ${profile.name}` : '';
    screen.pin(alert.subject, `! Low disk, sessions.auto_prune not set: /autoprune on|off|later${option}`);
    screen.say(replyOf(alert));
    return true;
  });
  const notifier = new Notifier(new Journal(), audience);
  const question = new Question(host, notifier);
  const check = async (): Promise<void> => {
    for (const profile of listProfiles(host.settings.root)) await question.check([profile], readDisk(profile.home));
  };
  // A root that cannot be read is reported by the next command, not every second.
  const checks = repeat(SECOND, () => check().catch(() => {}));
  return {
    stop() {
      notifier.stop();
      return checks.stop();
    },
  };
}

class Console implements Keyboard {
  readonly screen = new Screen(this);
  private readonly commands = new Set<Promise<void>>();
  private readonly terminals = new Set<Terminal>();
  /** One plan at a time, so that a "y" can only mean the plan above it. */
  private readonly onePlan = pLimit(1);
  private answer: ((typed: string) => void) | undefined;
  private ending = false;

  constructor(
    private readonly settings: Settings,
    private readonly onEnd: () => void,
  ) {}

  line(text: string): void {
    const isAnswer = this.answer && (YES.test(text) || NO.test(text) || /^\d$/.test(text));
    // A plan may arrive while another command is being typed. That declines it, and the command still runs.
    this.answer?.(isAnswer ? text : '');
    if (isAnswer || text === '') return;
    if (/^\/?(exit|quit)$/i.test(text)) {
      this.screen.close();
      return;
    }
    const running: Promise<void> = this.take(text)
      .catch(failure)
      .then((reply) => this.screen.say(reply))
      .finally(() => this.commands.delete(running));
    this.commands.add(running);
  }

  interrupt(): void {
    if (this.answer) this.answer('');
    else if (this.commands.size > 0) this.cancel();
    else this.screen.close();
  }

  closed(): void {
    this.ending = true;
    this.answer?.('');
    this.cancel();
    void Promise.all(this.commands).then(this.onEnd);
  }

  private cancel(): void {
    for (const terminal of this.terminals) void terminal.close();
  }

  private async ask(plan: Reply): Promise<string> {
    if (this.ending) return '';
    this.screen.say(withKeys(plan));
    this.screen.setPrompt(GO_AHEAD);
    return new Promise((resolve) => {
      this.answer = (typed) => {
        this.answer = undefined;
        this.screen.setPrompt();
        resolve(typed);
      };
    });
  }

  private async take(text: string): Promise<Reply> {
    const request = terminalRequest(splitWords(text.replace(PREFIX, '')));
    const { command, input } = invocationOf(request);
    const shellOnly = ['home', 'settings', 'json'].find((name) => input.values[name] || input.flags.includes(name));
    if (command.kind === 'program' || shellOnly)
      throw new UsageError(
        `${shellOnly ? `--${shellOnly}` : command.name} is for a shell. Type exit to get back to one.`,
      );

    const terminal = await openTerminal(this.settings, reachOf(command, input, this.settings));
    this.terminals.add(terminal);
    const bar = crypto.randomUUID();
    const listener: Listener = {
      progress: (progress) => this.screen.pin(bar, progressBar(progress, process.stdout.columns)),
      notice: (reply) => this.screen.say(reply),
    };
    const ask = (plan: Reply): Promise<string> => {
      this.screen.pin(bar);
      return this.onePlan(() => this.ask(plan));
    };
    try {
      return this.ending ? UNCHANGED : await terminal.run(request, listener, ask);
    } finally {
      this.screen.pin(bar);
      this.terminals.delete(terminal);
      await terminal.close();
    }
  }
}
