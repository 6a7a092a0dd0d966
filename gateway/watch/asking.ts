import { composeQuestion, lookAhead, type Outlook } from '../../commands/autoprune/question.js';
import type { Line } from '../../commands/reply.js';
import { origin } from '../../commands/reply.js';
import { questionState } from '../../core/advisor/question.js';
import { readSnooze, SNOOZE_MS } from '../../core/advisor/snooze.js';
import { hermesGateway } from '../../core/home/hermes-gateway.js';
import { listProfiles, type Profile } from '../../core/home/profiles.js';
import type { Runtime } from '../host/runtime.js';
import { type AlertPart, type Audience, homesOf } from './alert.js';
import { Backoff } from './backoff.js';
import type { Filesystem } from './filesystems.js';

const CHECKS_LEFT_TO_HERMES = 2;

/** Whether the question has just been put, and by whom. `waiting` is for Hermes to put it. */
export type Asked = 'asked' | 'by-hermes' | 'waiting' | 'no';

/** Puts the auto-prune question to one audience, for the profiles on one filesystem. */
export class Asking {
  private readonly backoff = new Backoff();
  /** By profile: the checks for which the question has been due and left to Hermes's gateway. */
  private readonly waited = new Map<string, number>();

  constructor(
    private readonly runtime: Runtime,
    private readonly audience: Audience,
    /** The words of a warning that is due too. */
    private readonly warning: (filesystem: Filesystem) => Promise<Line[] | undefined>,
  ) {}

  async check(filesystem: Filesystem): Promise<Asked> {
    const due = await this.due(filesystem);
    if (this.audience.name === 'desktop') return this.show(filesystem, due);

    const taken = [...this.waited.keys()].filter((name) => !due.some((profile) => profile.name === name));
    for (const name of taken) this.waited.delete(name);
    if (due.length === 0) {
      this.backoff.note(true);
      // Only a snooze shows that Hermes asked. The question also ends when the config is edited, or broken.
      const asked = filesystem.profiles.some((each) => taken.includes(each.name) && readSnooze(each) > Date.now());
      return asked ? 'by-hermes' : 'no';
    }
    // All wait if one does, so that profiles which share a channel still get one post.
    if (due.filter((profile) => this.leaveToHermes(profile)).length > 0) return 'waiting';
    if (!this.backoff.ready()) return 'no';

    const delivered = await this.ask(filesystem, due);
    for (const profile of delivered) {
      this.waited.delete(profile.name);
      this.runtime.snooze(profile, Date.now() + SNOOZE_MS);
    }
    this.backoff.note(delivered.length === due.length);
    return delivered.length > 0 ? 'asked' : 'no';
  }

  /** Nobody may have seen a desktop notification, so it snoozes nothing. It stays up, unrepeated, while it holds. */
  private async show(filesystem: Filesystem, due: Profile[]): Promise<Asked> {
    const { journal } = this.runtime;
    const key = `desktop ${subjectOf(filesystem)}`;
    const names = due.map(({ name }) => name).join() || undefined;
    if (journal.get('told', key) === names || (names && !this.backoff.ready())) return 'no';
    if (!names) await this.audience.withdraw?.(subjectOf(filesystem));
    const shown = !names || (await this.ask(filesystem, due)).length > 0;
    this.backoff.note(shown);
    if (shown) journal.put('told', key, names);
    return names && shown ? 'asked' : 'no';
  }

  private async due({ profiles, disk }: Filesystem): Promise<Profile[]> {
    const { settings, journal } = this.runtime;
    const now = Date.now();
    const due: Profile[] = [];
    for (const profile of profiles) {
      if ((await questionState(settings, profile, disk, now)) !== 'due') continue;
      const held = journal.get('snooze', profile.name) ?? 0;
      // A snooze that the disk had no room for is tried again.
      if (held > now) this.runtime.snooze(profile, held);
      else due.push(profile);
    }
    return due;
  }

  private leaveToHermes(profile: Profile): boolean {
    if (hermesGateway(this.runtime.settings.root, profile, Date.now()) !== 'live') return false;
    const checks = (this.waited.get(profile.name) ?? 0) + 1;
    this.waited.set(profile.name, checks);
    return checks <= CHECKS_LEFT_TO_HERMES;
  }

  /** Gives the profiles for which the question was delivered. */
  private async ask(filesystem: Filesystem, profiles: Profile[]): Promise<Profile[]> {
    const { settings } = this.runtime;
    const { disk } = filesystem;
    const scanning = this.warning(filesystem);
    const looked: Outlook[] = [];
    for (const profile of profiles) looked.push(await lookAhead(settings, profile, disk, this.runtime));
    const warning = await scanning;
    // The estimates took a while, and someone may have answered meanwhile.
    const stillDue = await this.due({ ...filesystem, profiles });
    const outlooks = looked.filter(({ profile }) => stillDue.includes(profile));
    if (outlooks.length === 0) return [];

    const several = listProfiles(settings.root).length > 1;
    const { head, bodies, footer } = composeQuestion(outlooks, disk, several, warning);
    const parts = outlooks.map(
      ({ profile }, index): AlertPart => ({
        profile: profile.name,
        homes: homesOf(settings, [profile]),
        blocks: bodies[index] ?? [],
        verbs: ['on', 'off', 'later'],
      }),
    );
    if (warning && parts[0]) parts.push({ ...parts[0], blocks: [], verbs: ['reclaim'] });
    const subject = subjectOf(filesystem);
    const { delivered } = await this.audience.deliver({
      host: settings.host,
      subject,
      head,
      parts,
      footer: [...footer, origin(settings)],
    });
    return profiles.filter(({ name }) => delivered.includes(name));
  }
}

function subjectOf({ key }: Filesystem): string {
  return `question ${key}`;
}
