import type { HostStatus } from '../../commands/service.js';
import { Refusal } from '../../core/errors.js';
import { MINUTE } from '../../core/units.js';
import type { Journal } from '../journal.js';
import type { RedisLink } from '../redis.js';
import { type Entry, forgetClaim, readClaims } from './claim.js';
import { addressOf, type Beacon, beacon, hostAt, mismatch, PROTOCOL } from './protocol.js';

const SAVE_EVERY_MS = MINUTE;

export interface Contact extends Beacon {
  status: HostStatus;
  /** How long this worker may go without a beat. */
  lifeMs: number;
}

/** Who is in the fleet. Redis says who is in contact; the journal remembers everyone when Redis does not. */
export class Roster {
  /** Why the last reading failed. While it is set, every worker is stale. */
  trouble: string | undefined;
  private contacts = new Map<string, Contact>();
  private forgotten: string[] = [];
  private reading: Promise<void> | undefined;
  private saved = { at: 0, members: '' };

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

  private async read(): Promise<void> {
    const earlier = this.contacts;
    let claims = new Map<string, Entry | undefined>();
    try {
      claims = await readClaims(this.redis);
      this.trouble = undefined;
    } catch (error) {
      this.trouble = this.redis.explain(error);
    }
    this.contacts = new Map();
    this.forgotten = [];
    for (const [address, entry] of claims) {
      const name = hostAt(address);
      const contact = name && entry && contactOf(name, entry);
      if (contact) this.contacts.set(name, contact);
      else if (name && !entry) this.forgotten.push(name);
    }
    if (this.keeps) this.save(earlier);
  }

  /** Undefined for a host that is stale. */
  contactWith(name: string): Contact | undefined {
    const contact = this.contacts.get(name);
    return contact?.status.stale ? undefined : contact;
  }

  statuses(): HostStatus[] {
    const problem = this.trouble && 'no link to Redis';
    const remembered = [...this.journal.all('host').values()]
      .filter(({ name }) => !this.contacts.has(name) && !this.forgotten.includes(name))
      .map((status) => ({ ...status, stale: true, problem }));
    return [...[...this.contacts.values()].map(({ status }) => status), ...remembered];
  }

  async forget(name: string): Promise<void> {
    await forgetClaim(this.redis, addressOf(name)).catch((error) => {
      throw new Refusal(`${name} was not forgotten, since Redis cannot be used: ${this.redis.explain(error)}.`);
    });
    await this.refresh();
  }

  /** `earlier` holds the last word from the hosts that Redis has just lost. */
  private save(earlier: Map<string, Contact>): void {
    const members = `${[...this.contacts.keys()].sort()} ${this.forgotten}`;
    if (members === this.saved.members && Date.now() - this.saved.at < SAVE_EVERY_MS) return;
    this.saved = { at: Date.now(), members };
    const entries = new Map<string, HostStatus | undefined>();
    for (const [name, { status }] of [...earlier, ...this.contacts]) entries.set(name, status);
    for (const name of this.forgotten) entries.set(name, undefined);
    if (entries.size > 0) this.journal.putAll('host', [...entries]);
  }
}

function contactOf(name: string, { ageMs, lifeMs, note }: Entry): Contact | undefined {
  try {
    const said = beacon.parse(JSON.parse(note));
    const { protocol, version, disk, fullInMs } = said;
    const problem = protocol === PROTOCOL ? undefined : mismatch(protocol);
    const status = { name, version, disk, fullInMs, problem, lastContact: Date.now() - ageMs, stale: ageMs >= lifeMs };
    return { ...said, status, lifeMs };
  } catch {
    // A gateway's hold on its own host's name has no beacon.
    return undefined;
  }
}
