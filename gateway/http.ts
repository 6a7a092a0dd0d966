/** `/healthz` and `/metrics`. This file, and prom-client with it, is loaded only when a port is set. */

import { once } from 'node:events';
import { createServer } from 'node:http';
import { findingJson, findingsOf, inWords } from '../commands/findings.js';
import { codeOf, messageOf, UsageError } from '../core/errors.js';
import { type Finding, isStalled } from '../core/health/findings.js';
import { registryFor, type Watched } from './metrics.js';

/** Nothing here asks for a password, so nothing is offered beyond this host. */
const LOOPBACK = '127.0.0.1';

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
    const { settings, watcher, host, redis } = service;
    const disks = service.disks();
    // With no root to read, no check can succeed.
    if (!disks?.length) excusedAt = now();
    const stalled = isStalled(now() - Math.max(excusedAt, watcher?.checkedAt ?? 0), settings.checkIntervalMs);
    // Only this process knows these, and a gateway with no root has no other findings.
    const own: Finding[] = [...service.record().outages];
    if (stalled) own.push({ kind: 'stalled' });
    if (!redis?.trouble && (await redis?.tryJob())) own.push({ kind: 'redis-refuses' });
    const findings = host && disks ? await findingsOf(settings, host.state, now()) : [];
    const details = [...findings, ...own.map((finding) => inWords(finding, now()))].map(
      (each) => findingJson(each).detail,
    );
    const problems = [...new Set([...(disks ? [] : ['The data root cannot be read.']), ...details])];
    return { status: stalled ? 'stalled' : problems.length > 0 ? 'degraded' : 'ok', problems };
  };
}
