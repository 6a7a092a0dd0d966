import { randomUUID } from 'node:crypto';
import type { RedisLink } from '../redis/redis.js';

/** Sets the key unless another process holds it, and gives that other's value if so. */
const RENEW = `
local held = redis.call('GET', KEYS[1])
if held and string.sub(held, 1, #ARGV[1]) ~= ARGV[1] then return held end
redis.call('SET', KEYS[1], ARGV[1] .. ARGV[2], 'PX', ARGV[3])
return false`;

const RELEASE = `
local held = redis.call('GET', KEYS[1])
if held and string.sub(held, 1, #ARGV[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end`;

/** `waiting` is for a claim that has stopped beating, as after a crash, to run out. `taken` means a live rival. */
export type ClaimState = 'held' | 'waiting' | 'taken';

export function claimKey(redis: RedisLink, address: string): string {
  return redis.key(`name:${address}`);
}

/** What the holder of a claim last said. */
export function noteIn(claim: string): unknown {
  return JSON.parse(claim.slice(claim.indexOf('{')));
}

/** One process's hold on an address. Its value is `<process> <beat> <JSON note>`, so it changes with every beat. */
export class Claim {
  private readonly holder = `${randomUUID()} `;
  private readonly key: string;
  private beats = 0;
  private rival: string | null = null;

  constructor(
    private readonly redis: RedisLink,
    address: string,
    private readonly lifeMs: number,
  ) {
    this.key = claimKey(redis, address);
  }

  /** Throws if Redis cannot be used. */
  async renew(note: object = {}): Promise<ClaimState> {
    const earlier = this.rival;
    const value = `${this.beats++} ${JSON.stringify(note)}`;
    this.rival = (await this.redis.client.eval(RENEW, 1, this.key, this.holder, value, this.lifeMs)) as string | null;
    if (this.rival === null) return 'held';
    return earlier !== null && earlier !== this.rival ? 'taken' : 'waiting';
  }

  async release(): Promise<void> {
    await this.redis.client.eval(RELEASE, 1, this.key, this.holder).catch(() => {});
  }
}
