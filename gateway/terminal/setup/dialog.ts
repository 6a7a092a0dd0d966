/** Setup's questions. With no terminal none is asked: the answers come from flags. */
import * as clack from '@clack/prompts';
import { hasTerminal } from '../../../adapters/terminal/output.js';
import { harmless } from '../../../adapters/text.js';
import { UsageError } from '../../../core/errors.js';

// Ctrl-D would close the input, and leave its question waiting for ever.
clack.updateSettings({ aliases: { '\x04': 'cancel' } });

export class Cancelled extends Error {}

export interface Prompt {
  message: string;
  /** The option that answers it in a script, without dashes. */
  flag: string;
}

async function answerTo<T>(prompt: Promise<T | typeof clack.CANCEL_SYMBOL>): Promise<T> {
  const answer = await prompt;
  if (clack.isCancel(answer)) throw new Cancelled();
  return answer;
}

export class Dialog {
  readonly interactive: boolean;
  private readonly yes: boolean;
  private readonly output: NodeJS.WriteStream;

  constructor(flags: string[]) {
    const json = flags.includes('json');
    this.yes = flags.includes('yes');
    this.interactive = hasTerminal() && !this.yes && !json;
    this.output = json ? process.stderr : process.stdout;
  }

  begin(title: string): void {
    if (this.interactive) clack.intro(title);
  }

  say(kind: 'info' | 'success' | 'warn', ...lines: string[]): void {
    const text = lines.map(harmless).join('\n');
    if (this.interactive) clack.log[kind](text);
    else this.output.write(`${text}\n`);
  }

  /** With no border beside it, so that it can be copied. */
  show(...lines: string[]): void {
    this.output.write(`\n${lines.map(harmless).join('\n')}\n\n`);
  }

  /** In a script it is yes only with `--yes`. */
  async confirm(message: string, initialValue = true): Promise<boolean> {
    return this.interactive ? answerTo(clack.confirm({ message, initialValue })) : this.yes;
  }

  /** The first choice is the default. A script gets it too, unless the question names a flag. */
  async choose<T>(question: Prompt | string, choices: { value: T; label: string }[]): Promise<T> {
    const [first] = choices;
    if (first && (choices.length === 1 || (!this.interactive && typeof question === 'string'))) return first.value;
    const message = typeof question === 'string' ? question : this.open(question);
    const options = choices.map(({ label }, value) => ({ value, label: harmless(label) }));
    const index = await answerTo(clack.select({ message, options }));
    return (choices[index] as { value: T }).value;
  }

  /** Asks until `take` accepts the answer. What it throws is shown as the complaint. */
  async ask(question: Prompt & { secret?: boolean }, take: (answer: string) => void): Promise<void> {
    const validate = (typed = ''): string | undefined => {
      if (!typed.trim()) return 'This is needed. Ctrl-C leaves setup, and changes nothing.';
      try {
        take(typed.trim());
        return undefined;
      } catch (error) {
        return (error as Error).message;
      }
    };
    const message = this.open(question);
    await answerTo(
      question.secret ? clack.password({ message, validate, clearOnError: true }) : clack.text({ message, validate }),
    );
  }

  private open({ message, flag }: Prompt): string {
    if (!this.interactive) throw new UsageError(`Pass --${flag}, or run setup in a terminal to be asked: ${message}`);
    return message;
  }
}
