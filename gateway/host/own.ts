import type { Hosts } from '../desk/desk.js';
import type { Settings } from '../settings.js';
import { LocalHost } from './local-host.js';
import type { Runtime } from './runtime.js';
import { statusOf } from './status.js';

/** This machine alone: one host, or none on a gateway that has no data root. */
export function ownHosts(settings: Settings, runtime: Runtime | undefined): Hosts {
  const local = runtime && new LocalHost(settings, runtime);
  return {
    local,
    all: () => (local ? [local] : []),
    statuses: async () => (runtime ? [statusOf(runtime)] : []),
    forget: async () => {},
    stop: async () => {},
  };
}
