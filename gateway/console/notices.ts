import type { Screen } from '../../adapters/terminal/screen.js';
import { type Repeating, repeat } from '../../core/async.js';
import { listProfiles, type Profile } from '../../core/home/profiles.js';
import { SECOND } from '../../core/units.js';
import type { Runtime } from '../host/runtime.js';
import { isDue, questionFor } from '../terminal-question.js';

/** Shows the question once for each profile, and keeps a line of it pinned until it is answered, on any surface. */
export function watchQuestion(runtime: Runtime, screen: Screen): Repeating {
  const notices = new Map<string, 'up' | 'down'>();
  let stopped = false;

  async function explain(profile: Profile): Promise<void> {
    const question = await questionFor(runtime, profile);
    if (question && !stopped) screen.say(question);
  }

  async function check(): Promise<void> {
    const profiles = listProfiles(runtime.settings.root);
    for (const profile of profiles) {
      const key = `sessions.auto_prune ${profile.name}`;
      if (notices.get(key) === 'down') continue;
      const due = await isDue(runtime, profile);
      if (due === notices.has(key)) continue;
      notices.set(key, due ? 'up' : 'down');
      const option = profiles.length > 1 ? ` --profile ${profile.name}` : '';
      screen.pin(key, due ? `! Low disk, sessions.auto_prune not set: /autoprune on|off|later${option}` : undefined);
      if (due) explain(profile).catch(() => {});
    }
  }

  // A root that cannot be read is reported by the next command, not every second.
  const checks = repeat(SECOND, () => check().catch(() => {}));
  return {
    stop() {
      stopped = true;
      return checks.stop();
    },
  };
}
