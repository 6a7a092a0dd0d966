import { createInterface } from 'node:readline';
import type { Ending, Reply } from '../../commands/reply.js';
import type { Progress } from '../../core/work.js';
import { harmless, plainText, terminalSpelling } from '../text.js';
import { isError, render } from './render.js';

export const EXIT_CODES: Record<Ending, number> = { done: 0, failed: 1, usage: 2, partial: 3 };

const BAR_CELLS = 20;
const CLEAR_LINE = '\r\x1b[K';

export function progressBar({ step, done, total }: Progress, columns: number): string {
  const share = done !== undefined && total ? Math.min(1, done / total) : undefined;
  const bar =
    share === undefined ? '' : `${'█'.repeat(share * BAR_CELLS).padEnd(BAR_CELLS, '░')} ${Math.floor(share * 100)}% `;
  return `${bar}${harmless(step)}`.slice(0, Math.max(BAR_CELLS, columns - 1));
}

/** Redraws one line of standard error, if that is a terminal. */
export function showProgress(progress: Progress): void {
  if (process.stderr.isTTY) process.stderr.write(CLEAR_LINE + progressBar(progress, process.stderr.columns || 80));
}

/** A reply goes to standard output, unless the command wrote its result there, or it is an error and not JSON. */
export function print(reply: Reply, json = false): void {
  if (process.stderr.isTTY) process.stderr.write(CLEAR_LINE);
  const stream = reply.usedStdout || (isError(reply) && !json) ? process.stderr : process.stdout;
  const text = json
    ? JSON.stringify(
        { outcome: reply.outcome ?? 'done', ...reply.data, text: plainText(reply, terminalSpelling) },
        null,
        2,
      )
    : render(reply, terminalSpelling, stream);
  stream.write(`${text}\n`);
}

export function hasTerminal(): boolean {
  return Boolean(process.stdin.isTTY && process.stdout.isTTY);
}

/** One line from the user, in lower case. Undefined after Ctrl-C or Ctrl-D, or once `signal` is aborted. */
export function prompt(question: string, signal?: AbortSignal): Promise<string | undefined> {
  const lines = createInterface({ input: process.stdin, output: process.stdout, signal });
  return new Promise((resolve) => {
    let answer: string | undefined;
    lines.on('close', () => {
      if (answer === undefined) process.stdout.write('\n');
      resolve(answer);
    });
    lines.question(question, (typed) => {
      answer = typed.trim().toLowerCase();
      lines.close();
    });
  });
}

/** Ctrl-C, a request to stop, or the terminal closing. A second Ctrl-C ends the process at once. */
export function onInterrupt(handle: () => void): void {
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.once(signal, handle);
}
