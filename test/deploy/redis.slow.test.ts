import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { BIN, envFor, keeper } from '../support/cli.js';
import { example } from '../support/deploy.js';
import { describeWith } from '../support/needs.js';
import { start, until } from '../support/processes.js';
import { freePort } from '../support/redis.js';
import { scratch, writeFiles } from '../support/root.js';
import { launch } from '../support/service.js';

/** Redis from the example file, with the certificate and password that the manual's commands make. */
async function exampleRedis() {
  const [folder, port] = [scratch(), await freePort()];
  const commands = example('openssl').replace('DNS:redis.example.com', 'IP:127.0.0.1');
  execFileSync('sh', ['-ec', commands.match(/^.*openssl (.*\\\n)*.*$/gm).join('\n')], { cwd: folder, stdio: 'pipe' });
  const conf = readFileSync('deploy/redis.conf', 'utf8').replaceAll('/etc/redis/keeper', folder).replace('6380', port);
  const server = start('redis-server', ['redis.conf'], { cwd: writeFiles(folder, { 'redis.conf': conf }) });
  await until(() => server.output.includes('Ready to accept'));
  const password = readFileSync(join(folder, 'password.conf'), 'utf8').trim().split(' ')[1];
  const KEEPER_REDIS_URL = `rediss://:${password}@127.0.0.1:${port}`;
  return { password, env: { KEEPER_REDIS_URL, NODE_EXTRA_CA_CERTS: join(folder, 'server.crt') } };
}

describeWith(['redis-server', 'openssl'], 'the example Redis', () => {
  test('joins a worker, which then takes a command', async () => {
    const { env, password } = await exampleRedis();
    const root = writeFiles(scratch(), { 'config.yaml': 'sessions:\n  retention_days: 41\n' });
    const worker = await launch('worker', root, { ...env, KEEPER_HOST: 'web-1' });
    const answer = await keeper(scratch(), ['config', 'get', 'sessions.retention_days', '--host', 'web-1'], { env });
    expect(answer.stdout).toMatch(/\b41\b.*web-1/s);
    expect(worker.output).not.toContain(password);
  });

  test('keeps out a worker without the password, TLS or the certificate, which logs why', async () => {
    const { env, password } = await exampleRedis();
    const url = env.KEEPER_REDIS_URL;
    const mistakes = [
      [{ KEEPER_REDIS_URL: url.replace(password, 'mistyped') }, /WRONGPASS/],
      [{ KEEPER_REDIS_URL: url.replace(`:${password}@`, '') }, /NOAUTH/],
      [{ KEEPER_REDIS_URL: url.replace('rediss', 'redis') }, /ECONNRESET|EPIPE/],
      [{ NODE_EXTRA_CA_CERTS: undefined }, /self.signed certificate/],
    ];
    for (const [mistake, cause] of mistakes) {
      const worker = start(process.execPath, [BIN, 'worker'], { env: envFor(scratch(), { ...env, ...mistake }) });
      await until(() => worker.output.includes('Redis cannot be used'));
      await worker.stop();
      expect(worker.output).toMatch(cause);
      expect(worker.output).not.toContain('has joined');
    }
  });
});
