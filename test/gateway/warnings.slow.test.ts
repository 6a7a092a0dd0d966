import { execFileSync } from 'node:child_process';
import { appendFileSync, readFileSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { timesSaid } from '../support/fleet.js';
import { fill } from '../support/mount.js';
import { describeWith } from '../support/needs.js';
import { standIn } from '../support/platforms/index.js';
import { until } from '../support/processes.js';
import { writeFiles } from '../support/root.js';
import { ask, checks, launch, lowRoot, serveOn, settingsFor, snoozeFile } from '../support/service.js';
import { buildStore } from '../support/store.js';

const OFF = 'sessions: {auto_prune: false}';
const WARNING = /^Disk \d+% full/;
const resize = (root, megabytes) => execFileSync('mount', ['-o', `remount,size=${megabytes}m`, dirname(root)]);

/** A 64 MiB volume that is low, but not critical. */
function shortRoot(config = OFF) {
  const root = lowRoot({ config, megabytes: 64 });
  fill(dirname(root), 8 << 20);
  return root;
}

describeWith(['mount'], 'disk warnings', () => {
  let chat;
  beforeEach(async () => {
    chat = await standIn('telegram');
  });

  test('come once for all profiles and name the culprit; two taps free it; "recovered" follows the receipt', async () => {
    const root = writeFiles(lowRoot({ config: OFF, megabytes: 120 }), {
      'logs/mcp-stderr.log': 'a log line\n'.repeat(10 << 20),
      'profiles/work/config.yaml': OFF,
    });
    buildStore(join(root, 'profiles/work'));
    await serveOn(chat, root);
    const warning = await chat.next(/disk \d+% full/i);
    expect(warning.text).toContain('logs/mcp-stderr.log');
    await checks(root, 5);
    expect(chat.messages).toHaveLength(1);

    chat.press(warning.buttons[0]);
    await until(() => chat.messages.at(-1).buttons[0]?.label === 'Confirm');
    chat.press('Confirm');
    await chat.next(/Freed \d+(\.\d+)? MiB/i);
    await chat.next('recovered');
    await until(() => chat.messages[0].buttons.length === 0);
    expect(readFileSync(join(root, 'logs/mcp-stderr.log')).length).toBeLessThan(20 << 20);
    await ask(chat, 'jobs history', /reclaim.* by telegram:\d+: done, freed \d+(\.\d+)? MiB/);
  });

  test('do not say "recovered" while the culprit still grows', async () => {
    const root = writeFiles(lowRoot({ config: OFF, megabytes: 64 }), { 'logs/agent.log': 'x'.repeat(50 << 20) });
    await serveOn(chat, root);
    await chat.next('logs/agent.log');
    resize(root, 81_920);
    const writer = setInterval(() => appendFileSync(join(root, 'logs/agent.log'), 'x'.repeat(100_000)), 20);
    appendFileSync(join(root, 'logs/agent.log'), 'x'.repeat(100_000));
    await checks(root, 6).finally(() => clearInterval(writer));
    expect(timesSaid(chat, 'recovered')).toBe(0);
    await chat.next('recovered');
  });

  test('count as given only once delivered, turn critical through a mute, and announce recovery once', async () => {
    const root = shortRoot();
    chat.failPosts('error', { times: 2 });
    const first = await serveOn(chat, root);
    await chat.next(WARNING);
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
    expect(chat.messages.filter(({ text }) => /^Disk \d+%|Critical|recovered/.test(text))).toHaveLength(3);
  });

  test('that turn critical do not wait out the back-off of a milder one', async () => {
    const root = shortRoot();
    chat.failPosts('error', { direct: true });
    await serveOn(chat, root);
    // The tries are then 32 checks apart.
    await checks(root, 36);
    chat.failPosts();
    fill(dirname(root), 300_000);
    await checks(root, 6);
    expect(timesSaid(chat, 'Critical')).toBe(1);
  });

  test('are held back by a mute, and by the setting', async () => {
    const root = shortRoot();
    const off = await serveOn(chat, root, { KEEPER_DISK_WARNINGS: 'off' });
    await ask(chat, 'disk mute 2 hours', 'muted until');
    await checks(root, 5);
    await off.stop('SIGTERM');
    await serveOn(chat, root);
    await checks(root, 5);
    expect(chat.messages).toHaveLength(1);
    await ask(chat, 'disk mute off', WARNING);
  });

  test('go to the admins when there is no home channel, which snoozes nothing', async () => {
    const root = shortRoot('model: test\n');
    await launch('serve', root, settingsFor(chat, { home: false }));
    await chat.next(WARNING);
    await checks(root, 5);
    expect(chat.messages).toMatchObject([{ user: chat.admin }]);
    expect(() => readFileSync(snoozeFile(root))).toThrow('ENOENT');
  });

  test('disk answers in chat with a chart', async () => {
    await serveOn(chat, lowRoot({ config: OFF }), { KEEPER_DISK_WARNINGS: 'off' });
    await ask(chat, 'disk', 'free');
    await until(() => chat.messages.some(({ image }) => image));
  });
});
