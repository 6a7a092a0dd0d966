import { combine } from '../../commands/combine.js';
import { type Command, type Declaration, isChange } from '../../commands/command.js';
import { failure } from '../../commands/failure.js';
import { hosts as hostsCommand } from '../../commands/hosts.js';
import type { Invocation } from '../../commands/input/parse.js';
import { didYouMean } from '../../commands/input/suggest.js';
import type { Reply } from '../../commands/reply.js';
import type { HostStatus } from '../../commands/service.js';
import { which, withOption } from '../../commands/which.js';
import { UsageError } from '../../core/errors.js';
import { type Asker, type Call, type Host, isNamed, type Listener, newId } from '../host/call.js';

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

    const all = hosts.all();
    const names = all.map(({ name }) => name);
    const given = input.values.host?.toLowerCase();
    if (all.length === 0)
      throw new UsageError('No host has joined yet. Run "hermes-keeper worker" beside each data root.');
    if (given === 'all')
      return this.send(
        order,
        all.map((host) => ({ host, mustConfirm: true })),
        listener,
      );
    if (given !== undefined) {
      const host = all.find(({ name }) => isNamed(name, given));
      if (!host)
        throw new UsageError(`There is no host "${given}".${didYouMean(given, names) || ' "hosts" lists them.'}`);
      return this.send(order, [{ host }], listener);
    }

    const ambiguous = all.length > 1 && asker.surface !== 'terminal' && isChange(command, input);
    if (hosts.local && !ambiguous) return this.send(order, [{ host: hosts.local }], listener);
    if (isChange(command, input)) return { reply: which('host', names, argv) };
    const roster = await this.route({ ...order, command: hostsCommand }, listener);
    return { reply: { ...roster.reply, blocks: ['Add --host NAME, or --host all.', ...roster.reply.blocks] } };
  }

  private async send(
    order: Order,
    stops: ({ host: Host } & Pick<Call, 'mustConfirm' | 'planId'>)[],
    listener: Listener,
  ): Promise<Outcome> {
    const { argv, asker } = order;
    const answers = await Promise.all(
      stops.map(async ({ host, ...terms }) => {
        const progress: Listener['progress'] = (update) =>
          listener.progress(
            host === this.hosts.local && stops.length === 1
              ? update
              : { ...update, step: `${host.name}: ${update.step}` },
          );
        // One command must not become a message from every host.
        const notice = stops.length === 1 ? listener.notice : () => {};
        return { host, ...(await host.call({ id: newId(), asker, argv, ...terms }, { progress, notice })) };
      }),
    );
    const reply = combine(
      answers.map(({ host, reply }) => ({ name: host.name, reply })),
      'host',
    );
    // A next step is for the host that offered it.
    const offers = reply.offers?.map(({ label, argv }) => ({
      label,
      argv: withOption(argv, 'host', order.input.values.host ?? stops[0]?.host.name ?? ''),
    }));
    const planned = answers.filter(({ planId }) => planId).map(({ host, planId }) => ({ host, planId }));
    return {
      reply: { ...reply, offers },
      confirm: planned.length > 0 ? (next) => this.send(order, planned, next) : undefined,
    };
  }
}
