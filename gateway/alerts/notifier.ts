/** Messages that nobody asked for: said once, and tried again until they are delivered. */
import type { Report } from '../../commands/command.js';
import { type Asker, PLATFORMS, type Platform } from '../../commands/command.js';
import { withScope } from '../../commands/hints.js';
import type { Block, Reply } from '../../commands/reply.js';
import { type Channel, hermesPlatform } from '../../core/home/platforms.js';
import { listProfiles, type Profile } from '../../core/home/profiles.js';
import { DAY } from '../../core/units.js';
import type { RootSettings } from '../../core/work.js';
import type { Journal } from '../journal.js';

const MAX_ROUNDS_BETWEEN_TRIES = 60;
/** By then the asker has left the platform, or blocked the bot. */
const RECEIPT_KEPT_MS = 30 * DAY;

export type HomeChannels = Partial<Record<Platform, Channel>>;

/** Plain JSON, since a worker's alerts are posted by its gateway. */
export interface Alert {
  host: string;
  /** A later alert on the same subject supersedes this one. Its first word is its kind. */
  subject: string;
  /** What it says, less the figures, if the subject alone does not tell a retry from news. */
  gist?: string;
  reply: Reply;
  /** Where it goes. Profiles that share a channel get one post, with each one's lines. With none, it is withdrawn. */
  profiles: { name: string; homes: HomeChannels; blocks: Block[] }[];
  /** Set on the auto-prune question, which goes only to a home channel and has its own buttons. */
  question?: { namesProfiles: boolean };
  /** Set on a receipt, which goes to its asker. */
  receipt?: { id: string; asker: Asker };
}

export interface Audience {
  name: 'chat' | 'desktop' | 'terminal';
  /** Never rejects. */
  deliver(alert: Alert): Promise<Report>;
}

type Compose = () => Alert | undefined | Promise<Alert | undefined>;

/** Spaces out the tries at whatever keeps failing: in the next round, then after 2, 4, 8 and so on. */
export class Backoff {
  private readonly failing = new Map<string, { gap: number; wait: number }>();

  /** Call it once a round. */
  ready(key: string): boolean {
    const state = this.failing.get(key);
    return !state || --state.wait <= 0;
  }

  note(key: string, succeeded: boolean): void {
    const gap = this.failing.get(key)?.gap ?? 1;
    if (succeeded) this.failing.delete(key);
    else this.failing.set(key, { wait: gap, gap: Math.min(2 * gap, MAX_ROUNDS_BETWEEN_TRIES) });
  }

  isAtLongest(key: string): boolean {
    return this.failing.get(key)?.gap === MAX_ROUNDS_BETWEEN_TRIES;
  }
}

export class Notifier {
  private readonly backoff = new Backoff();
  /** By subject: the host of an alert that this process has delivered, and not withdrawn. */
  private readonly standing = new Map<string, string>();
  private stopped = false;

  constructor(
    private readonly journal: Journal,
    readonly audience: Audience,
  ) {}

  /** Call it once a round, while there is something to say. Gives the profiles for which it was delivered. */
  async send(subject: string, compose: Compose): Promise<string[]> {
    const alert = this.backoff.ready(subject) ? await compose() : undefined;
    // Stopping cuts an estimate or a scan short. The next start says it in full.
    if (!alert || this.stopped) return [];
    const { delivered, problems } = await this.audience.deliver(alert);
    this.backoff.note(subject, delivered.length >= alert.profiles.length);
    if (alert.receipt) return delivered;
    if (delivered.length > 0) this.standing.set(subject, alert.host);
    if (this.audience.name === 'chat') this.journal.update('problems', '', problems.length > 0 ? problems : undefined);
    return delivered;
  }

  /** Like `send`, but not again, even after a restart, until the gist changes or the alert is withdrawn. */
  async once(subject: string, gist: string, compose: Compose): Promise<void> {
    if (this.journal.get('told', this.keyOf(subject)) === gist) return;
    const withGist = async (): Promise<Alert | undefined> => {
      const alert = await compose();
      return alert && { ...alert, gist };
    };
    if ((await this.send(subject, withGist)).length > 0) this.journal.put('told', this.keyOf(subject), gist);
  }

  /** The alert no longer holds. It is taken down, or loses its buttons, and would be said again. */
  async withdraw(subject: string): Promise<void> {
    const told = this.journal.get('told', this.keyOf(subject));
    const host = this.standing.get(subject);
    this.resetBackoff(subject);
    this.standing.delete(subject);
    if (told) this.journal.put('told', this.keyOf(subject), undefined);
    // A desktop notification outlives this process. What is needed to edit a chat message does not.
    if (host || (told && this.audience.name !== 'chat'))
      await this.audience.deliver({ host: host ?? '', subject, reply: { blocks: [] }, profiles: [] });
  }

  /** What could not be delivered on this subject is no longer to be said, so the next alert need not wait. */
  resetBackoff(subject: string): void {
    this.backoff.note(subject, true);
  }

  /** One round for the receipts that this host has kept. */
  async sendReceipts(host: string): Promise<void> {
    for (const [id, { at, asker, reply }] of this.journal.all('receipt')) {
      const subject = `receipt ${id}`;
      const profiles = [{ name: 'default', homes: {}, blocks: [] }];
      const delivered = await this.send(subject, () => ({ host, subject, reply, profiles, receipt: { id, asker } }));
      const givenUp = this.backoff.isAtLongest(subject) && Date.now() - at > RECEIPT_KEPT_MS;
      if (delivered.length === 0 && !givenUp) continue;
      this.resetBackoff(subject);
      this.journal.put('receipt', id, undefined);
    }
  }

  stop(): void {
    this.stopped = true;
  }

  private keyOf(subject: string): string {
    return this.audience.name === 'chat' ? subject : `${this.audience.name} ${subject}`;
  }
}

/** An alert for the home channel of the first of these profiles that has one. */
export function alertOf(
  settings: RootSettings,
  subject: string,
  reply: Reply,
  profiles = listProfiles(settings.root),
): Alert {
  // Its data may hold paths, and has no reader.
  const { data, ...shown } = reply;
  return {
    host: settings.host,
    subject,
    reply: shown,
    profiles: [{ name: 'default', homes: homesOf(settings, profiles), blocks: [] }],
  };
}

export function homesOf(settings: RootSettings, profiles: Profile[]): HomeChannels {
  const homeOn = (platform: Platform): Channel | undefined =>
    profiles.map((profile) => hermesPlatform(settings, profile, platform).home).find(Boolean);
  return Object.fromEntries(PLATFORMS.map((platform) => [platform, homeOn(platform)]));
}

/** The alert as one message, for those of its profiles that the reader is to hear of. */
export function replyOf({ reply, question, profiles: all }: Alert, profiles = all, host?: string): Reply {
  const profile = question?.namesProfiles ? profiles.map(({ name }) => name).join() : undefined;
  return withScope(
    { ...reply, blocks: [...reply.blocks, ...profiles.flatMap(({ blocks }) => blocks)] },
    { host, profile },
  );
}

/** For an audience that shows an alert on a screen, or takes it down. `show` says whether it did. */
export function screenAudience(name: Audience['name'], show: (alert: Alert) => Promise<boolean> | boolean): Audience {
  return {
    name,
    deliver: async (alert) => ({
      delivered: (await show(alert)) ? alert.profiles.map((each) => each.name) : [],
      problems: [],
    }),
  };
}
