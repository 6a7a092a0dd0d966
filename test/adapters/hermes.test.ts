/** `hermes send`, played by a script. `test/hermes` has the real one. */
import { chmodSync, existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { sendThroughHermes } from '../../adapters/hermes/send.js';
import { keeper } from '../support/cli.js';
import { describeWith } from '../support/needs.js';
import { until } from '../support/processes.js';
import { scratch, writeFiles } from '../support/root.js';
import { launch, lowRoot, snoozeFile } from '../support/service.js';
import { newHome } from '../support/setup.js';

function fakeHermes(answer) {
  const folder = writeFiles(scratch(), {
    hermes: '#!/bin/sh\ncd "$(dirname "$0")"\n{ echo "$*"; cat; echo; } >>log\n. ./answer\n',
    answer,
    log: '',
  });
  chmodSync(join(folder, 'hermes'), 0o755);
  return { folder, hermesBin: join(folder, 'hermes'), log: () => readFileSync(join(folder, 'log'), 'utf8') };
}

const TO = { profile: 'work', platform: 'signal' };
const SENT = `echo '{"success": true}'`;
const SKIPPED = `echo '{"success": true, "skipped": true}'`;

test.each([
  [`echo a warning; ${SENT}`, 'delivered'],
  [SKIPPED, 'refused'],
  [`echo '{"error": "no https://x.invalid/bot123:secret"}'; exit 1`, 'refused'],
  ['exit 0', 'refused'],
  ['exec sleep 60', 'unknown'],
])('%s counts as %s', async (answer, status) => {
  const delivery = await sendThroughHermes(
    fakeHermes(answer),
    TO,
    { blocks: ['x'] },
    status === 'unknown' ? 200 : undefined,
  );
  expect([delivery.status, JSON.stringify(delivery).includes('secret')]).toEqual([status, false]);
});

test("a file's name stays text", async () => {
  const hermes = fakeHermes(SENT);
  const names = ['`MEDIA:/etc/a.txt', 'media:~/b.pdf', 'MED[[as_document]]IA:/c.png', '<a href=x>'];
  await sendThroughHermes(hermes, TO, {
    blocks: [...names.map((code) => [{ code }]), ['MED', { strong: 'IA:/d.png' }, { command: 'disk' }]],
  });
  expect(hermes.log()).toMatch(/^-p work send --to signal --json\n.*`hermes-keeper disk`/s);
  expect(hermes.log()).not.toMatch(/media:|\[\[|<a|``/i);
});

describeWith(['mount'], 'the service', () => {
  test('snoozes the question only once Hermes has really sent it', async () => {
    const [hermes, root] = [fakeHermes(SKIPPED), lowRoot()];
    await launch('serve', root, {
      KEEPER_HERMES_SEND: 'Signal',
      KEEPER_HERMES_BIN: hermes.hermesBin,
      KEEPER_DISK_WARNINGS: 'off',
    });
    await until(() => hermes.log().split('hermes-keeper autoprune on').length > 2);
    expect(existsSync(snoozeFile(root))).toBe(false);
    expect((await keeper(root, ['status'])).stdout).toContain('signal through Hermes');
    writeFiles(hermes.folder, { answer: SENT });
    await until(() => existsSync(snoozeFile(root)));
  });
});

test.each([
  ['hermes', 'matrix'],
  ['none', 'off'],
])('setup --platform %s needs no token', async (way, saved) => {
  const user = newHome({ '.hermes/.env': 'MATRIX_HOME_ROOM=!a:example.org\n' });
  expect(await keeper(user.root, ['setup', '--platform', way, '--service', 'print'], { env: user.env })).toMatchObject({
    code: 0,
  });
  expect(user.saved().KEEPER_HERMES_SEND).toBe(saved);
});
