import { command, line, origin, strong } from '../../commands/reply.js';
import type { Profile } from '../../core/home/profiles.js';
import type { Runtime } from '../host/runtime.js';
import { type Audience, homesOf } from './alert.js';
import { Backoff } from './backoff.js';

/** Says, once for each cause, that a store's structure has paused unattended pruning. */
export class PauseNotice {
  private readonly backoff = new Backoff();

  constructor(
    private readonly runtime: Runtime,
    private readonly audience: Audience,
  ) {}

  async check(profiles: Profile[]): Promise<void> {
    const { settings, journal } = this.runtime;
    for (const profile of profiles) {
      const subject = `pause ${profile.name}`;
      const run = this.runtime.lastAutoPrune(profile);
      if (run?.outcome === 'done') journal.update('told', subject, undefined);
      if (run?.outcome !== 'paused' || journal.get('told', subject) === run.summary || !this.backoff.ready()) continue;
      const { delivered } = await this.audience.deliver({
        host: settings.host,
        subject,
        gist: run.summary,
        head: [
          line`${strong('Auto-prune is paused:')} ${run.summary}`,
          line`Nothing was deleted. Update hermes-keeper, or review a plan with ${command('sessions prune')}.`,
        ],
        parts: [{ profile: profile.name, homes: homesOf(settings, [profile]), blocks: [], verbs: [] }],
        footer: [origin(settings, profile.name)],
      });
      this.backoff.note(delivered.length > 0);
      if (delivered.length > 0) journal.put('told', subject, run.summary);
    }
  }
}
