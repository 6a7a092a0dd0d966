/** A router and a host in this process, for someone at a terminal. Whoever owns the data root is its admin. */

import { SILENT } from '../../adapters/adapter.js';
import { hasTerminal, print, prompt } from '../../adapters/terminal/output.js';
import { type Command, confirming, type Input, type Request } from '../../commands/command.js';
import { PROGRAMS } from '../../commands/programs.js';
import { COMMANDS } from '../../commands/registry.js';
import type { Reply } from '../../commands/reply.js';
import { Refusal, unlessMissing } from '../../core/errors.js';
import { enterRoot, isRootless } from '../enter-root.js';
import type { Fleet } from '../fleet/fleet.js';
import { type Listener, LocalHost } from '../host.js';
import { Journal } from '../journal.js';
import { Router } from '../router.js';
import type { Settings } from '../settings.js';

export const GO_AHEAD = 'Go ahead? [y/N] ';
export const YES = /^y(es)?$/i;
export const NO = /^no?$/i;
export const UNCHANGED: Reply = { blocks: ['Nothing was changed.'], outcome: 'usage' };

/** Shows a plan, and gives what was typed. Or, with nobody to ask, gives the reply to end with. */
export type Ask = (plan: Reply) => Promise<string | Reply>;

export interface Terminal {
  /** Runs a command as the person at this terminal, and its plan too if they agree. */
  run(request: Request, listener: Listener, ask: Ask): Promise<Reply>;
  /** Absent if this machine has no data root. */
  host?: LocalHost;
  /** Cancels whatever is running here, and waits for it to stop. */
  close(): Promise<void>;
}

type Reach = 'none' | 'local' | 'fleet';

export function reachOf({ name, kind }: Command, { values }: Input, settings: Settings): Reach {
  if (name === 'help') return 'none';
  const elsewhere = kind === 'service' || (values.host?.toLowerCase() ?? settings.host) !== settings.host;
  return elsewhere || isRootless(settings) ? 'fleet' : 'local';
}

/** Redis is used only if `reach` is `fleet`, so that a local command works while it is down. */
export async function openTerminal(settings: Settings, reach: Reach): Promise<Terminal> {
  const journal = new Journal(settings.stateDir);
  const rootless = reach === 'none' || (reach === 'fleet' && isRootless(settings));
  if (!rootless) enterRoot(settings);
  const host = rootless ? undefined : new LocalHost(settings, journal, unlessMissing(() => process.cwd()) ?? '/');
  const remote =
    reach === 'fleet' && settings.redisUrl
      ? await reachFleet(settings, settings.redisUrl, journal, host?.name)
      : undefined;
  const router = new Router(host, remote?.fleet, [...COMMANDS, ...PROGRAMS]);
  return {
    host,
    async run(request, listener, ask) {
      const reply = await router.run(request, listener);
      if (!reply.confirm) return reply;
      const { choices } = reply.confirm;
      const typed = await ask(reply);
      if (typeof typed !== 'string') return typed;
      const choice = choices[YES.test(typed) ? 0 : Number(typed) - 1];
      return choice || YES.test(typed) ? router.run(confirming(request, reply.confirm, choice), listener) : UNCHANGED;
    },
    async close() {
      remote?.close();
      await host?.state.stop();
    },
  };
}

async function reachFleet(
  settings: Settings,
  url: string,
  journal: Journal,
  ownName?: string,
): Promise<{ fleet: Fleet; close(): void }> {
  const [{ RedisLink }, { Fleet }, { Roster }, { timingFor }] = await Promise.all([
    import('../redis.js'),
    import('../fleet/fleet.js'),
    import('../fleet/heartbeat.js'),
    import('../fleet/protocol.js'),
  ]);
  const redis = new RedisLink(url, SILENT);
  if (!(await redis.connected())) {
    redis.close();
    throw new Refusal(`Other hosts cannot be reached: Redis at KEEPER_REDIS_URL cannot be used (${redis.trouble}).`);
  }
  const fleet = new Fleet(redis, new Roster(redis, journal, false), timingFor(settings.checkIntervalMs), ownName);
  await fleet.statuses();
  return {
    fleet,
    close() {
      fleet.stop();
      redis.close();
    },
  };
}

/** The plan, with the key for each way to say yes. */
export function withKeys(plan: Reply): Reply {
  const keys = plan.confirm?.choices.map(({ label }, index) => `${index === 0 ? 'y' : index + 1} = ${label}`) ?? [];
  return keys.length > 0 ? { ...plan, footer: [...(plan.footer ?? []), keys.join(', ')] } : plan;
}

export const withoutAsking: Ask = async (plan) => {
  const ways = plan.confirm?.choices.map(({ label, flags }, index) => {
    const needed = ['yes', ...(index > 0 ? flags : [])];
    return `${needed.map((flag) => `--${flag}`).join(' ')} to ${label.toLowerCase()}`;
  });
  const footer = [...(plan.footer ?? []), `Nothing was changed. Add ${ways?.join(', or ') || '--yes to go ahead'}.`];
  return { ...plan, footer, outcome: 'usage', data: { ...plan.data, confirmed: false } };
};

export function askAtPrompt(interrupted: AbortSignal): Ask {
  return async (plan) => {
    if (!hasTerminal()) return withoutAsking(plan);
    print(withKeys(plan));
    return (await prompt(GO_AHEAD, interrupted)) ?? '';
  };
}
