import { execFileSync } from 'node:child_process';
import { readFileSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fill } from '../support/mount.js';
import { describeWith } from '../support/needs.js';
import { standIn } from '../support/platforms/index.js';
import { until } from '../support/processes.js';
import { writeFiles } from '../support/root.js';
import { ask, checks, lowRoot, serveOn } from '../support/service.js';
import { buildStore } from '../support/store.js';

const OFF = 'sessions: {auto_prune: false}';
const resize = (root, megabytes) => execFileSync('mount', ['-o', `remount,size=${megabytes}m`, dirname(root)]);

describeWith(['mount'], 'disk warnings', () => {
  let chat;
  beforeEach(async () => {
    chat = await standIn('telegram');
  });

  test('come once for all profiles, name the culprit, and their button frees the space', async () => {
    const root = writeFiles(lowRoot({ config: OFF, megabytes: 200 }), {
      'logs/mcp-stderr.log': 'a log line\n'.repeat(10 << 20),
      'profiles/work/config.yaml': OFF,
    });
    buildStore(join(root, 'profiles/work'));
    await serveOn(chat, root);
    expect((await chat.next('low on space')).text).toContain('logs/mcp-stderr.log');
    await checks(root, 5);
    expect(chat.messages).toHaveLength(1);

    chat.press('Reclaim space');
    await chat.next('--include logs');
    chat.press(chat.messages.at(-1).buttons.find(({ label }) => /log/i.test(label)));
    await until(
      () =>
        chat.messages.at(-1).text.includes('mcp-stderr.log') && chat.messages.at(-1).buttons[0]?.label === 'Confirm',
    );
    chat.press('Confirm');
    await chat.next(/Freed \d+(\.\d+)? MiB/i);
    expect(readFileSync(join(root, 'logs/mcp-stderr.log')).length).toBeLessThan(20 << 20);
    await ask(chat, 'jobs history', /reclaim --include logs by telegram:\d+: done, freed \d+(\.\d+)? MiB/);
  });

  test('count as given only once delivered, turn critical through a mute, and announce recovery once', async () => {
    const root = lowRoot({ config: OFF, megabytes: 32 });
    chat.failPosts('error', { times: 2 });
    const first = await serveOn(chat, root);
    await chat.next('low on space');
    await ask(chat, 'disk mute 3d', 'muted until');
    await first.stop('SIGTERM');

    await serveOn(chat, root);
    const filler = fill(dirname(root), 300_000);
    await chat.next('Critical');
    await ask(chat, 'disk mute off', 'no longer muted');
    rmSync(filler);
    resize(root, 8192);
    await chat.next('recovered');
    await checks(root, 5);
    expect(chat.messages.filter(({ text }) => /low on space|Critical|recovered/.test(text))).toHaveLength(3);
  });

  test('are held back by a mute, and by the setting', async () => {
    const root = lowRoot({ config: OFF });
    const off = await serveOn(chat, root, { KEEPER_DISK_WARNINGS: 'off' });
    await ask(chat, 'disk mute 2 hours', 'muted until');
    await checks(root, 5);
    await off.stop('SIGTERM');
    await serveOn(chat, root);
    await checks(root, 5);
    expect(chat.messages).toHaveLength(1);
    await ask(chat, 'disk mute off', 'low on space');
  });

  test('disk answers in chat with a chart', async () => {
    await serveOn(chat, lowRoot({ config: OFF }), { KEEPER_DISK_WARNINGS: 'off' });
    await ask(chat, 'disk', 'testhost');
    await until(() => chat.messages.some(({ image }) => image));
  });
});
