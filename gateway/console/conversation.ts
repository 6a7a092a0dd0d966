import { GO_AHEAD, NO, UNCHANGED, YES } from '../../adapters/terminal/answers.js';
import { progressBar } from '../../adapters/terminal/output.js';
import { type Keyboard, Screen } from '../../adapters/terminal/screen.js';
import { parse } from '../../commands/input/parse.js';
import { splitWords } from '../../commands/input/words.js';
import { PROGRAMS } from '../../commands/programs.js';
import { COMMANDS } from '../../commands/registry.js';
import type { Reply } from '../../commands/reply.js';
import { failure } from '../../commands/reply.js';
import { oneAtATime } from '../../core/async.js';
import { UsageError } from '../../core/errors.js';
import { type Listener, newId } from '../host/call.js';
import type { Settings } from '../settings.js';
import { openTerminalDesk, reachOf, type TerminalDesk } from '../terminal-desk.js';

/** What the other surfaces put before a command. */
const PREFIX = /^(\/?(hermes-keeper|hermes|keeper)(\s+|$)|\/)/i;

/** Runs each line as it is typed, so that `autoprune off` or `jobs cancel` never waits behind a job. */
export class Conversation implements Keyboard {
  readonly screen = new Screen(this);
  private readonly turns = new Set<Promise<void>>();
  private readonly desks = new Set<TerminalDesk>();
  private answer: ((agreed: boolean) => void) | undefined;
  private ending = false;

  /** One plan at a time, so that a "y" can only mean the plan above it. */
  private readonly agrees = oneAtATime(async (plan: Reply): Promise<boolean> => {
    if (this.ending) return false;
    this.screen.say(plan);
    this.screen.setPrompt(GO_AHEAD);
    return new Promise((resolve) => {
      this.answer = (agreed) => {
        this.answer = undefined;
        this.screen.setPrompt();
        resolve(agreed);
      };
    });
  });

  constructor(
    private readonly settings: Settings,
    private readonly onEnd: () => void,
  ) {}

  line(text: string): void {
    const isAnswer = this.answer && (YES.test(text) || NO.test(text));
    // A plan may arrive while another command is being typed. That declines it, and the command still runs.
    this.answer?.(YES.test(text));
    if (isAnswer || text === '') return;
    if (/^\/?(exit|quit)$/i.test(text)) {
      this.screen.close();
      return;
    }
    const turn: Promise<void> = this.take(text)
      .catch(failure)
      .then((reply) => this.screen.say(reply))
      .finally(() => this.turns.delete(turn));
    this.turns.add(turn);
  }

  interrupt(): void {
    if (this.answer) this.answer(false);
    else if (this.turns.size > 0) this.cancel();
    else this.screen.close();
  }

  closed(): void {
    this.ending = true;
    this.answer?.(false);
    this.cancel();
    void Promise.all(this.turns).then(this.onEnd);
  }

  private cancel(): void {
    for (const desk of this.desks) void desk.close();
  }

  private async take(text: string): Promise<Reply> {
    const argv = splitWords(text.replace(PREFIX, ''));
    const { command, input } = parse(argv, [...COMMANDS, ...PROGRAMS], 'terminal');
    const shellOnly = ['home', 'settings', 'json'].find((name) => input.values[name] || input.flags.includes(name));
    if (command.kind === 'program' || shellOnly)
      throw new UsageError(
        `${shellOnly ? `--${shellOnly}` : command.name} is for a shell. Type exit to get back to one.`,
      );

    const desk = await openTerminalDesk(this.settings, reachOf(command, input, this.settings));
    this.desks.add(desk);
    const bar = newId();
    const listener: Listener = {
      progress: (progress) => this.screen.pin(bar, progressBar(progress, process.stdout.columns)),
      notice: (reply) => this.screen.say(reply),
    };
    try {
      if (this.ending) return UNCHANGED;
      const { reply, confirm } = await desk.run(argv, listener);
      this.screen.pin(bar);
      if (!confirm) return reply;
      return (await this.agrees(reply)) ? (await confirm(listener)).reply : UNCHANGED;
    } finally {
      this.screen.pin(bar);
      this.desks.delete(desk);
      await desk.close();
    }
  }
}
