import type { HostCommand, JobCommand } from '../../commands/command.js';
import { type Invocation, titleOf } from '../../commands/input/parse.js';
import type { Reply } from '../../commands/reply.js';
import type { Result, Target } from '../jobs/task.js';
import type { Call, Listener } from './call.js';
import { present } from './present.js';
import type { Runtime } from './runtime.js';

/** One call, once its command and profiles are known. */
export interface Turn<C extends HostCommand = HostCommand> extends Invocation<C> {
  runtime: Runtime;
  call: Call;
  listener: Listener;
  targets: Target[];
  confirmed: boolean;
}

export interface TurnResult {
  reply: Reply;
  /** The profiles, with their plans, that go ahead if the asker confirms `reply`. */
  awaiting?: Target[];
}

export async function readTurn(turn: Turn): Promise<TurnResult> {
  return { reply: present(turn.runtime.settings, turn.command, await look(turn, 'run')) };
}

export async function jobTurn(turn: Turn<JobCommand>): Promise<TurnResult> {
  const { runtime, command, input, call, confirmed } = turn;
  const dryRun = input.flags.includes('dry-run');
  const goesAhead = !dryRun && (confirmed || !(call.mustConfirm || command.confirms(input)));
  const results = await (goesAhead ? submit(turn) : look(turn, 'plan'));
  const reply = present(runtime.settings, command, results);
  if (goesAhead) return { reply };
  if (!dryRun) return { reply, awaiting: results.filter(({ plan }) => plan !== undefined) };
  const blocks = ['Dry run: nothing is changed.', ...reply.blocks];
  return { reply: { ...reply, blocks, data: { ...reply.data, dryRun } } };
}

export function submit({ runtime, command, input, targets, call, listener }: Turn<JobCommand>): Promise<Result[]> {
  const { id, asker } = call;
  const task = runtime.task(command, 'apply', targets, input, asker);
  return runtime.queue.submit({ id, title: titleOf(command, input), asker, task, progress: listener.progress });
}

function look({ runtime, command, input, targets, call, listener }: Turn, step: 'run' | 'plan'): Promise<Result[]> {
  return runtime.reads.run(runtime.task(command, step, targets, input, call.asker), listener.progress);
}
