import { type Command, type Declaration, isChange } from '../../commands/command.js';
import { hosts as hostsCommand, NO_HOSTS } from '../../commands/hosts.js';
import type { Invocation } from '../../commands/input/parse.js';
import { didYouMean } from '../../commands/input/suggest.js';
import { onHost } from '../../commands/on-host.js';
import type { Line, Reply } from '../../commands/reply.js';
import { failure } from '../../commands/reply.js';
import type { HostStatus } from '../../commands/service.js';
import { which } from '../../commands/which.js';
import { UsageError } from '../../core/errors.js';
import { type Asker, type Call, type Host, isNamed, type Listener, newId } from '../host/call.js';
import { type Answered, overview } from './overview.js';

/** The hosts that can be commanded from here. Without Redis, that is only this one. */
export interface Hosts {
  /** Absent on a gateway with no data root of its own. */
  local?: Host;
  all(): Host[];
  statuses(): Promise<HostStatus[]>;
  forget(name: string): Promise<void>;
  stop(): Promise<void>;
}

export interface Order extends Invocation<Command> {
  argv: string[];
  asker: Asker;
}

export interface Outcome {
  reply: Reply;
  /** Present when `reply` is a plan. Call it once the asker agrees. */
  confirm?(listener: Listener): Promise<Outcome>;
}

type Stop = { host: Host } & Pick<Call, 'mustConfirm' | 'planId'>;

/** Takes a command that has passed the gate, on any surface, to the host or hosts that it is for. */
export class Desk {
  constructor(
    private readonly hosts: Hosts,
    private readonly declarations: Declaration[],
  ) {}

  /** Never rejects. */
  async run(order: Order, listener: Listener): Promise<Outcome> {
    try {
      return await this.route(order, listener);
    } catch (error) {
      return { reply: failure(error) };
    }
  }

  private async route(order: Order, listener: Listener): Promise<Outcome> {
    const { command, input, argv, asker } = order;
    const { hosts, declarations } = this;
    if (command.kind === 'service') {
      const service = { declarations, hosts: () => hosts.statuses(), forgetHost: (name: string) => hosts.forget(name) };
      return { reply: await command.run({ ...input, surface: asker.surface, now: Date.now, service }) };
    }

    const given = input.values.host?.toLowerCase();
    const changes = isChange(command, input);
    // Whoever is at a terminal has chosen a host by logging in to it.
    if (given === undefined && hosts.local && (!changes || asker.surface === 'terminal' || hosts.all().length === 1))
      return this.send(order, [{ host: hosts.local }], listener);

    const named = (): Host | undefined => hosts.all().find(({ name }) => isNamed(name, given ?? ''));
    // A worker may have joined since the roster was last read.
    const host = named() ?? (await hosts.statuses().then(named));
    if (host) return this.send(order, [{ host }], listener);
    const all = hosts.all().sort((a, b) => a.name.localeCompare(b.name));
    const names = all.map(({ name }) => name);
    if (all.length === 0) throw new UsageError(NO_HOSTS);
    if (given === 'all') {
      const stops = all.map((each) => ({ host: each, mustConfirm: true }));
      return this.send(order, stops, listener);
    }
    if (given !== undefined)
      throw new UsageError(`There is no host "${given}".${didYouMean(given, names) || ' "hosts" lists them.'}`);

    const question = which('host', names, argv);
    if (changes) return { reply: question };
    const { blocks, footer = [] } = (await this.route({ ...order, command: hostsCommand }, listener)).reply;
    return {
      reply: {
        ...question,
        blocks: ['Which host?', ...blocks],
        footer: [...footer, ...(question.blocks.slice(1) as Line[])],
      },
    };
  }

  private async send(order: Order, stops: Stop[], listener: Listener): Promise<Outcome> {
    const { argv, asker, input } = order;
    const inChat = asker.surface !== 'terminal';
    const ask = async ({ host, ...terms }: Stop): Promise<Answered> => {
      const { name } = host;
      const alone = host === this.hosts.local && stops.length === 1;
      const needsNoName = alone && (inChat ? this.hosts.all().length === 1 : input.values.host === undefined);
      const bound = (reply: Reply): Reply => (needsNoName ? reply : onHost(reply, name));
      const answer = await host.call(
        { id: newId(), asker, argv, ...terms },
        {
          progress: (update) => listener.progress(alone ? update : { ...update, step: `${name}: ${update.step}` }),
          // One command must not become a message from every host.
          notice: (reply) => stops.length === 1 && listener.notice(bound(reply)),
        },
      );
      return { ...answer, name, reply: bound(answer.reply) };
    };
    const { pages, reply, planned } = overview(await Promise.all(stops.map(ask)), inChat);
    for (const page of pages) listener.notice(page);
    const confirmed = stops.flatMap(({ host }) =>
      planned.filter(({ name }) => name === host.name).map(({ planId }) => ({ host, planId })),
    );
    return { reply, confirm: confirmed.length > 0 ? (next) => this.send(order, confirmed, next) : undefined };
  }
}
