import { disk as diskCommand } from '../../commands/disk/disk.js';
import { warningReply } from '../../commands/disk/warning.js';
import { origin } from '../../commands/origin.js';
import { assess, type Notice, QUIET } from '../../core/advisor/warning.js';
import { MINUTE } from '../../core/units.js';
import type { Usage } from '../../core/usage/survey.js';
import type { Runtime } from '../host/runtime.js';
import { type Audience, homesOf } from './alert.js';
import type { Asked } from './asking.js';
import { Backoff } from './backoff.js';
import type { Filesystem } from './filesystems.js';

/** After this the warning goes out without its culprit. */
const SCAN_DEADLINE_MS = MINUTE;

/** Warns one audience about one filesystem. A warning counts as given only once it is delivered. */
export class Warning {
  private readonly backoff = new Backoff();

  constructor(
    private readonly runtime: Runtime,
    private readonly audience: Audience,
  ) {}

  async check(filesystem: Filesystem, asked: Asked): Promise<void> {
    const { journal } = this.runtime;
    const key = `${this.audience.name} ${filesystem.key}`;
    const situation = { ...filesystem, now: Date.now(), mutedUntil: journal.get('mute') };
    const { state, notice } = assess(journal.get('warning', key) ?? QUIET, situation);
    const sameAsQuestion = notice?.resource === 'bytes' && notice.level !== 'recovered';
    if (sameAsQuestion && asked === 'waiting') return;
    if (notice && !(sameAsQuestion && asked === 'asked')) {
      if (!this.backoff.ready()) return;
      const delivered = await this.warn(filesystem, notice);
      this.backoff.note(delivered);
      if (!delivered) return;
    }
    journal.update('warning', key, state);
  }

  private async warn({ key, disk, profiles }: Filesystem, notice: Notice): Promise<boolean> {
    const { site } = this.runtime;
    const recovered = notice.level === 'recovered';
    // The scan covers the root's filesystem only.
    const scanned = !recovered && key === 'default' && profiles[0];
    const usage = scanned
      ? await this.runtime.probe<Usage>(diskCommand, scanned, SCAN_DEADLINE_MS).catch(() => undefined)
      : undefined;
    const { delivered } = await this.audience.deliver({
      host: site.host,
      subject: `warning ${key}`,
      head: warningReply(notice, disk, usage).blocks,
      parts: [{ profile: key, homes: homesOf(site, profiles), blocks: [], verbs: recovered ? [] : ['reclaim'] }],
      footer: [origin(site, key === 'default' ? undefined : key)],
    });
    return delivered.length > 0;
  }
}
