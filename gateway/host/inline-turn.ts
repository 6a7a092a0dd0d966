import { type InlineCommand, type InlineResult, isChange } from '../../commands/command.js';
import { titleOf } from '../../commands/input/parse.js';
import { code, failure, line } from '../../commands/reply.js';
import type { Target } from '../jobs/task.js';
import { present, signed } from './present.js';
import { NO_INPUT } from './runtime.js';
import { submit, type Turn, type TurnResult } from './turn.js';

export type Ran = InlineResult & Target;

/** Runs a command in this process, and then the job that it asks for. A change takes its place in `inOrder`. */
export async function inlineTurn(
  turn: Turn<InlineCommand>,
  inOrder: (change: () => Promise<Ran[]>) => Promise<Ran[]>,
): Promise<TurnResult> {
  const { runtime, command, input, call, confirmed, listener } = turn;
  const changes = isChange(command, input);
  if (changes && call.mustConfirm && !confirmed) return preview(turn);

  const results = await (changes ? inOrder(() => run(turn)) : run(turn));
  const followed = results.filter(({ followUp }) => followUp);
  const followUp = followed[0]?.followUp;
  if (followUp) {
    listener.notice(present(runtime.settings, command, followed));
    const targets = followed.map(({ profile }) => ({ profile }));
    const receipts = await submit({ ...turn, command: followUp, input: NO_INPUT, targets });
    for (const [index, result] of followed.entries()) {
      const receipt = receipts[index]?.reply ?? result.reply;
      result.reply = { ...receipt, data: { ...result.reply.data, ...receipt.data } };
    }
  }
  return { reply: present(runtime.settings, command, results), awaiting: results.filter(({ askFirst }) => askFirst) };
}

async function preview(turn: Turn<InlineCommand>): Promise<TurnResult> {
  const { runtime, command, input, targets } = turn;
  if (!command.options?.some(({ name }) => name === 'dry-run')) {
    const blocks = [line`Will run ${code(titleOf(command, input))}.`];
    return { reply: signed(runtime.settings, { blocks }), awaiting: targets };
  }
  const results = await run({ ...turn, input: { ...input, flags: [...input.flags, 'dry-run'] } });
  // A confirmed command asks nothing further, so it must not cover a profile whose warnings could not be shown.
  const awaiting = results.filter(({ reply }) => (reply.outcome ?? 'done') === 'done');
  return { reply: present(runtime.settings, command, results), awaiting };
}

async function run({ runtime, command, input, targets, call, confirmed }: Turn<InlineCommand>): Promise<Ran[]> {
  const { settings } = runtime;
  const context = { ...input, settings, surface: call.asker.surface, now: Date.now, confirmed, service: runtime };
  const results: Ran[] = [];
  for (const { profile } of targets) {
    const result = await command.run({ ...context, profile }).catch((error) => ({ reply: failure(error) }));
    results.push({ profile, ...result });
  }
  return results;
}
