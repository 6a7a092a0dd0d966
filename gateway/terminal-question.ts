/** The auto-prune question, for someone at a terminal. */
import { composeQuestion, lookAhead } from '../commands/autoprune/question.js';
import type { Reply } from '../commands/reply.js';
import { origin } from '../commands/reply.js';
import { questionState } from '../core/advisor/question.js';
import { listProfiles, type Profile } from '../core/home/profiles.js';
import { readDisk } from '../core/system/disk.js';
import type { Runtime } from './host/runtime.js';

/** Beyond the usual gate, this honours a snooze that only the journal had room for. */
export async function isDue(runtime: Runtime, profile: Profile): Promise<boolean> {
  const now = Date.now();
  const state = await questionState(runtime.settings, profile, readDisk(profile.home), now);
  return state === 'due' && runtime.snoozedUntil(profile) <= now;
}

/** Undefined if it was answered while the estimate was made. */
export async function questionFor(runtime: Runtime, profile: Profile): Promise<Reply | undefined> {
  const { settings } = runtime;
  const disk = readDisk(profile.home);
  const outlook = await lookAhead(settings, profile, disk, runtime);
  if (!(await isDue(runtime, profile))) return undefined;
  const { head, bodies, footer } = composeQuestion([outlook], disk, listProfiles(settings.root).length > 1);
  return { blocks: [...head, ...bodies.flat()], footer: [...footer, origin(settings, profile.name)] };
}
