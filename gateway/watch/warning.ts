import { disk as diskCommand } from '../../commands/disk/disk.js';
import { warningFacts, warningReply } from '../../commands/disk/warning.js';
import type { Line } from '../../commands/reply.js';
import { origin } from '../../commands/reply.js';
import { assess, type Notice, QUIET } from '../../core/advisor/warning.js';
import { MINUTE, SECOND } from '../../core/units.js';
import type { Usage } from '../../core/usage/survey.js';
import type { Runtime } from '../host/runtime.js';
import { type Audience, homesOf } from './alert.js';
import type { Asked } from './asking.js';
import { Backoff } from './backoff.js';
import type { Filesystem } from './filesystems.js';

/** After these the warning, or the question that carries it, goes out without its culprit. */
const SCAN_DEADLINE_MS = MINUTE;
const SCAN_FOR_QUESTION_MS = 10 * SECOND;

/** Warns one audience about one filesystem. A warning counts as given only once it is delivered. */
export class Warning {
  private readonly backoff = new Backoff();

  constructor(
    private readonly runtime: Runtime,
    private readonly audience: Audience,
  ) {}

  /** A warning about space that is due now, for the question to carry, so that it takes no message of its own. */
  async forQuestion(filesystem: Filesystem): Promise<Line[] | undefined> {
    const { notice } = this.assess(filesystem);
    if (!isAboutSpace(notice)) return undefined;
    return warningFacts(notice, filesystem.disk, await this.scan(filesystem, SCAN_FOR_QUESTION_MS));
  }

  async check(filesystem: Filesystem, asked: Asked): Promise<void> {
    const { state, notice } = this.assess(filesystem);
    if (isAboutSpace(notice) && asked === 'waiting') return;
    // Hermes's own question says that the disk is low, but not that it is critical.
    const said = isAboutSpace(notice) && (asked === 'asked' || (asked === 'by-hermes' && notice.level === 'warning'));
    if (notice && !said) {
      if (!this.backoff.ready()) return;
      const delivered = await this.warn(filesystem, notice);
      this.backoff.note(delivered);
      if (!delivered) return;
    }
    this.runtime.journal.update('warning', this.keyOf(filesystem), state);
  }

  private keyOf({ key }: Filesystem): string {
    return `${this.audience.name} ${key}`;
  }

  private assess(filesystem: Filesystem): ReturnType<typeof assess> {
    const { journal } = this.runtime;
    const told = journal.get('warning', this.keyOf(filesystem)) ?? QUIET;
    return assess(told, { ...filesystem, now: Date.now(), mutedUntil: journal.get('mute') });
  }

  /** The scan covers the root's filesystem only. */
  private async scan({ key, profiles: [first] }: Filesystem, deadlineMs: number): Promise<Usage | undefined> {
    if (key !== 'default' || !first) return undefined;
    return this.runtime.probe<Usage>(diskCommand, first, deadlineMs).catch(() => undefined);
  }

  private async warn(filesystem: Filesystem, notice: Notice): Promise<boolean> {
    const { settings } = this.runtime;
    const { key, disk, profiles } = filesystem;
    const recovered = notice.level === 'recovered';
    const usage = recovered ? undefined : await this.scan(filesystem, SCAN_DEADLINE_MS);
    const { delivered } = await this.audience.deliver({
      host: settings.host,
      subject: `warning ${key}`,
      gist: `${notice.resource} ${notice.level}`,
      head: warningReply(notice, disk, usage).blocks,
      parts: [{ profile: key, homes: homesOf(settings, profiles), blocks: [], verbs: recovered ? [] : ['reclaim'] }],
      footer: [origin(settings, key === 'default' ? undefined : key)],
    });
    return delivered.length > 0;
  }
}

function isAboutSpace(notice: Notice | undefined): notice is Notice {
  return notice?.resource === 'bytes' && notice.level !== 'recovered';
}
