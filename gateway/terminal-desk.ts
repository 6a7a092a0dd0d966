import type { Command, Input } from '../commands/command.js';
import { parse } from '../commands/input/parse.js';
import { PROGRAMS } from '../commands/programs.js';
import { COMMANDS } from '../commands/registry.js';
import { unlessMissing } from '../core/errors.js';
import { Desk, type Outcome } from './desk/desk.js';
import { enterRoot, isRootless } from './enter-root.js';
import type { Asker, Listener } from './host/call.js';
import { ownHosts } from './host/own.js';
import { Runtime } from './host/runtime.js';
import { embeddedQueue } from './jobs/queue.js';
import { Journal } from './journal.js';
import type { Settings } from './settings.js';

export interface TerminalDesk {
  /** Runs a command as the person at this terminal. */
  run(argv: string[], listener: Listener): Promise<Outcome>;
  /** Absent if this machine has no data root. */
  runtime?: Runtime;
  /** Cancels whatever is running here, and waits for it to stop. */
  close(): Promise<void>;
}

type Reach = 'none' | 'local' | 'fleet';

export function reachOf({ name, kind }: Command, { values }: Input, settings: Settings): Reach {
  if (name === 'help') return 'none';
  const { host } = settings;
  const elsewhere = kind === 'service' || (values.host?.toLowerCase() ?? host) !== host;
  return elsewhere || isRootless(settings) ? 'fleet' : 'local';
}

/**
 * The registry and a host, in this process, for someone at a terminal: whoever owns the root is its admin.
 * Redis is used only if `reach` is `fleet`, so that a local command works while it is down.
 */
export async function openTerminalDesk(settings: Settings, reach: Reach): Promise<TerminalDesk> {
  const { stateDir, redisUrl, checkIntervalMs } = settings;
  const asker: Asker = {
    surface: 'terminal',
    userId: process.env.SUDO_USER ?? process.env.USER ?? `uid ${process.getuid?.()}`,
  };
  const journal = new Journal(stateDir);
  const rootless = reach === 'none' || (reach === 'fleet' && isRootless(settings));
  if (!rootless) enterRoot(settings);
  const runtime = rootless
    ? undefined
    : new Runtime(
        settings,
        journal,
        embeddedQueue,
        unlessMissing(() => process.cwd()),
      );
  let hosts = ownHosts(settings, runtime);
  if (reach === 'fleet' && redisUrl)
    hosts = await (await import('./fleet/terminal.js')).joinFromTerminal(hosts, redisUrl, journal, checkIntervalMs);
  const close = async (): Promise<void> => void (await Promise.all([runtime?.stop(), hosts.stop()]));
  const desk = new Desk(hosts, [...COMMANDS, ...PROGRAMS]);
  const run: TerminalDesk['run'] = (argv, listener) =>
    desk.run({ ...parse(argv, COMMANDS, 'terminal'), argv, asker }, listener);
  return { run, runtime, close };
}
