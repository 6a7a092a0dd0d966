import { combine } from '../../commands/combine.js';
import type { HostCommand } from '../../commands/command.js';
import { origin } from '../../commands/origin.js';
import type { Reply } from '../../commands/reply.js';
import type { Site } from '../../core/site.js';
import type { Result } from '../jobs/task.js';

/** The reply, with the host and root that it comes from. */
export function signed(site: Site, reply: Reply, profiles?: string): Reply {
  const footer = [origin(site, profiles), ...(reply.footer ?? [])];
  return { ...reply, footer, data: { host: site.host, root: site.root, ...reply.data } };
}

/** Each profile's result, as one signed reply. */
export function present(site: Site, { scope }: HostCommand, results: Result[]): Reply {
  const parts = results.map(({ profile, reply }) => ({ name: scope === 'root' ? 'all' : profile.name, reply }));
  const profiles = scope === 'root' ? 'all profiles' : parts.map(({ name }) => name).join(', ');
  return signed(site, combine(parts, 'profile'), profiles);
}
