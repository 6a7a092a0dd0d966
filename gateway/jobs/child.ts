/** The short-lived process in which every read and job runs. It takes one Task, reports, and exits. */

import type { Progress } from '../../core/work.js';
import { perform } from './perform.js';
import { CANCEL_GRACE_MS, type FromChild, type Task, type ToChild } from './task.js';

const PROGRESS_EVERY_MS = 100;

const cancellation = new AbortController();
let last = { step: '', at: 0 };

function send(message: FromChild): Promise<void> {
  return new Promise((sent) => process.send?.(message, () => sent()));
}

function progress(update: Progress): void {
  if (update.step === last.step && Date.now() - last.at < PROGRESS_EVERY_MS) return;
  last = { step: update.step, at: Date.now() };
  void send({ progress: update });
}

async function run(task: Task): Promise<never> {
  for await (const result of perform(task, cancellation.signal, progress)) await send({ result });
  process.exit();
}

process.on('message', (message: ToChild) => {
  if ('task' in message) void run(message.task);
  else cancellation.abort();
});
for (const signal of ['SIGTERM', 'SIGINT']) process.on(signal, () => cancellation.abort());
// With its parent gone nobody could cancel it or hear its receipt, so it stops at the next safe point.
process.on('disconnect', () => {
  cancellation.abort();
  setTimeout(() => process.exit(1), CANCEL_GRACE_MS).unref();
});
