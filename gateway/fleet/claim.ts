/**
 * One Redis hash says who holds each address: `<process> <when> <life in ms> <JSON note>`. Times are Redis's own, so no
 * machine's clock can make it look fresh. An entry outlives its claim, and so tells of a host that has gone silent.
 */
import { randomUUID } from 'node:crypto';
import type { RedisLink } from '../redis.js';

const KEY = 'claims';
const FORGOTTEN = 'forgotten';

/** Writes the entry unless another process's is still alive, and gives that one if so. */
const RENEW = `
local address, holder, life, note = unpack(ARGV)
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local held = redis.call('HGET', KEYS[1], address) or ''
local by, at, lasts = string.match(held, '^(%S+) (%d+) (%d+) ')
if by and by ~= holder and math.abs(now - at) < tonumber(lasts) then return held end
redis.call('HSET', KEYS[1], address, string.format('%s %.0f %s %s', holder, now, life, note))
return false`;

/** `waiting` is for a claim that has stopped beating, as after a crash, to run out. `taken` means a live rival. */
export type ClaimState = 'held' | 'waiting' | 'taken';

export interface Entry {
  ageMs: number;
  lifeMs: number;
  /** JSON. */
  note: string;
}

/** By address. A forgotten one has no entry, but is listed, so that the gateway drops it wherever that was asked. */
export async function readClaims(redis: RedisLink): Promise<Map<string, Entry | undefined>> {
  const [values, [seconds, micros]] = await Promise.all([redis.client.hgetall(redis.key(KEY)), redis.client.time()]);
  const now = Number(seconds) * 1000 + Math.floor(Number(micros) / 1000);
  return new Map(
    Object.entries(values).map(([address, value]) => {
      const [, at, life, note] = /^\S+ (\d+) (\d+) (.+)$/s.exec(value) ?? [];
      return [address, note ? { ageMs: Math.abs(now - Number(at)), lifeMs: Number(life), note } : undefined];
    }),
  );
}

export async function forgetClaim(redis: RedisLink, address: string): Promise<void> {
  await redis.client.hset(redis.key(KEY), address, FORGOTTEN);
}

/** One process's hold on an address. */
export class Claim {
  private readonly holder = randomUUID();
  private rival: unknown = null;
  private held = false;

  constructor(
    private readonly redis: RedisLink,
    private readonly address: string,
    private readonly lifeMs: number,
    private readonly note: () => object = () => ({}),
  ) {}

  /** Throws if Redis cannot be used. */
  async renew(): Promise<ClaimState> {
    const rival = await this.write(this.lifeMs);
    const beating = this.rival !== null && this.rival !== rival;
    this.rival = rival;
    this.held = rival === null;
    return this.held ? 'held' : beating ? 'taken' : 'waiting';
  }

  /** Whether another process has written the entry since this one did. Throws if Redis cannot be used. */
  async isAnothers(): Promise<boolean> {
    const value = await this.redis.client.hget(this.redis.key(KEY), this.address);
    return value !== null && value !== FORGOTTEN && !value.startsWith(this.holder);
  }

  async release(): Promise<void> {
    if (this.held) await this.write(0).catch(() => {});
  }

  private write(lifeMs: number): Promise<unknown> {
    const { redis, address, holder } = this;
    return redis.client.eval(RENEW, 1, redis.key(KEY), address, holder, lifeMs, JSON.stringify(this.note()));
  }
}
