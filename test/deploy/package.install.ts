import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { envFor } from '../support/cli.js';
import { example } from '../support/deploy.js';
import { monitor } from '../support/monitor.js';
import { freshCheckout, shell } from '../support/package.js';
import { standIn } from '../support/platforms/index.js';
import { start, until } from '../support/processes.js';
import { startRedis } from '../support/redis.js';
import { scratch } from '../support/root.js';
import { ask, settingsFor } from '../support/service.js';

const INSTALL_MS = 600_000;

/** The demo, and `serve` with everything that it loads only on demand. */
async function expectToWork(bin) {
  const [root, cwd] = [scratch(), scratch()];
  const demo = start(bin, ['demo'], { cwd, env: envFor(root) });
  expect([await demo.exited, demo.output]).toEqual([[0, null], expect.stringMatching(/Pruned \d+ conversations/)]);

  const [redis, http, ...chats] = await Promise.all([
    startRedis(),
    monitor(),
    ...['slack', 'discord', 'telegram'].map(standIn),
  ]);
  const settings = Object.assign({ KEEPER_REDIS_URL: redis.url }, http.env, ...chats.map((chat) => settingsFor(chat)));
  const service = start(bin, ['serve'], { cwd, env: envFor(root, settings) });
  for (const chat of chats) {
    await chat.connected();
    expect((await ask(chat, 'disk', 'free')).text).not.toContain('could not be drawn');
    await until(() => chat.messages.some(({ image }) => image));
  }
  expect((await http.health()).code).toBe(200);
  expect(await service.stop('SIGTERM')).toEqual([0, null]);
}

test(
  'the tarball holds the program and its manuals alone, and works when installed globally',
  async () => {
    const [checkout, prefix] = [freshCheckout(), scratch()];
    await shell(example('npm pack').replace(/^git clone.*\n|sudo /gm, ''), checkout, { npm_config_prefix: prefix });

    const files = (await shell('tar -tzf *.tgz', checkout)).trim().replaceAll('package/', '').split('\n');
    const expected =
      /^(dist\/(core|commands|adapters|gateway)\/.*\.js|deploy\/.*|docs\/.*|node_modules\/fastest-levenshtein\/.*|package\.json|README\.md|CHANGELOG\.md|LICENSE)$/;
    expect(files.filter((file) => !expected.test(file))).toEqual([]);
    expect(files).toEqual(expect.arrayContaining(['deploy/.env.example', 'deploy/hermes-keeper@.service']));
    await expectToWork(join(prefix, 'bin/hermes-keeper'));
  },
  INSTALL_MS,
);

test(
  'works when installed globally from a git URL, with the one command',
  async () => {
    const prefix = scratch();
    const command = example('git+URL').split('\n')[0].replace('sudo ', '').replace('URL', `file://${freshCheckout()}`);
    await shell(command, scratch(), { npm_config_prefix: prefix });
    await expectToWork(join(prefix, 'bin/hermes-keeper'));
  },
  INSTALL_MS,
);

test('the lock file names no registry, and every install script in it is allowed or denied', () => {
  const lock = readFileSync('package-lock.json', 'utf8');
  expect(lock).not.toContain('"resolved":');
  const scripted = Object.entries(JSON.parse(lock).packages).flatMap(([path, { hasInstallScript }]) =>
    hasInstallScript && path ? path.split('node_modules/').at(-1) : [],
  );
  expect(Object.keys(JSON.parse(readFileSync('package.json', 'utf8')).allowScripts).sort()).toEqual(scripted.sort());
});
