/** Looks at the disk at every interval: starts what is scheduled, warns, and then asks about auto-prune. */
import { realpathSync } from 'node:fs';
import type { Log } from '../../adapters/adapter.js';
import { warningReply } from '../../commands/disk/alert.js';
import { snapshotProbe, warningProbe } from '../../commands/probes.js';
import type { Reply } from '../../commands/reply.js';
import { readFloorBytes } from '../../core/advisor/floor.js';
import { remember } from '../../core/advisor/history.js';
import { assess, type Notice, QUIET } from '../../core/advisor/warning.js';
import { type Repeating, repeat } from '../../core/async.js';
import { totalBytes } from '../../core/cleaner.js';
import { logsOver } from '../../core/cleaners/logs.js';
import { messageOf } from '../../core/errors.js';
import { claimFolders } from '../../core/history/trash/folders.js';
import { listProfiles, type Profile } from '../../core/home/profiles.js';
import { buildReserve } from '../../core/home/reserve.js';
import { keepRoomForRules } from '../../core/home/rules-file.js';
import { type Rules, readRules, ruleOf } from '../../core/rules/rules.js';
import { type Disk, readDisk } from '../../core/system/disk.js';
import { sharesFilesystem } from '../../core/system/mounts.js';
import { formatBytes, HOUR, MINUTE, SECOND } from '../../core/units.js';
import { type Culprit, recheck } from '../../core/usage/growth.js';
import type { Sample } from '../../core/work.js';
import type { LocalHost } from '../host.js';
import { Schedule } from '../schedule.js';
import { type Audience, alertOf, Notifier } from './notifier.js';
import { Question } from './question.js';
import { RuleAlerts } from './rules.js';

const RECEIPTS_EVERY_MS = 5 * SECOND;
/** "Recovered" waits for the receipt of the job that did it, but not for one that cannot be delivered. */
const RECEIPT_GOES_FIRST_MS = 10 * MINUTE;
/** Twice a day, so that one from about this time yesterday is always at hand, and one from a week ago. */
const SNAPSHOTS = { everyMs: 12 * HOUR, kept: 16, deadlineMs: 30 * MINUTE };

/** One reading of a filesystem that holds profiles. Usually there is just the root's. */
interface Filesystem {
  /** It is known by the first, whose name is steadier than a device number. The root's is `default`. */
  profiles: [Profile, ...Profile[]];
  disk: Disk;
  /** With this reading last. */
  samples: Sample[];
  /** What the `free` rule asks for, on the root's filesystem. */
  floorBytes: number;
}

export class Watcher {
  /** When a check last read the disk. */
  checkedAt = 0;
  /** The desktop goes first, since a delivery in chat snoozes the question. */
  private readonly audiences: { notifier: Notifier; question: Question }[];
  private readonly schedule: Schedule;
  private readonly ruleAlerts: RuleAlerts;
  private readonly rounds: Repeating[];
  /** By audience and filesystem: what the last warning blamed. */
  private readonly culprits = new Map<string, Culprit | undefined>();
  /** The same: the level of the warning that was due at the last check. */
  private readonly levels = new Map<string, Notice['level'] | undefined>();
  private trouble: string | undefined;
  /** Not at once: a service in a restart loop should not scan the disk each time. */
  private checksBeforeSnapshot = 5;
  private snapshotBegan = 0;

  constructor(
    private readonly host: LocalHost,
    chat: Audience,
    desktop: Audience | undefined,
    private readonly log: Log,
  ) {
    const { journal, settings } = host;
    // The settings may have been mended since. If not, the next alert finds out.
    journal.update('problems', '', undefined);
    const inChat = new Notifier(journal, chat);
    const notifiers = desktop ? [new Notifier(journal, desktop), inChat] : [inChat];
    this.audiences = notifiers.map((notifier) => ({ notifier, question: new Question(host, notifier) }));
    this.schedule = new Schedule(host, log);
    this.ruleAlerts = new RuleAlerts(host, inChat);
    this.rounds = [
      repeat(settings.checkIntervalMs, () => this.checkSoftly()),
      repeat(Math.min(settings.checkIntervalMs, RECEIPTS_EVERY_MS), () => inChat.sendReceipts(host.name)),
    ];
  }

  /** Resolves when the check under way has ended, so that a delivered post still gets its snooze. */
  async stop(): Promise<void> {
    for (const { notifier } of this.audiences) notifier.stop();
    await Promise.all(this.rounds.map((round) => round.stop()));
  }

  private async checkSoftly(): Promise<void> {
    try {
      await this.check();
      this.trouble = undefined;
    } catch (error) {
      if (this.trouble !== messageOf(error)) this.log.warn(`The data root cannot be checked: ${messageOf(error)}`);
      this.trouble = messageOf(error);
    }
  }

