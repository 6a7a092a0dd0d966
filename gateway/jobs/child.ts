/** The child process. It takes one Task, calls the command for each profile, reports, and exits. */
import { setTimeout as sleep } from 'node:timers/promises';
import { type Context, isConfirmed, isPrivate, type JobCommand, surfaceOf } from '../../commands/command.js';
import { COMMANDS, PROBES } from '../../commands/registry.js';
import { bounded, CANCELLED, failure, type Reply } from '../../commands/reply.js';
import { withAlways } from '../../commands/rules/words.js';
import { throttle } from '../../core/async.js';
import { Refusal } from '../../core/errors.js';
import { RESERVE_BYTES, spendReserve } from '../../core/home/reserve.js';
import { type Lock, tryLock } from '../../core/system/flock.js';
import { takeHeldBytes } from '../../core/system/freed.js';
import { filesystemType, isSharedFilesystem, onSharedMount } from '../../core/system/mounts.js';
import { formatBytes, MiB, SECOND } from '../../core/units.js';
import type { Progress } from '../../core/work.js';
import { CANCEL_GRACE_MS, type FromChild, type Result, type Target, type Task, type ToChild } from './spawn.js';

const PROGRESS_EVERY_MS = 100;
const LOCK_WAIT_MS = 30 * SECOND;
/** Enough for SQLite to open a store that nobody has open. */
const ROOM_TO_PLAN_BYTES = MiB;

const cancellation = new AbortController();
const { signal } = cancellation;

function send(message: FromChild): Promise<void> {
  return new Promise((sent) => process.send?.(message, () => sent()));
}

/** A failure in one profile is its result, and the rest go on. */
async function run(task: Task): Promise<never> {
  const { request, input, settings, cwd, history, applies } = task;
  const { asker } = request;
  const progress = throttle((update: Progress) => send({ progress: update }), PROGRESS_EVERY_MS);
  let lock: Lock | undefined;
  for (const target of task.targets) {
    const context: Context = {
      ...input,
      settings,
      profile: target.profile,
      surface: surfaceOf(request),
      private: isPrivate(request),
      unattended: !asker,
      jobId: request.id,
      cwd,
      history,
      appliesAtOnce: applies,
      signal,
      progress: progress.push,
      now: Date.now,
    };
    let result: Omit<Result, 'profile'>;
    try {
      signal.throwIfAborted();
      if (applies) lock ??= await lockRoot(context);
      result = await perform(task, target, context);
    } catch (error) {
      result = { reply: signal.aborted && (error as Error).name === 'AbortError' ? CANCELLED : failure(error) };
    }
    await send({ result: { ...result, profile: target.profile, reply: cwd ? result.reply : bounded(result.reply) } });
  }
  lock?.release();
  process.exit();
}

async function perform(task: Task, target: Target, context: Context): Promise<Omit<Result, 'profile'>> {
  const command = [...COMMANDS, ...PROBES].find(({ name }) => name === task.command);
  if (command?.kind === 'probe') return { reply: { blocks: [] }, found: await command.look(context) };
  if (command?.kind === 'read') return { reply: await (await command.load()).run(context) };
  if (command?.kind === 'job') return planAndApply(command, target, context, isConfirmed(task.request, task.input));
  throw new Refusal('hermes-keeper was updated while it ran. Restart it.');
}

async function planAndApply(
  command: JobCommand,
  { plan }: Target,
  context: Context,
  confirmed: boolean,
): Promise<Omit<Result, 'profile'>> {
  const spend = (bytes: number): number =>
    command.needsNoRoom?.(context) || context.flags.includes('dry-run')
      ? 0
      : spendReserve(context.settings.root, bytes);
  const handler = await command.load();
  let spent = spend(ROOM_TO_PLAN_BYTES);
  if (plan === undefined) {
    const proposal = await handler.plan(context);
    sayWhatIsHeld(proposal.reply);
    if (!context.appliesAtOnce || proposal.plan === undefined || (proposal.warns && !confirmed))
      return { ...proposal, reply: { ...proposal.reply, totals: { estimatedBytes: proposal.estimatedBytes ?? 0 } } };
    plan = proposal.plan;
  }
  signal.throwIfAborted();
  spent += spend(RESERVE_BYTES);
  const { did, reports, ...receipt } = await handler.apply(plan, context);
  const totals = { releasedBytes: did.releasedBytes, freedBytes: did.freedBytes };
  sayWhatIsHeld(receipt);
  const reply = withAlways({ ...receipt, totals }, () => handler.habit?.(plan, context) ?? [], context);
  if (spent > 0) reply.blocks.push(`The ${formatBytes(spent)} reserve was spent to make room.`);
  return { reply, reports, outcome: { ...totals, problem: did.problem } };
}

/** Explains why a plan or a receipt frees less than it removes. */
function sayWhatIsHeld({ blocks }: Reply): void {
  const bytes = takeHeldBytes();
  if (bytes >= MiB) blocks.push(`${formatBytes(bytes)} is not freed, because a snapshot or reflinked copy holds it.`);
}

/** One changing job at a time per data root, whichever process started it. An `flock` needs no free space. */
async function lockRoot({ settings: { root }, progress }: Context): Promise<Lock> {
  const type = filesystemType(root);
  if (isSharedFilesystem(type)) throw onSharedMount(root, type);
  const deadline = performance.now() + LOCK_WAIT_MS;
  for (;;) {
    const lock = tryLock(root, 'directory');
    if (lock) return lock;
    if (performance.now() > deadline)
      throw new Refusal('Another job is changing this data root, so nothing was done. Try again when it ends.');
    progress({ step: 'Waiting for another job on this data root' });
    await sleep(200, undefined, { signal });
  }
}

process.on('message', (message: ToChild) => {
  if ('task' in message) void run(message.task);
  else cancellation.abort();
});
for (const name of ['SIGTERM', 'SIGINT']) process.on(name, () => cancellation.abort());
// With its parent gone nobody could cancel it or hear its receipt, so it stops at the next safe point.
process.on('disconnect', () => {
  cancellation.abort();
  setTimeout(() => process.exit(1), CANCEL_GRACE_MS).unref();
});
