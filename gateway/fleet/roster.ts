import type { HostStatus } from '../../commands/service.js';
import { MINUTE } from '../../core/units.js';
import type { Journal } from '../journal/journal.js';
import type { RedisLink } from '../redis/redis.js';
import { HOST_NAME } from '../settings/settings.js';
import { claimKey, noteIn } from './claim.js';
import { addressOf, type Beacon, beacon } from './protocol.js';

const SAVE_EVERY_MS = MINUTE;

export function rosterKey(redis: RedisLink): string {
  return redis.key('hosts');
}

interface Contact {
  claim: string;
  beacon: Beacon;
  status: HostStatus;
}

/** Who is in the fleet. Redis says who is in contact; the journal remembers everyone else. */
export class Roster {
  private contacts = new Map<string, Contact>();
  private savedAt = 0;

  constructor(
    private readonly redis: RedisLink,
    private readonly journal: Journal,
    /** Only the gateway writes the roster down. */
    private readonly keeps: boolean,
  ) {}

  /** Reads every worker's last beat, and says whether Redis answered. If not, all are stale. */
  async refresh(): Promise<boolean> {
    const earlier = this.contacts;
    const claims = await this.claims().catch(() => undefined);
    this.contacts = new Map();
    for (const [name, claim] of claims ?? []) {
      const said = beaconIn(claim);
      if (!claim || !said) continue;
      const known = earlier.get(name);
      // By our own clock, so that a worker's cannot make it look fresh.
      const lastContact = known?.claim === claim ? known.status.lastContact : Date.now();
      const status = {
        name,
        version: said.version,
        disk: said.disk,
        fullInMs: said.fullInMs,
        lastContact,
        stale: false,
      };
      this.contacts.set(name, { claim, beacon: said, status });
    }
    const changed = earlier.size !== this.contacts.size || [...earlier.keys()].some((name) => !this.contacts.has(name));
    if (this.keeps && (changed || Date.now() - this.savedAt > SAVE_EVERY_MS))
      this.save(new Map([...earlier, ...this.contacts]));
    return claims !== undefined;
  }

  /** Undefined for a host that is not in contact. */
  beaconOf(name: string): Beacon | undefined {
    return this.contacts.get(name)?.beacon;
  }

  statuses(): HostStatus[] {
    const silent = [...this.journal.all('host').values()].filter(({ name }) => !this.contacts.has(name));
    return [
      ...[...this.contacts.values()].map(({ status }) => status),
      ...silent.map((status) => ({ ...status, stale: true })),
    ];
  }

  async forget(name: string): Promise<void> {
    this.journal.put('host', name, undefined);
    await this.redis.client.srem(rosterKey(this.redis), name).catch(() => {});
  }

  private async claims(): Promise<[string, string | null][]> {
    const { client } = this.redis;
    const names = (await client.smembers(rosterKey(this.redis))).filter((name) => HOST_NAME.test(name));
    const claims =
      names.length > 0 ? await client.mget(names.map((name) => claimKey(this.redis, addressOf(name)))) : [];
    return names.map((name, index) => [name, claims[index] ?? null]);
  }

  private save(contacts: Map<string, Contact>): void {
    this.savedAt = Date.now();
    if (contacts.size > 0)
      this.journal.putAll(
        'host',
        [...contacts].map(([name, { status }]) => [name, status]),
      );
  }
}

function beaconIn(claim: string | null): Beacon | undefined {
  try {
    return claim ? beacon.parse(noteIn(claim)) : undefined;
  } catch {
    return undefined;
  }
}
