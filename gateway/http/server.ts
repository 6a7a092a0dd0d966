import { once } from 'node:events';
import { createServer } from 'node:http';
import { codeOf, messageOf, UsageError } from '../../core/errors.js';
import type { Settings } from '../settings.js';
import { healthCheck } from './health.js';
import { registryFor } from './metrics.js';
import type { Observed } from './observed.js';

/** Nothing here asks for a password, so nothing is offered beyond this host. */
const LOOPBACK = '127.0.0.1';

interface Page {
  status: number;
  body: string;
  type?: string;
}

export interface Monitor {
  /** Until this is called, every request is told that the service is starting. */
  observe(observed: Observed): void;
}

/** Takes the port. Call it before anything is posted or run, so that a port in use stops nothing halfway. */
export async function listen(port: number, { checkIntervalMs }: Settings): Promise<Monitor> {
  let pageAt = async (_path: string): Promise<Page> => ({ status: 503, body: 'Starting.\n' });
  const server = createServer(async ({ url = '' }, response) => {
    const page = await pageAt(url.replace(/\?.*/, '')).catch(
      (error): Page => ({ status: 500, body: messageOf(error) }),
    );
    response.writeHead(page.status, { 'content-type': page.type ?? 'text/plain' }).end(page.body);
  });
  await once(server.listen(port, LOOPBACK).unref(), 'listening').catch((error) => {
    const cause = codeOf(error) === 'EADDRINUSE' ? 'is already in use' : `cannot be opened (${codeOf(error)})`;
    throw new UsageError(`Port ${port} on ${LOOPBACK} ${cause}. Set KEEPER_HTTP_PORT to another, or unset it.`);
  });

  return {
    observe(observed) {
      const health = healthCheck(observed, checkIntervalMs, Date.now);
      const registry = registryFor(observed);
      pageAt = async (path) => {
        if (path === '/metrics') return { status: 200, type: registry.contentType, body: await registry.metrics() };
        if (path !== '/healthz') return { status: 404, body: 'Try /healthz or /metrics.\n' };
        const now = health();
        const status = now.status === 'stalled' ? 503 : 200;
        return { status, type: 'application/json', body: `${JSON.stringify(now)}\n` };
      };
    },
  };
}
