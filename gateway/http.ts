/** `/healthz` and `/metrics`. This file, and prom-client with it, is loaded only when a port is set. */
import { once } from 'node:events';
import { createServer } from 'node:http';
import { isLow } from '../core/advisor/low-disk.js';
import { codeOf, messageOf, UsageError } from '../core/errors.js';
import { MINUTE } from '../core/units.js';
import { registryFor, type Watched } from './metrics.js';

/** Nothing here asks for a password, so nothing is offered beyond this host. */
const LOOPBACK = '127.0.0.1';
/** Well above what one check may spend on its estimates and posts, each of which has a deadline. */
const SLOWEST_CHECK_MS = 15 * MINUTE;

interface Page {
  status: number;
  body: string;
  type?: string;
}

export interface Health {
  /**
   * Only `stalled` calls for a restart. A restart mends no full disk, lost platform, lost Redis or missing root, and
   * would cancel the very job that is freeing space.
   */
  status: 'ok' | 'degraded' | 'stalled';
  problems: string[];
}

/** Takes the port. Until what it gives is called, every request is told that the service is starting. */
export async function listen(port: number): Promise<(service: Watched) => void> {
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

  return (service) => {
    const health = healthCheck(service, Date.now);
    const registry = registryFor(service);
    pageAt = async (path) => {
      if (path === '/metrics') return { status: 200, type: registry.contentType, body: await registry.metrics() };
      if (path !== '/healthz') return { status: 404, body: 'Try /healthz or /metrics.\n' };
      const now = await health();
      return {
        status: now.status === 'stalled' ? 503 : 200,
        type: 'application/json',
        body: `${JSON.stringify(now)}\n`,
      };
    };
  };
}

export function healthCheck(service: Watched, now: () => number): () => Promise<Health> {
  let excusedAt = now();
  return async () => {
    const { settings, watcher, redis, channels } = service;
    const disks = service.disks();
    // With no root to read, no check can succeed.
    if (!disks?.length) excusedAt = now();
    const stalled =
      now() - Math.max(excusedAt, watcher?.checkedAt ?? 0) > 2 * settings.checkIntervalMs + SLOWEST_CHECK_MS;
    const lost = (channels?.connections ?? []).filter(({ adapter }) =>
      ['down', 'connecting'].includes(adapter.link().state),
    );
    const problems = [
      stalled && 'the disk checks have stopped',
      !disks && 'the data root cannot be read',
      disks?.some(({ disk }) => isLow(disk)) && 'the disk is low',
      redis?.trouble ? 'Redis is not connected' : (await redis?.tryJob()) && 'Redis takes no job',
      ...lost.map((connection) => `${connection.settings.platform} is not connected`),
    ].flatMap((problem) => problem || []);
    return { status: stalled ? 'stalled' : problems.length > 0 ? 'degraded' : 'ok', problems };
  };
}
