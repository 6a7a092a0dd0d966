import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { Queue } from 'bullmq';
import { Redis } from 'ioredis';
import { onCleanup } from './cleanup.js';
import { start, until } from './processes.js';

export async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await new Promise((closed) => server.close(closed));
  return port;
}

/** A real Redis on loopback that persists nothing. `kill()` and `restart()` lose its data, as a crash would. */
export async function startRedis(optionsFor = (port) => ['--port', `${port}`]) {
  const port = await freePort();
  const args = [...optionsFor(port), '--bind', '127.0.0.1', '--save', '', '--maxmemory-policy', 'noeviction'];
  let server;
  const redis = {
    port,
    url: `redis://127.0.0.1:${port}`,
    cli: (...command) =>
      execFileSync('redis-cli', ['-h', '127.0.0.1', '-p', `${port}`, ...command], { encoding: 'utf8' }).trim(),
    kill: () => server.stop(),
    signal: (signal) => server.child.kill(signal),
    async restart() {
      await server?.stop();
      server = start('redis-server', args);
      await until(() => server.output.includes('Ready to accept'));
    },
  };
  await redis.restart();
  return redis;
}

/** One of the product's queues, as any other BullMQ client sees it. */
export function dashboard({ url }, name) {
  const connection = new Redis(url).on('error', () => {});
  onCleanup(() => connection.disconnect());
  return new Queue(name, { connection, prefix: 'keeper' }).on('error', () => {});
}
