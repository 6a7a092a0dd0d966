/** Puts the auto-prune question to one audience: chat, the desktop, the console or `ask`. */
import { estimateFor, type ProfileEstimate, questionLines, questionReply } from '../../commands/autoprune/question.js';
import { readSnooze, SNOOZE_MS } from '../../core/advisor/snooze.js';
import { hermesGateway } from '../../core/home/hermes-gateway.js';
import { listProfiles, type Profile } from '../../core/home/profiles.js';
import { questionState } from '../../core/rules/question.js';
import type { Disk } from '../../core/system/disk.js';
import type { LocalHost } from '../host.js';
import { type Alert, homesOf, type Notifier } from './notifier.js';

const CHECKS_LEFT_TO_HERMES = 2;

export class Question {
  /** By subject: the checks for which the question has been due, and left to Hermes's own gateway. */
  private readonly waited = new Map<string, number>();

  constructor(
    private readonly host: LocalHost,
    private readonly notifier: Notifier,
  ) {}

  /** One check, for profiles that share a filesystem. */
  async check(profiles: Profile[], disk: Disk): Promise<void> {
    const { host, notifier } = this;
    const subject = `question ${profiles[0]?.name}`;
    const { due, snoozed } = this.sort(profiles, disk);
    const compose = (): Promise<Alert | undefined> => this.compose(subject, due, disk);
    const inChat = notifier.audience.name === 'chat';
    if (due.length === 0) {
      this.waited.delete(subject);
      // In chat it was the post itself that snoozed the question, so its buttons stay.
      return inChat && snoozed ? undefined : notifier.withdraw(subject);
    }
    // Nobody may have seen a screen, so that snoozes nothing. It stays up, unrepeated, while it holds.
    if (!inChat) return notifier.once(subject, due.map(({ name }) => name).join(), compose);
    if (this.leaveToHermes(subject, due)) return;
    const delivered = await notifier.send(subject, compose);
    for (const profile of due) if (delivered.includes(profile.name)) host.state.snooze(profile, Date.now() + SNOOZE_MS);
  }

  private sort(profiles: Profile[], disk: Disk): { due: Profile[]; snoozed: boolean } {
    const { settings, state } = this.host;
    const now = Date.now();
    const found = { due: [] as Profile[], snoozed: false };
    for (const profile of profiles) {
      const until = state.snoozedUntil(profile);
      const asks = questionState(settings, profile, disk, until > now);
      if (asks === 'due') found.due.push(profile);
      if (asks !== 'snoozed') continue;
      found.snoozed = true;
      // A snooze that the disk had no room for is tried again.
      if (readSnooze(profile) <= now) state.snooze(profile, until);
    }
    return found;
  }

  /** All wait if one does, so that profiles which share a channel still get one post. */
  private leaveToHermes(subject: string, due: Profile[]): boolean {
    if (!due.some((profile) => hermesGateway(this.host.settings.root, profile, Date.now()) === 'live')) return false;
    const checks = (this.waited.get(subject) ?? 0) + 1;
    this.waited.set(subject, checks);
    return checks <= CHECKS_LEFT_TO_HERMES;
  }

  private async compose(subject: string, profiles: Profile[], disk: Disk): Promise<Alert | undefined> {
    const { settings, state } = this.host;
    const looked: ProfileEstimate[] = [];
    for (const profile of profiles) looked.push(await estimateFor(settings, profile, state));
    // The estimates took a while, and someone may have answered meanwhile.
    const { due } = this.sort(profiles, disk);
    const estimates = looked.filter(({ profile }) => due.includes(profile));
    if (estimates.length === 0) return undefined;
    const namesProfiles = listProfiles(settings.root).length > 1;
    return {
      host: settings.host,
      subject,
      reply: questionReply(estimates, disk),
      profiles: estimates.map((estimate) => ({
        name: estimate.profile.name,
        homes: homesOf(settings, [estimate.profile]),
        blocks: questionLines(estimate, namesProfiles),
      })),
      question: { namesProfiles },
    };
  }
}
