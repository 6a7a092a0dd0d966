import { fork } from 'node:child_process';
import type { Reply } from '../../commands/reply.js';
import { CANCELLED, failure } from '../../commands/reply.js';
import { Refusal } from '../../core/errors.js';
import { formatDuration } from '../../core/units.js';
import type { Progress } from '../../core/work.js';
import { CANCEL_GRACE_MS, type FromChild, type Result, type Task, type ToChild } from './task.js';

export interface Supervision {
  signal: AbortSignal;
  deadlineMs: number;
  progress(progress: Progress): void;
}

/** Runs a Task in a child process. Never rejects: a profile that the child did not answer for gets a failure. */
export function runInChild(task: Task, { signal, deadlineMs, progress }: Supervision): Promise<Result[]> {
  if (signal.aborted) return Promise.resolve(task.targets.map(({ profile }) => ({ profile, reply: CANCELLED })));
  const child = fork(new URL('./child.js', import.meta.url), {
    // The child starts git and Hermes, which have no business with our tokens.
    env: Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith('KEEPER_'))),
    execArgv: [],
    cwd: '/',
    stdio: ['ignore', task.cwd ? 'inherit' : 'ignore', 'ignore', 'ipc'],
    // In a group of its own, Ctrl-C reaches it as a cancellation rather than as the death of a git mid-step.
    detached: true,
  });
  const send = (message: ToChild): unknown => child.connected && child.send(message, () => {});
  const results: Result[] = [];
  let timedOut = false;
  let killer: NodeJS.Timeout | undefined;

  const stop = (): void => {
    send({ cancel: true });
    killer ??= setTimeout(() => killGroup(child.pid), task.step === 'apply' ? CANCEL_GRACE_MS : 0);
  };
  const timer = setTimeout(() => {
    timedOut = true;
    stop();
  }, deadlineMs);
  signal.addEventListener('abort', stop);
  child.on('message', (message: FromChild) =>
    'result' in message ? results.push(message.result) : progress(message.progress),
  );
  send({ task });

  const unanswered = (cause: string): Reply => {
    if (timedOut) return failure(new Refusal(`It took over ${formatDuration(deadlineMs)}, and was stopped.`));
    if (signal.aborted) return CANCELLED;
    const after =
      task.step === 'apply' ? 'Nothing that was to be kept is lost. Run it again to finish.' : 'Nothing was changed.';
    return failure(new Refusal(`The job's process ended early (${cause}). ${after}`));
  };
  return new Promise((resolve) => {
    const end = (cause: string): void => {
      clearTimeout(timer);
      clearTimeout(killer);
      signal.removeEventListener('abort', stop);
      resolve(task.targets.map(({ profile }, index) => results[index] ?? { profile, reply: unanswered(cause) }));
    };
    child.on('error', (error) => end(error.message));
    child.on('close', (code, killedBy) => end(killedBy ?? `exit ${code}`));
  });
}

function killGroup(pid: number | undefined): void {
  try {
    if (pid) process.kill(-pid, 'SIGKILL');
  } catch {
    // It has just exited.
  }
}
