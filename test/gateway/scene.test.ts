import { existsSync, mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { addInstall } from '../support/installs.js';
import { ANY_FILESYSTEM, fill, freeBytes } from '../support/mount.js';
import { describeWith } from '../support/needs.js';
import { standIn } from '../support/platforms/index.js';
import { until } from '../support/processes.js';
import { startRedis } from '../support/redis.js';
import { writeFiles } from '../support/root.js';
import { ask, configOf, lowRoot, serveOn, snoozeFile } from '../support/service.js';
import { integrityProblems, sessionIds } from '../support/store.js';
import { startWriter } from '../support/store-owner.js';

describeWith(['tmpfs', 'redis-server'], 'from a nearly full disk to a receipt, through the built program', () => {
  test.each(['slack', 'discord', 'telegram'])('on %s', async (platform) => {
    const [chat, redis] = await Promise.all([standIn(platform), startRedis()]);
    const root = lowRoot({ type: ANY_FILESYSTEM, old: 60, recent: 2, config: '# mine\nmodel: test\n' });
    const store = join(root, 'state.db');
    writeFiles(root, { 'sessions/old-0.jsonl': '{}', 'sessions/new-0.jsonl': '{}' });
    mkdirSync(join(root, 'hermes-agent'));
    const [live, orphan] = [addInstall(root, join(root, 'hermes-agent')), addInstall(root, join(root, 'gone'))];
    const writer = await startWriter(store, { everyMs: 100 });
    fill(join(root, '..'), 12 << 20);
    const service = await serveOn(chat, root, { KEEPER_REDIS_URL: redis.url });

    await chat.next(/disk \d+% full/i);
    const question = await chat.next('Turn on auto-prune');
    expect(question.channel).toBe(chat.channel);
    expect(question.text).toMatch(/remove 60 of 63 conversations, idle over 90 days, and free about [\d.]+ MiB/);
    expect(question.text).toContain('archived ones too');
    expect(question.buttons.map(({ label }) => label)).toEqual(['On', 'Off', 'Later']);
    await until(() => existsSync(snoozeFile(root)) && readFileSync(snoozeFile(root), 'utf8').includes('}'));
    const snoozeDays = (JSON.parse(readFileSync(snoozeFile(root), 'utf8')).snoozed_until - Date.now() / 1000) / 86_400;
    expect(snoozeDays).toBeCloseTo(7, 2);

    const before = freeBytes(root);
    await ask(chat, 'autoprune on', 'Auto-prune is on');
    expect(configOf(root)).toBe('# mine\nmodel: test\nsessions:\n  auto_prune: true\n');
    const receipt = await chat.next('Pruned 60 conversations');
    expect(receipt.buttons).toMatchObject([{ label: 'Undo' }]);
    expect(receipt.text).not.toContain('Redis');
    await until(() =>
      /rules run.*returnvalue\n.*Pruned/s.test(redis.cli('xrange', 'keeper:jobs.testhost:events', '-', '+')),
    );
    expect(freeBytes(root) - before).toBeGreaterThan(3 << 20);
    expect((await writer.finish()).failures).toBe(0);
    expect(sessionIds(store)).toEqual(['live', 'new-0', 'new-1']);
    expect(integrityProblems(store)).toEqual([]);
    expect(['old-0', 'new-0'].map((id) => existsSync(join(root, `sessions/${id}.jsonl`)))).toEqual([false, true]);

    await ask(chat, 'pm gc', /Removed 1 install state of (a )?deleted checkouts?\./);
    expect([existsSync(live), existsSync(orphan)]).toEqual([true, false]);
    expect(await service.stop('SIGTERM')).toEqual([0, null]);
  });
});