  private async check(): Promise<void> {
    const { settings, state } = this.host;
    // Before this check's reading is saved, which would vouch for the clock.
    const doubt = state.clock.doubt();
    const rules = readRules(settings.root);
    // What a rule handles wakes nobody, so the disk is read after it has had its turn.
    await this.schedule.check(doubt === undefined);
    const filesystems = this.readFilesystems(rules);
    this.checkedAt = Date.now();
    try {
      // Not beside a job, whose receipt gives the change in free space.
      if (state.jobs.idle) buildReserve(settings.root);
      keepRoomForRules(settings.root);
      for (const profile of listProfiles(settings.root)) claimFolders(settings, profile);
    } catch (error) {
      this.log.debug(`The state folder cannot be written: ${messageOf(error)}`);
    }
    if (--this.checksBeforeSnapshot < 0) void this.snapshot();
    for (const filesystem of filesystems) {
      for (const { notifier, question } of this.audiences) {
        if (settings.diskWarnings) await this.warn(notifier, filesystem);
        await question.check(filesystem.profiles, filesystem.disk);
      }
    }
    await this.ruleAlerts.check(rules, doubt);
  }

  /** Saves the sizes from which `disk` tells what has grown. */
  private async snapshot(): Promise<void> {
    const { settings, journal, state } = this.host;
    const times = [this.snapshotBegan, journal.get('snapshots')?.at(-1)?.at ?? 0];
    if (times.some((at) => Math.abs(Date.now() - at) < SNAPSHOTS.everyMs)) return;
    this.snapshotBegan = Date.now();
    try {
      const profile = { name: 'default', home: settings.root };
      const snapshot = await state.probe(snapshotProbe, profile, { deadlineMs: SNAPSHOTS.deadlineMs });
      journal.put('snapshots', '', [...(journal.get('snapshots') ?? []), snapshot].slice(-SNAPSHOTS.kept));
    } catch (error) {
      this.log.debug(`The scheduled scan failed: ${messageOf(error)}`);
    }
  }

  /** Reads each filesystem, and adds the reading to its history. */
  private readFilesystems(rules: Rules): Filesystem[] {
    const { settings, journal } = this.host;
    const found: Filesystem[] = [];
    for (const profile of listProfiles(settings.root)) {
      const known = found.find(({ profiles }) => sharesFilesystem(realpathSync(profiles[0].home), profile.home));
      if (known) {
        known.profiles.push(profile);
        continue;
      }
      const disk = readDisk(profile.home);
      const { freeBytes, freeInodes } = disk;
      const isRoot = profile.name === 'default';
      const logBytes = isRoot && ruleOf(rules, 'logs') ? totalBytes(logsOver(settings.root, 0)) : undefined;
      const samples = remember(journal.get('samples', profile.name) ?? [], {
        at: Date.now(),
        freeBytes,
        freeInodes,
        logBytes,
      });
      journal.put('samples', profile.name, samples);
      found.push({ profiles: [profile], disk, samples, floorBytes: isRoot ? readFloorBytes(settings.root, disk) : 0 });
    }
    return found;
  }

  /** A warning counts as given only once it is delivered. */
  private async warn(notifier: Notifier, filesystem: Filesystem): Promise<void> {
    const { settings, journal } = this.host;
    const { profiles } = filesystem;
    const key = `${notifier.audience.name} ${profiles[0].name}`;
    const told = journal.get('warning', key) ?? QUIET;
    const { state, notice } = assess(told, { ...filesystem, now: Date.now(), mutedUntil: journal.get('mute') });
    const subject = `warning ${profiles[0].name}`;
    if (this.levels.get(key) !== notice?.level) notifier.resetBackoff(subject);
    this.levels.set(key, notice?.level);
    if (notice?.level === 'recovered' && !(await this.hasSettled(key))) return;
    if (notice) {
      const delivered = await notifier.send(subject, async () => {
        const { reply, culprit } = await this.word(notice, filesystem);
        this.culprits.set(key, culprit);
        if (filesystem.disk.freeBytes < filesystem.floorBytes)
          reply.blocks.splice(1, 0, `Your rules cannot keep ${formatBytes(filesystem.floorBytes)} free.`);
        return { ...alertOf(settings, subject, reply, profiles), gist: `${notice.resource} ${notice.level}` };
      });
      if (delivered.length === 0) return;
    }
    journal.update('warning', key, state);
  }

  /** If the look for a culprit fails or takes over 10 seconds, the warning goes out without one. */
  private async word(notice: Notice, { profiles, disk }: Filesystem): Promise<{ reply: Reply; culprit?: Culprit }> {
    const plain = { reply: warningReply(notice, disk) };
    if (notice.level === 'recovered') return plain;
    return this.host.state.probe(warningProbe, profiles[0], { args: [JSON.stringify(notice)] }).catch(() => plain);
  }

  private async hasSettled(key: string): Promise<boolean> {
    const { state, journal } = this.host;
    const receipts = [...journal.all('receipt').values()];
    if (!state.jobs.idle || receipts.some(({ at }) => Math.abs(Date.now() - at) < RECEIPT_GOES_FIRST_MS)) return false;
    const blamed = this.culprits.get(key);
    if (!blamed) return true;
    const { culprit, settled } = await recheck(blamed);
    this.culprits.set(key, culprit);
    return settled;
  }
}
