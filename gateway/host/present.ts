import { combine } from '../../commands/combine.js';
import type { HostCommand } from '../../commands/command.js';
import type { Reply } from '../../commands/reply.js';
import { origin } from '../../commands/reply.js';
import type { RootSettings } from '../../core/work.js';
import type { Result } from '../jobs/task.js';

/** The reply, with the host and root that it comes from. */
export function signed(settings: RootSettings, reply: Reply, profiles?: string): Reply {
  const footer = [origin(settings, profiles), ...(reply.footer ?? [])];
  return { ...reply, footer, data: { host: settings.host, root: settings.root, ...reply.data } };
}

/** Each profile's result, as one signed reply. */
export function present(settings: RootSettings, { scope }: HostCommand, results: Result[]): Reply {
  const parts = results.map(({ profile, reply }) => ({ name: scope === 'root' ? 'all' : profile.name, reply }));
  const profiles = scope === 'root' ? 'all profiles' : parts.map(({ name }) => name).join(', ');
  return signed(settings, combine(parts, 'profile'), profiles);
}
