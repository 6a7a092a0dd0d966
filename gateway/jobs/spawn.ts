/**
 * Every slow read and every job runs in a short-lived child process. SQLite calls block, and closing a stray descriptor
 * drops a process's locks on the file, so the service itself never opens `state.db`.
 */
import { type ChildProcess, fork } from 'node:child_process';
import type { Input, Proposal, Request } from '../../commands/command.js';
import { CANCELLED, failure, type Reply } from '../../commands/reply.js';
import type { History } from '../../core/advisor/history.js';
import type { Outcome } from '../../core/cleaner.js';
import { codeOf, messageOf, Refusal } from '../../core/errors.js';
import type { Profile } from '../../core/home/profiles.js';
import { formatDuration, MINUTE } from '../../core/units.js';
import type { Progress, RootSettings } from '../../core/work.js';

/** How long a cancelled job gets to reach a safe point, which may be the end of a huge conversation. */
export const CANCEL_GRACE_MS = 10 * MINUTE;

export interface Target {
  profile: Profile;
  /** A confirmed plan. Without one, a job makes its own first. */
  plan?: unknown;
}

/** A Request, with what its host has worked out and what a child cannot know. */
export interface Task {
  request: Request;
  command: string;
  input: Input;
  targets: Target[];
  /** False for a read, a probe, and a plan that is only shown. */
  applies: boolean;
  settings: RootSettings;
  /** Set only for a request from this machine's own terminal. */
  cwd?: string;
  history: History;
}

export interface Result extends Target, Proposal<unknown> {
  /** Set if a plan was applied, even in part. */
  outcome?: Outcome;
  /** What a probe found. */
  found?: unknown;
}

export type ToChild = { task: Task } | { cancel: true };
export type FromChild = { progress: Progress } | { result: Result };

interface Supervision {
  /** If its reason is a Refusal, that is the reply. */
  signal: AbortSignal;
  deadlineMs: number;
  progress(progress: Progress): void;
}

/** Never rejects: a profile that the child did not answer for gets a failure. */
export async function runInChild(task: Task, { signal, deadlineMs, progress }: Supervision): Promise<Result[]> {
  const results: Result[] = [];
  const rest = (reply: Reply): Result[] =>
    task.targets.map(({ profile }, index) => results[index] ?? { profile, reply });
  const stopped = (): Reply => (signal.reason instanceof Refusal ? failure(signal.reason) : CANCELLED);
  const unstarted = (error: unknown): Reply =>
    failure(new Refusal(`A process could not be started (${codeOf(error) ?? messageOf(error)}), so nothing was done.`));
  if (signal.aborted) return rest(stopped());
  let child: ChildProcess;
  try {
    child = startChild(task);
  } catch (error) {
    return rest(unstarted(error));
  }

  const send = (message: ToChild): unknown => child.connected && child.send(message, () => {});
  let timedOut = false;
  let killer: NodeJS.Timeout | undefined;
  const stop = (): void => {
    send({ cancel: true });
    killer ??= setTimeout(() => killGroup(child.pid), task.applies ? CANCEL_GRACE_MS : 0);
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

  const unanswered = await new Promise<Reply>((resolve) => {
    child.on('error', (error) => resolve(unstarted(error)));
    child.on('close', (code, killedBy) => {
      const after = task.applies
        ? 'Nothing that was to be kept is lost. Run it again to finish.'
        : 'Nothing was changed.';
      const cause = timedOut
        ? `It took over ${formatDuration(deadlineMs)}, and was stopped.`
        : `The job's process ended early (${killedBy ?? `exit ${code}`}). ${after}`;
      resolve(signal.aborted && !timedOut ? stopped() : failure(new Refusal(cause)));
    });
  });
  clearTimeout(timer);
  clearTimeout(killer);
  signal.removeEventListener('abort', stop);
  return rest(unanswered);
}

function startChild({ cwd }: Task): ChildProcess {
  return fork(new URL('./child.js', import.meta.url), {
    // The child starts git and Hermes, which have no business with our tokens.
    env: Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith('KEEPER_'))),
    // Left alone, V8 lets garbage grow to several times a large job's live data, on a server with 512 MB.
    execArgv: ['--max-semi-space-size=2', '--heap-growing-percent=25'],
    cwd: '/',
    stdio: ['ignore', cwd ? 'inherit' : 'ignore', 'ignore', 'ipc'],
    // In a group of its own, Ctrl-C reaches it as a cancellation rather than as the death of a git mid-step.
    detached: true,
  });
}

function killGroup(pid: number | undefined): void {
  try {
    if (pid) process.kill(-pid, 'SIGKILL');
  } catch {
    // It has just exited.
  }
}
