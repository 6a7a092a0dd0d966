import type { Settings } from '../settings.js';
import type { Monitor } from './server.js';

/** `/healthz` and `/metrics`, if a port is set. Without one, neither the server nor prom-client is loaded. */
export async function openMonitor(settings: Settings): Promise<Monitor | undefined> {
  return settings.httpPort ? (await import('./server.js')).listen(settings.httpPort, settings) : undefined;
}
