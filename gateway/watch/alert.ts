/** What a host has to tell people unasked. Plain JSON, since a worker's alerts are posted by its gateway. */
import { PLATFORMS, type Platform } from '../../commands/command.js';
import type { Block, Line, Reply } from '../../commands/reply.js';
import type { DeliveryProblem } from '../../commands/service.js';
import { type Channel, hermesPlatform } from '../../core/home/platforms.js';
import type { Profile } from '../../core/home/profiles.js';
import type { RootSettings } from '../../core/work.js';
import type { Verb } from '../chat/buttons.js';
import type { Asker } from '../host/call.js';

export type Homes = Partial<Record<Platform, Channel>>;

export interface AlertPart {
  profile: string;
  homes: Homes;
  blocks: Block[];
  verbs: Verb[];
}

/** Parts that share a channel go out as one post, between one `head` and one `footer`. */
export interface Alert {
  host: string;
  /** A later alert on the same subject supersedes this one. */
  subject: string;
  /** What it says, less the figures, if the subject alone does not tell a retry from news. */
  gist?: string;
  head: Block[];
  parts: AlertPart[];
  footer: Line[];
}

export interface Report {
  /** The profiles whose part was delivered somewhere. */
  delivered: string[];
  problems: DeliveryProblem[];
}

export interface Audience {
  name: 'chat' | 'desktop';
  /** Never rejects. */
  deliver(alert: Alert): Promise<Report>;
  /** Takes back an alert that no longer holds, where that can be done. */
  withdraw?(subject: string): Promise<void>;
}

/** The way from a host to people: direct on the gateway, through Redis on a worker. */
export interface Outbox extends Audience {
  /** For a job's reply that no longer has a request to answer. */
  replyLate(callId: string, asker: Asker, reply: Reply): Promise<void>;
}

/** On each platform, the home channel of the first of these profiles that has one. */
export function homesOf(settings: RootSettings, profiles: Profile[]): Homes {
  const homeOn = (platform: Platform): Channel | undefined =>
    profiles.map((profile) => hermesPlatform(settings, profile, platform).home).find(Boolean);
  return Object.fromEntries(PLATFORMS.map((platform) => [platform, homeOn(platform)]));
}

export function replyOf({ head, footer }: Alert, parts: AlertPart[]): Reply {
  return { blocks: [...head, ...parts.flatMap(({ blocks }) => blocks)], footer };
}
