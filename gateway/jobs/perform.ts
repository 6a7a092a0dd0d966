import { setTimeout as sleep } from 'node:timers/promises';
import type { Context, JobCommand, ReadCommand } from '../../commands/command.js';
import { COMMANDS, UNLISTED } from '../../commands/registry.js';
import { CANCELLED, failure } from '../../commands/reply.js';
import { Refusal } from '../../core/errors.js';
import { makeRoom, RESERVE_BYTES } from '../../core/home/reserve.js';
import { type Lock, tryLock } from '../../core/system/flock.js';
import { filesystemType, isSharedFilesystem } from '../../core/system/mounts.js';
import { formatBytes, MiB, SECOND } from '../../core/units.js';
import type { Progress } from '../../core/work.js';
import type { Result, Target, Task } from './task.js';

const LOCK_WAIT_MS = 30 * SECOND;
/** Enough for SQLite to open a store that nobody has open. */
const ROOM_TO_PLAN_BYTES = MiB;

/** Does a Task, one profile at a time. A failure in one profile is its result, and the rest go on. */
export async function* perform(
  task: Task,
  signal: AbortSignal,
  progress: (update: Progress) => void,
): AsyncGenerator<Result> {
  const { settings, surface, cwd, unattended, history, input } = task;
  const command = [...COMMANDS, ...UNLISTED].find(({ name }) => name === task.command) as ReadCommand | JobCommand;
  let lock: Lock | undefined;
  for (const target of task.targets) {
    const { profile } = target;
    const context: Context = {
      ...input,
      settings,
      profile,
      surface,
      jobId: task.id ?? '',
      private: surface === 'terminal' && !unattended,
      cwd,
      unattended,
      history,
      appliesAtOnce: task.step === 'apply',
      signal,
      progress,
      now: Date.now,
    };
    try {
      signal.throwIfAborted();
      if (task.step === 'apply') lock ??= await lockRoot(context);
      yield command.kind === 'read'
        ? { profile, reply: await command.run(context) }
        : await job(command, task, target, context);
    } catch (error) {
      yield { profile, reply: signal.aborted && (error as Error).name === 'AbortError' ? CANCELLED : failure(error) };
    }
  }
  lock?.release();
}

async function job(command: JobCommand, task: Task, target: Target, context: Context): Promise<Result> {
  const { profile, settings } = context;
  const spend = (bytes: number): number =>
    command.needsNoRoom || context.flags.includes('dry-run') ? 0 : makeRoom(settings.root, bytes);
  let { plan } = target;
  let spent = spend(ROOM_TO_PLAN_BYTES);
  if (plan === undefined) {
    const proposal = await command.plan(context);
    if (task.step === 'plan' || proposal.plan === undefined) return { profile, ...proposal };
    plan = proposal.plan;
  }
  context.signal.throwIfAborted();
  spent += spend(RESERVE_BYTES);
  const reply = await command.apply(plan, context);
  if (spent > 0)
    reply.blocks.push(`The ${formatBytes(spent)} reserve was spent to make room. It is not counted as freed.`);
  return { profile, reply, applied: true };
}

/** One changing job at a time per data root, whichever process started it. */
async function lockRoot({ settings, signal, progress, now }: Context): Promise<Lock> {
  const type = filesystemType(settings.root);
  if (isSharedFilesystem(type)) {
    throw new Refusal(
      `${settings.root} is on a shared mount (${type}), where locks cannot be trusted. Run this on the host that has the disk.`,
    );
  }
  const deadline = now() + LOCK_WAIT_MS;
  for (;;) {
    const lock = tryLock(settings.root, 'directory');
    if (lock) return lock;
    if (now() > deadline)
      throw new Refusal('Another job is changing this data root, so nothing was done. Try again when it ends.');
    progress({ step: 'Waiting for another job on this data root' });
    await sleep(200, undefined, { signal });
  }
}
