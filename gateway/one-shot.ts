import { GO_AHEAD, UNCHANGED, YES } from '../adapters/terminal/answers.js';
import { EXIT_CODES, hasTerminal, onInterrupt, print, prompt, showProgress } from '../adapters/terminal/output.js';
import type { Command, Input } from '../commands/command.js';
import type { Reply } from '../commands/reply.js';
import type { Outcome } from './desk/desk.js';
import type { Listener } from './host/call.js';
import { loadSettings } from './settings.js';
import { openTerminalDesk, reachOf } from './terminal-desk.js';

/** Runs one command from the command line, and gives its exit code. */
export async function oneShot(command: Command, input: Input, argv: string[]): Promise<number> {
  const settings = loadSettings(input.values);
  const { run, close } = await openTerminalDesk(settings, reachOf(command, input, settings));
  onInterrupt(() => void close());

  const json = input.flags.includes('json');
  const listener: Listener = { progress: showProgress, notice: (reply) => json || print(reply) };
  const reply = await settle(await run(argv, listener), listener, json);
  print(reply, json);
  await close();
  return EXIT_CODES[reply.outcome ?? 'done'];
}

/** Asks about a plan, if there is one and someone to ask. */
export async function settle({ reply, confirm }: Outcome, listener: Listener, json = false): Promise<Reply> {
  if (!confirm) return reply;
  if (json || !hasTerminal()) {
    const footer = [...(reply.footer ?? []), 'Nothing was changed. Add --yes to go ahead.'];
    return { ...reply, footer, outcome: 'usage', data: { ...reply.data, confirmed: false } };
  }
  print(reply);
  return YES.test((await prompt(GO_AHEAD)) ?? '') ? (await confirm(listener)).reply : UNCHANGED;
}
