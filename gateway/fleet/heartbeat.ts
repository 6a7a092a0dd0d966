/**
 * Who is in the fleet. One Redis hash says who holds each name: `<process> <when> <life in ms> <JSON heartbeat>`. Times
 * are Redis's own, so no machine's clock can make an entry look fresh. It outlives its claim, to tell of a silent host.
 */
import { randomUUID } from 'node:crypto';
import type { HostStatus } from '../../commands/command.js';
import { Refusal } from '../../core/errors.js';
import { MINUTE } from '../../core/units.js';
import type { Journal } from '../journal.js';
import type { RedisLink } from '../redis.js';
import { HOST_NAME } from '../settings.js';
import { heartbeat, mismatch, PROTOCOL } from './protocol.js';

const KEY = 'claims';
const FORGOTTEN = 'forgotten';
const SAVE_EVERY_MS = MINUTE;

export const GATEWAY = 'gateway';
export const fieldOf = (host: string): string => `host.${host}`;

/** Writes the entry unless another process's is still alive, and gives that one if so. */
const RENEW = `
local field, holder, life, note = unpack(ARGV)
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local held = redis.call('HGET', KEYS[1], field) or ''
local by, at, lasts = string.match(held, '^(%S+) (%d+) (%d+) ')
if by and by ~= holder and math.abs(now - at) < tonumber(lasts) then return held end
redis.call('HSET', KEYS[1], field, string.format('%s %.0f %s %s', holder, now, life, note))
return false`;

/** `waiting` is for a claim that has stopped beating, as after a crash, to run out. `taken` means a live rival. */
export type ClaimState = 'held' | 'waiting' | 'taken';

/** One process's hold on a host's name, or on the gateway's role. */
export class Claim {
  private readonly holder = randomUUID();
  private rival: unknown = null;
  private held = false;

  constructor(
    private readonly redis: RedisLink,
    private readonly field: string,
    private readonly lifeMs: number,
    private readonly note: () => object = () => ({}),
  ) {}

  /** Undefined while Redis takes no write. */
  async renew(): Promise<ClaimState | undefined> {
    const rival = await this.write(this.lifeMs).catch(() => undefined);
    if (rival === undefined) return undefined;
    const beating = this.rival !== null && this.rival !== rival;
    this.rival = rival;
    this.held = rival === null;
    return this.held ? 'held' : beating ? 'taken' : 'waiting';
  }

  /** Whether another process has written the entry since this one did. Throws if Redis cannot be used. */
  async isAnothers(): Promise<boolean> {
    const value = await this.redis.client.hget(this.redis.key(KEY), this.field);
    return value !== null && value !== FORGOTTEN && !value.startsWith(this.holder);
  }

  async release(): Promise<void> {
    if (this.held) await this.write(0).catch(() => {});
  }

  private write(lifeMs: number): Promise<unknown> {
    const { redis, field, holder } = this;
    return redis.client.eval(RENEW, 1, redis.key(KEY), field, holder, lifeMs, JSON.stringify(this.note()));
  }
}

/** Redis says who is in contact. The journal remembers everyone when Redis does not. */
export class Roster {
  /** Why the last reading failed. While it is set, every worker is stale. */
  trouble: string | undefined;
  private heard = new Map<string, HostStatus>();
  private forgotten: string[] = [];
  private reading: Promise<void> | undefined;
  private saved = { at: 0, names: '' };

  constructor(
    private readonly redis: RedisLink,
    private readonly journal: Journal,
    /** Only the gateway writes the roster down. */
    private readonly keeps: boolean,
  ) {}

  /** Callers share a reading under way, so that a command for many silent hosts costs one. */
  refresh(): Promise<void> {
    this.reading ??= this.read().finally(() => {
      this.reading = undefined;
    });
    return this.reading;
  }

  /** Undefined for a host that is stale. */
  inContact(name: string): HostStatus | undefined {
    const status = this.heard.get(name);
    return status?.stale ? undefined : status;
  }

  statuses(): HostStatus[] {
    const problem = this.trouble && 'no link to Redis';
    const remembered = [...this.journal.all('host').values()]
      .filter(({ name }) => !this.heard.has(name) && !this.forgotten.includes(name))
      .map((status) => ({ ...status, stale: true, problem }));
    return [...this.heard.values(), ...remembered];
  }

  /** The entry is marked rather than deleted, so that the gateway drops the host wherever that was asked. */
  async forget(name: string): Promise<void> {
    const { redis } = this;
    await redis.client.hset(redis.key(KEY), fieldOf(name), FORGOTTEN).catch((error) => {
      throw new Refusal(`${name} was not forgotten, since Redis cannot be used: ${redis.explain(error)}.`);
    });
    await this.refresh();
  }

  private async read(): Promise<void> {
    const { redis, heard: earlier } = this;
    let [entries, now]: [Record<string, string>, number] = [{}, 0];
    try {
      [entries, now] = await Promise.all([redis.client.hgetall(redis.key(KEY)), redis.now()]);
      this.trouble = undefined;
    } catch (error) {
      this.trouble = redis.explain(error);
    }
    this.heard = new Map();
    this.forgotten = [];
    for (const [field, entry] of Object.entries(entries)) {
      const name = field.slice(fieldOf('').length);
      if (field !== fieldOf(name) || !HOST_NAME.test(name)) continue;
      const status = statusIn(name, entry, now);
      if (status) this.heard.set(name, status);
      else if (entry === FORGOTTEN) this.forgotten.push(name);
    }
    if (this.keeps) this.save(earlier);
  }

  /** `earlier` holds the last word from the hosts that Redis has just lost. */
  private save(earlier: Map<string, HostStatus>): void {
    const names = `${[...this.heard.keys()].sort()} ${this.forgotten}`;
    if (names === this.saved.names && Math.abs(Date.now() - this.saved.at) < SAVE_EVERY_MS) return;
    this.saved = { at: Date.now(), names };
    const entries = new Map<string, HostStatus | undefined>([...earlier, ...this.heard]);
    for (const name of this.forgotten) entries.set(name, undefined);
    if (entries.size > 0) this.journal.putAll('host', [...entries]);
  }
}

function statusIn(name: string, entry: string, now: number): HostStatus | undefined {
  try {
    const [, at, lifeMs, note = ''] = /^\S+ (\d+) (\d+) (.+)$/s.exec(entry) ?? [];
    const { protocol, ...said } = heartbeat.parse(JSON.parse(note));
    const ageMs = Math.abs(now - Number(at));
    const problem = protocol === PROTOCOL ? undefined : mismatch(protocol);
    return { name, ...said, problem, lastContact: Date.now() - ageMs, stale: ageMs >= Number(lifeMs) };
  } catch {
    // A gateway's hold on its own host's name has no heartbeat.
    return undefined;
  }
}
