import { spawnSync } from 'node:child_process';
import { chownSync, cpSync, existsSync, mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { composeConfig } from '../support/deploy.js';
import { describeWith } from '../support/needs.js';
import { freshCheckout, openScratch, shell } from '../support/package.js';
import { start, until } from '../support/processes.js';
import { freePort, startRedis } from '../support/redis.js';
import { scratch, writeFiles } from '../support/root.js';

/** The checkout, less what .dockerignore leaves out: it ignores everything, and then names what is wanted. */
function buildContext() {
  const [checkout, context] = [writeFiles(freshCheckout(), { '.env': 'KEEPER_SLACK_BOT_TOKEN=x' }), scratch()];
  const [first, ...wanted] = readFileSync('.dockerignore', 'utf8').match(/^[^#\n].*/gm);
  expect(first).toBe('*');
  for (const name of wanted.map((line) => line.slice(1)))
    cpSync(join(checkout, name), join(context, name), { recursive: true });
  return context;
}

/** Runs the Dockerfile's steps, with a folder for each stage. This machine stands in for the base images and apt. */
async function build() {
  const context = buildContext();
  const stages = [];
  for (const [, step, rest] of readFileSync('deploy/Dockerfile', 'utf8').matchAll(/^([A-Z]+) (.*)/gm)) {
    if (step === 'FROM') {
      stages.push({ folder: openScratch() });
      for (const path of ['app', 'usr/local/bin']) mkdirSync(join(stages.at(-1).folder, path), { recursive: true });
    }
    const stage = stages.at(-1) ?? {};
    const inside = (text, { folder }) => text.replace(/(?<=^| )\/(?=app|usr)/g, `${folder}/`);
    if (step === 'RUN') {
      if (!rest.startsWith('apt-get')) await shell(inside(rest, stage), stage.WORKDIR);
    } else if (step === 'COPY') {
      const sources = inside(rest.replace('--from=build ', ''), stages[0]).split(' ');
      const target = join(stage.WORKDIR, sources.pop());
      await shell(`cp -a ${sources.join(' ')} ${target}`, context);
    } else stage[step] = inside(rest, stage);
  }
  expect(readdirSync(stages[0].WORKDIR)).not.toContain('.env');
  return stages.at(-1);
}

describeWith(['mount', 'docker-compose', 'redis-server'], "the Dockerfile's steps", () => {
  test("make a program that serves with Compose's settings, user, Redis and health check", async () => {
    const image = await build();
    expect(existsSync(join(image.WORKDIR, 'node_modules/typescript'))).toBe(false);
    const root = openScratch();
    chownSync(root, 10_000, 10_000);
    const filled = {
      HERMES_ROOT: '/srv/hermes',
      HERMES_UID: 10_000,
      HERMES_GID: 10_000,
      KEEPER_HTTP_PORT: await freePort(),
    };
    const { services } = composeConfig(filled);
    const redis = await startRedis((port) => [...services.redis.command.slice(1), '--port', `${port}`]);
    const env = {
      ...services.keeper.environment,
      PATH: `${image.folder}/usr/local/bin:${process.env.PATH}`,
      HOME: image.folder,
      HERMES_HOME: root,
      HERMES_MANAGED_DIR: join(root, 'none'),
      KEEPER_DEFAULT_REDIS_URL: redis.url,
    };
    const [uid, gid] = services.keeper.user.split(':').map(Number);
    const [, probe, ...args] = services.keeper.healthcheck.test;
    const healthy = () => spawnSync(probe, args, { env, uid, gid, cwd: '/' }).status === 0;
    expect(healthy()).toBe(false);

    const service = start(JSON.parse(image.ENTRYPOINT)[0], JSON.parse(image.CMD), {
      env,
      uid,
      gid,
      cwd: image.WORKDIR,
    });
    await until(() => service.output.includes('is serving') || service.child.exitCode !== null);
    expect(service.output).toMatch(/Connected to Redis.*is serving/s);
    expect(healthy()).toBe(true);
    expect(await service.stop('SIGTERM')).toEqual([0, null]);
  }, 600_000);
});
