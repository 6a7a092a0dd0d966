/** The workers, as the gateway or a terminal commands them. Each is a Host whose `run` is one BullMQ job. */
import { setMaxListeners } from 'node:events';
import { type HostStatus, isPrivate, type Request } from '../../commands/command.js';
import { withScope } from '../../commands/hints.js';
import { commandOf } from '../../commands/registry.js';
import { command, type Line, line, type Reply } from '../../commands/reply.js';
import { messageOf } from '../../core/errors.js';
import type { Host, Listener } from '../host.js';
import { jobNameOf, queueOf, sendJob, Unanswered } from '../jobs/bullmq.js';
import { isSealed, leaveKey, seal, unseal } from '../jobs/seal.js';
import type { RedisLink } from '../redis.js';
import type { Roster } from './heartbeat.js';
import { reply, type Timing, update, valid } from './protocol.js';

const NEVER_RUNS = 'It was not run, and will not be.';

export class Fleet {
  /** Why this process may not command the workers, while it may not. */
  objection: string | undefined;
  private readonly stopping = new AbortController();

  constructor(
    private readonly redis: RedisLink,
    private readonly roster: Roster,
    private readonly timing: Timing,
    /** A worker with this machine's own name is ignored. */
    private readonly ownName?: string,
  ) {
    setMaxListeners(0, this.stopping.signal);
  }

  /** As last read. */
  workers(): HostStatus[] {
    return this.roster.statuses().filter(({ name }) => name !== this.ownName);
  }

  async statuses(): Promise<HostStatus[]> {
    await this.roster.refresh();
    return this.workers();
  }

  hosts(): Host[] {
    return this.workers().map(({ name }) => this.host(name));
  }

  host(name: string): Host {
    return { name, run: (request, listener) => this.send(name, request, listener) };
  }

  forget(name: string): Promise<void> {
    return this.roster.forget(name);
  }

  /** Stops waiting. The jobs go on, and their workers send the receipts to the next gateway. */
  stop(): void {
    this.stopping.abort();
  }

  private async send(host: string, request: Request, listener: Listener): Promise<Reply> {
    const { redis, roster, timing } = this;
    const { signal } = this.stopping;
    const failed = (error: string, next: Line = NEVER_RUNS): Reply =>
      withScope({ blocks: [error, next], outcome: 'failed', data: { host, error } }, { host });
    if (!roster.inContact(host)) await roster.refresh();
    const status = roster.inContact(host);
    if (roster.trouble) return failed(`${host} cannot be reached: no link to Redis (${roster.trouble}).`);
    if (!status) return failed(`${host} is offline, so the command has expired.`);
    const obstacle = this.objection ?? status.problem;
    if (obstacle) return failed(`${host} cannot be commanded: ${obstacle}.`);

    const onProgress = (value: unknown): void => {
      const { data } = update.safeParse(value);
      if (data) 'notice' in data ? listener.notice(data.notice) : listener.progress(data);
    };
    try {
      // Each host that is asked takes a key of its own.
      const id = `${request.id} ${host}`;
      const { command } = commandOf(request);
      // What only an admin alone may read has titles, or a line of a log.
      const isSecret = command.secret || (command.kind === 'read' && isPrivate(request));
      const key = isSecret ? await leaveKey(redis, id, timing.pickUpMs) : undefined;
      const data = key ? { id, ...seal(key, request) } : request;
      const job = { queue: queueOf(host), id: request.id, name: jobNameOf(request), data, onProgress, signal };
      const result = await sendJob(redis, timing, job);
      return valid(reply, key && isSealed(result) ? unseal(key, result) : result);
    } catch (error) {
      if (error instanceof Unanswered && !error.mayHaveRun)
        return failed(`The command for ${host} has expired: ${messageOf(error)}.`);
      return failed(
        signal.aborted ? `hermes-keeper has stopped waiting for ${host}.` : `Contact with ${host} was lost.`,
        line`A job that had started may still finish there. ${command('jobs history')} will tell.`,
      );
    }
  }
}
