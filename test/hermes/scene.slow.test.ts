import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { keeper } from '../support/cli.js';
import { fill, freeBytes, mountFilesystem } from '../support/mount.js';
import { standIn } from '../support/platforms/index.js';
import { until } from '../support/processes.js';
import { startRedis } from '../support/redis.js';
import { ask, configOf, launch, settingsFor, snoozeFile } from '../support/service.js';
import { integrityProblems, sessionIds } from '../support/store.js';
import { ageSession, exchange, oldChats, sessionOfTurn, spoken } from './chats.js';
import { describeEachHermes, hermesAt, keepTalking } from './hermes.js';

const MiB = 1 << 20;
const HOME_CHANNEL = '-1009876543210';

describeEachHermes(['mount', 'redis-server'], 'from a nearly full disk to a receipt', (release) => {
  test('the prune frees space while Hermes takes turns, and Hermes is content afterwards', async () => {
    const [chat, redis, point] = [await standIn('telegram'), await startRedis(), mountFilesystem('ext4', 256)];
    const hermes = await hermesAt(release, join(point, 'hermes'));
    const { root, store } = hermes;
    await hermes.seed([
      ...oldChats(60),
      { id: 'forgotten', messages: exchange('walrus') },
      { id: 'recent', age: 1, messages: exchange('walrus') },
      { id: 'first-part', reason: 'compression', messages: exchange('narwhal') },
      { id: 'second-part', parent: 'first-part', age: 1, messages: exchange('beluga') },
    ]);

    const gateway = await hermes.gateway();
    await hermes.telegram.ask('/sethome@hermes_bot', /home/i, HOME_CHANNEL);
    await hermes.turn('bygone');
    await hermes.telegram.ask('/new', /session/i);
    await hermes.turn('first');
    ageSession(store, await sessionOfTurn(store, 'bygone'));
    const live = await sessionOfTurn(store, 'first');
    fill(point, 16 * MiB);

    const settings = { ...settingsFor(chat, { home: false }), KEEPER_REDIS_URL: redis.url };
    const service = await launch('serve', root, settings);
    const question = await chat.next(/auto-prune/i);
    expect(question.text).toContain('62 of 66 sessions');
    expect(question.channel).toBe(HOME_CHANNEL);
    await until(() => existsSync(snoozeFile(root)));

    const before = freeBytes(root);
    const talk = keepTalking(hermes);
    // This Hermes would also prune, and would cut the chain, so the answer needs a second word.
    const warning = await ask(chat, 'autoprune on', 'the first part of a chat still in use', { channel: HOME_CHANNEL });
    expect(configOf(root)).not.toContain('auto_prune');
    chat.press(warning.buttons[0]);
    const receipt = await chat.next(/\b62 (sessions|conversations)\b.*Freed|Freed.*\b62 (sessions|conversations)\b/s);
    const turns = ['first', ...(await talk.stop())];

    expect(receipt.channel).toBe(HOME_CHANNEL);
    expect(configOf(root)).toContain('auto_prune: true');
    expect(freeBytes(root) - before).toBeGreaterThan(4 * MiB);
    expect(redis.cli('xrange', 'keeper:jobs.testhost:events', '-', '+')).toContain('completed');
    expect(await service.stop('SIGTERM')).toEqual([0, null]);

    // The model is still sent the whole of the chat that was going on.
    const said = turns.flatMap((name) => [`Question ${name}`, `Answer ${name}.`]);
    expect(spoken(await hermes.turn('last')).slice(1, -1)).toEqual(said.slice(1));
    await gateway.stop('SIGTERM');
    expect(integrityProblems(store)).toEqual([]);

    // Or else Hermes's next start would prune by its own rule, and what follows would test that.
    expect((await keeper(root, ['autoprune', 'off'])).code).toBe(0);
    const kept = [live, 'first-part', 'recent', 'second-part'];
    const exported = new Map((await hermes.exported()).map(({ id, messages }) => [id, spoken(messages)]));
    expect([...exported.keys()].filter((id) => exported.get(id).length > 0).sort()).toEqual(kept);
    expect(exported.get(live)).toEqual([...said, 'Question last', 'Answer last.']);
    expect(sessionIds(store).filter((id) => id.startsWith('old-'))).toEqual([]);

    const list = await hermes.run('sessions', 'list');
    for (const id of [live, 'recent', 'second-part']) expect(list).toContain(id);
    expect(list).not.toMatch(/old-\d|forgotten/);
    expect(await hermes.search('walrus')).toEqual(['recent']);
    expect(spoken(await hermes.resume('recent'))).toEqual([...spoken(exchange('walrus')), 'Question resumed']);
    const findings = await hermes.doctor();
    expect(findings).toContainEqual(expect.stringMatching(/✓ .*state\.db exists/));
    expect(findings.filter((line) => /[⚠✗]/.test(line))).toEqual([]);
    expect(hermes.complaints()).toEqual([]);
  }, 400_000);
});
