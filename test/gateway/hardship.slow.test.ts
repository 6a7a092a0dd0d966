import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, renameSync, rmSync, statSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { DAY } from '../../core/units.js';
import { keeper } from '../support/cli.js';
import { wrongClock } from '../support/clock.js';
import { crashScene } from '../support/crash.js';
import { fill, freeBytes } from '../support/mount.js';
import { describeWith } from '../support/needs.js';
import { standIn } from '../support/platforms/index.js';
import { until } from '../support/processes.js';
import { startRedis } from '../support/redis.js';
import { scratch, writeFiles } from '../support/root.js';
import { ask, checks, configOf, launch, lowRoot, serveOn, settingsFor } from '../support/service.js';
import { buildStore, integrityProblems, sessionIds } from '../support/store.js';

const QUIET = { KEEPER_DISK_WARNINGS: 'off' };
const RESERVE = 8 << 20;
const reserveOf = (root) => statSync(join(root, 'keeper/.cache/checkpoints/reserve'), { throwIfNoEntry: false })?.size;

describeWith(['mount', 'redis-server'], 'a service in trouble', () => {
  let chat;
  beforeEach(async () => {
    chat = await standIn('telegram');
  });

  test.each(['ext4', 'xfs', 'tmpfs'])(
    'with 0 bytes free on %s it starts, answers, saves, prunes and ends with space free',
    async (type) => {
      const root = lowRoot({ type, megabytes: 400, old: 60 });
      const earlier = await launch('serve', root);
      await until(() => reserveOf(root) >= RESERVE);
      await earlier.stop('SIGTERM');
      fill(dirname(root));
      expect(freeBytes(root)).toBeLessThan(type === 'tmpfs' ? 1 : 1 << 20);

      const service = await serveOn(chat, root, { KEEPER_AUTO_GC: 'on' });
      await chat.next('Turn on auto-prune');
      await until(() => service.output.includes('Scheduled rules run pm-gc'));
      await ask(chat, 'autoprune status', 'MiB in reserve');
      await ask(chat, 'autoprune on', 'Pruned 60 conversations');
      expect(configOf(root)).toBe('model: test\nsessions:\n  auto_prune: true\n');
      expect(freeBytes(root)).toBeGreaterThan(RESERVE + (3 << 20));
      expect(integrityProblems(join(root, 'state.db'))).toEqual([]);
      await checks(root, 3);
      expect(reserveOf(root)).toBeUndefined();
    },
  );

  test('with 0 bytes free and no reserve it still saves off, and a prune names the shortfall', async () => {
    const root = lowRoot({ megabytes: 16 });
    fill(dirname(root));
    await serveOn(chat, root, QUIET);
    await ask(chat, 'autoprune off', 'Auto-prune is off');
    expect(configOf(root)).toContain('auto_prune: false');
    const { code, stderr, stdout } = await keeper(root, ['sessions', 'prune', '--yes']);
    expect([code, stdout + stderr]).toEqual([1, expect.stringMatching(/\d+ [KM]iB/)]);
  });

  test('with 0 bytes free and no reserve, on is saved, and deletes nothing for good', async () => {
    const root = lowRoot({ megabytes: 16 });
    const filler = fill(dirname(root));
    await serveOn(chat, root, QUIET);
    await ask(chat, 'autoprune on', /Auto-prune is on.*stay in the trash/s);
    await chat.next('too full');
    expect(configOf(root)).toMatch(/(auto|keeper)_prune: true/);
    rmSync(filler);
    expect(sessionIds(join(root, 'state.db'))).toHaveLength(25);
  });

  test('with 0 bytes free and no reserve, a rule that frees nothing is still saved', async () => {
    const root = lowRoot({ megabytes: 16, config: 'sessions: {auto_prune: false}' });
    await serveOn(chat, root, QUIET);
    await checks(root, 2);
    expect(reserveOf(root)).toBeUndefined();
    fill(dirname(root));
    await ask(chat, 'rules set dumps 3d', 'From now on');
    chat.press('Confirm');
    await chat.next('Rule set');
  });

  test('restarted 100 times on a low disk, it posts once', async () => {
    const root = lowRoot();
    for (let start = 0; start < 100; start++) {
      const service = await launch('serve', root, { ...settingsFor(chat), KEEPER_TELEGRAM_RECEIVE: 'false' });
      if (start === 0) await chat.next('Turn on auto-prune');
      else if (start % 10 === 0) await checks(root, 3);
      await service.stop(start % 2 === 0 ? 'SIGTERM' : 'SIGKILL');
    }
    expect(chat.messages).toHaveLength(1);
  }, 600_000);

  test('restarted with no byte free, it does not ask again', async () => {
    const root = lowRoot({ type: 'ext4', megabytes: 32 });
    const earlier = await launch('serve', root);
    await checks(root, 3);
    await earlier.stop('SIGTERM');
    fill(dirname(root));
    for (let start = 0; start < 3; start++) {
      const service = await serveOn(chat, root);
      await checks(root, 4);
      await service.stop('SIGTERM');
    }
    expect(chat.messages).toMatchObject([
      { text: expect.stringMatching(/^Critical/) },
      { text: expect.stringContaining('Turn on auto-prune') },
    ]);
  });

  test('on a read-only root it asks once, answers, and says what it cannot save', async () => {
    const root = lowRoot();
    execFileSync('mount', ['-o', 'remount,ro', dirname(root)]);
    await serveOn(chat, root);
    await chat.next('Turn on auto-prune');
    await ask(chat, 'autoprune off', /Could not save .*config.yaml.*read-only/);
    await ask(chat, 'autoprune status', 'not set');
    expect(chat.messages).toHaveLength(3);
  });

  test('a root behind a symlink works, and one that disappears is reported, never recreated, and picked up again', async () => {
    const root = lowRoot({ config: 'sessions: {auto_prune: false}' });
    const link = join(scratch(), 'link');
    symlinkSync(root, link);
    const service = await serveOn(chat, link, QUIET);
    await ask(chat, 'autoprune status', 'Auto-prune: off');
    renameSync(root, `${root}-away`);
    await ask(chat, 'autoprune on', 'is not there');
    await until(() => service.output.includes('cannot be checked'));
    expect(existsSync(root)).toBe(false);
    renameSync(`${root}-away`, root);
    await ask(chat, 'autoprune on', 'Pruned 20 conversations');
  });

  test('a damaged journal stops neither a reply nor a job', async () => {
    const root = writeFiles(lowRoot(), { 'keeper/journal.db': 'rubbish'.repeat(999) });
    await serveOn(chat, root, QUIET);
    await ask(chat, 'autoprune on', 'Pruned 20 conversations');
    await ask(chat, 'jobs history', 'auto-prune');
    expect(readdirSync(join(root, 'keeper'))).toContain('journal.db.damaged');
  });

  test('a burst of 1,000 commands is answered or turned away, and the bot carries on', async () => {
    const root = lowRoot({ config: 'sessions: {auto_prune: false}' });
    const slack = await standIn('slack');
    await serveOn(slack, root, { ...QUIET, KEEPER_SLACK_VIEWERS: slack.stranger });
    for (let sent = 0; sent < 1000; sent++) slack.say(['autoprune status', 'sessions stats', 'pm gc'][sent % 3]);
    await until(() => slack.acks.length === 1000);
    await slack.next('Too many commands');
    await until(() => slack.messages.some(({ text }) => text.includes('Removed 0')));
    await ask(slack, 'config get sessions.retention_days', /^90/, { user: slack.stranger });
    expect(slack.messages.length).toBeLessThan(610);
  });

  test('no token, password or message text reaches a log or a chat', async () => {
    const redis = await startRedis((port) => ['--port', `${port}`, '--requirepass', 'planted-password']);
    const chats = [chat, await standIn('slack'), await standIn('discord')];
    const root = lowRoot({ old: 0, recent: 0, config: 'model: {api_key: planted-key}\n' });
    writeFiles(root, {
      '.env': 'OPENAI_API_KEY=planted-env',
      'profiles/bad/config.yaml': 'key: "planted-broken\nb: [',
    });
    const messages = [{ content: 'planted-message' }];
    buildStore(join(root, 'profiles/work'), {
      sessions: [
        { id: 'old', messages, title: '@everyone <!channel> `x`\ny' },
        { id: 'new', age: 1, messages },
      ],
    });
    const service = await serveOn(chat, root, {
      ...Object.assign({}, ...chats.map((each) => settingsFor(each))),
      KEEPER_REDIS_URL: `redis://:planted-password@127.0.0.1:${redis.port}`,
    });
    for (const each of chats) {
      await each.connected();
      await each.next('Turn on auto-prune');
      for (const text of ['autoprune status', 'sessions stats', 'sessions prune'])
        await ask(each, `${text} --profile all`, 'Profile work');
    }
    await redis.kill();
    chat.press('Move to trash');
    await chat.next('Pruned 1 conversation');
    for (const each of chats) {
      each.outage(true);
      each.drop();
    }
    await until(() =>
      ['Slack', 'Discord', 'Telegram'].every((name) => new RegExp(`"warn".*${name}`).test(service.output)),
    );
    await service.stop('SIGTERM');

    const journal = readFileSync(join(root, 'keeper/journal.db'), 'latin1');
    const seen = JSON.stringify(chats.map(({ messages }) => messages)) + service.output + journal;
    const tokens = chats.flatMap(({ options }) => [options.botToken, options.appToken ?? []].flat());
    for (const secret of ['planted', '[secret]', ...tokens]) expect(seen).not.toContain(secret);
  });
});

describeWith(['mount'], 'after a prune was killed', () => {
  test('the service puts back a half-deleted conversation, also with no trash and a wrong clock', async () => {
    const scene = await crashScene();
    await scene.killMidway('delete');
    const chat = await standIn('telegram');
    await serveOn(chat, scene.root, wrongClock(365 * DAY).env);
    await until(() => scene.bigLeft() === 150);
    expect(integrityProblems(scene.path)).toEqual([]);
  });
});
