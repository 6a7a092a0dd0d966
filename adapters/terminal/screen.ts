import { clearScreenDown, createInterface, cursorTo, type Interface, type Key, moveCursor } from 'node:readline';
import type { Reply } from '../../commands/reply.js';
import { harmless } from '../text.js';
import { render } from './render.js';

const PROMPT = 'keeper> ';

export interface Keyboard {
  line(text: string): void;
  /** Ctrl-C on an empty line. */
  interrupt(): void;
  closed(): void;
}

/** A chat in a terminal: replies scroll by, while pinned lines and whatever is being typed stay at the bottom. */
export class Screen {
  private readonly out = process.stdout;
  private readonly lines: Interface;
  private readonly pinned = new Map<string, string>();
  private label = PROMPT;
  private open = true;
  private drawn = false;

  constructor(keyboard: Keyboard) {
    this.lines = createInterface({ input: process.stdin, output: this.out, prompt: PROMPT });
    // Ahead of readline, so that the pinned lines do not scroll away with the line that is entered.
    process.stdin.prependListener('keypress', (_, { name }: Key) => {
      if (name === 'return' || name === 'enter') this.draw([]);
    });
    this.lines.on('line', (text) => {
      this.draw();
      keyboard.line(text.trim());
    });
    this.lines.on('SIGINT', () => {
      if (this.lines.line === '') return keyboard.interrupt();
      this.lines.write('', { ctrl: true, name: 'e' });
      this.lines.write('', { ctrl: true, name: 'u' });
    });
    this.lines.on('close', () => {
      this.erase();
      this.open = false;
      keyboard.closed();
    });
  }

  say(reply: Reply): void {
    this.erase();
    this.out.write(`${render(reply, consoleSpelling, this.out)}\n\n`);
    this.draw();
  }

  /** Keeps a line above the prompt, in place of the earlier one with this key. No text takes it down. */
  pin(key: string, text?: string): void {
    if (text === undefined) this.pinned.delete(key);
    else this.pinned.set(key, harmless(text));
    this.draw();
  }

  /** Shows a question in place of the usual prompt. No question puts that back. */
  setPrompt(label = PROMPT): void {
    this.label = label;
    this.draw();
  }

  close(): void {
    if (this.open) this.lines.close();
  }

  private draw(pinned = [...this.pinned.values()]): void {
    if (!this.open) return;
    this.erase();
    this.lines.setPrompt([...pinned, this.label].join('\n'));
    this.lines.prompt(true);
    this.drawn = true;
  }

  private erase(): void {
    if (!this.drawn) return;
    moveCursor(this.out, 0, -this.lines.getCursorPos().rows);
    cursorTo(this.out, 0);
    clearScreenDown(this.out);
    // Readline would go up again by its own count of the rows, which also misses those that a paste added.
    Object.assign(this.lines, { prevRows: 0 });
    this.drawn = false;
  }
}

function consoleSpelling(command: string): string {
  return `/${command}`;
}
