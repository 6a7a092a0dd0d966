import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { fill, freeBytes, mountFilesystem } from '../support/mount.js';
import { standIn } from '../support/platforms/index.js';
import { until } from '../support/processes.js';
import { startRedis } from '../support/redis.js';
import { ask, configOf, launch, settingsFor, snoozeFile } from '../support/service.js';
import { integrityProblems, query, sessionIds } from '../support/store.js';
import { ageSession, exchange, oldChats, sessionOfTurn, spoken } from './chats.js';
import { describeEachHermes, hermesAt, keepTalking } from './hermes.js';

const MiB = 1 << 20;
const HOME_CHANNEL = '-1009876543210';
const OLD_MESSAGES = "SELECT id || session_id || content FROM messages WHERE session_id GLOB 'old-*' ORDER BY id";

describeEachHermes(['mount', 'redis-server'], 'from a nearly full disk to an undone prune', (release) => {
  test('the prune frees space while Hermes takes turns, Undo brings all of it back, and Hermes is content', async () => {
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
    const oldMessages = query(store, OLD_MESSAGES);
    expect(oldMessages.length).toBeGreaterThan(60);
    fill(point, 24 * MiB);

    const settings = { ...settingsFor(chat, { home: false }), KEEPER_REDIS_URL: redis.url };
    const service = await launch('serve', root, settings);
    const question = await chat.next(/auto-prune/i);
    expect(question.text).toContain('62 of 65 conversations');
    expect(question.channel).toBe(HOME_CHANNEL);
    await until(() => existsSync(snoozeFile(root)));

    const before = freeBytes(root);
    const talk = keepTalking(hermes);
    // This Hermes's own pruner would cut the chain, so it is left off.
    await ask(chat, 'autoprune on', /stays off.*the first part of a conversation still in use/, {
      channel: HOME_CHANNEL,
    });
    const receipt = await chat.next(/\b62 (sessions|conversations)\b.*Freed|Freed.*\b62 (sessions|conversations)\b/s);
    const turns = ['first', ...(await talk.stop())];

    expect(receipt.channel).toBe(HOME_CHANNEL);
    expect(configOf(root)).toMatch(/keeper_prune: true\n +auto_prune: false/);
    expect(freeBytes(root) - before).toBeGreaterThan(4 * MiB);
    expect(redis.cli('xrange', 'keeper:jobs.testhost:events', '-', '+')).toContain('completed');

    // The model is still sent the whole of the chat that was going on.
    const said = turns.flatMap((name) => [`Question ${name}`, `Answer ${name}.`]);
    expect(spoken(await hermes.turn('last')).slice(1, -1)).toEqual(said.slice(1));
    expect(integrityProblems(store)).toEqual([]);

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

    // Hermes has started several times since, and has pruned nothing itself.
    expect(query(store, "SELECT value FROM state_meta WHERE key = 'last_auto_prune'")).toEqual([]);
    chat.press(receipt.buttons.find(({ label }) => label === 'Undo'));
    await chat.next(/Restored.*62 conversations/);
    await hermes.turn('after');
    await gateway.stop('SIGTERM');
    expect(await service.stop('SIGTERM')).toEqual([0, null]);
    expect(query(store, OLD_MESSAGES)).toEqual(oldMessages);
    expect(integrityProblems(store)).toEqual([]);
    expect(await hermes.search('walrus')).toContain('forgotten');
    expect(spoken(await hermes.resume('forgotten'))).toEqual([...spoken(exchange('walrus')), 'Question resumed']);
    const findings = await hermes.doctor();
    expect(findings).toContainEqual(expect.stringMatching(/✓ .*state\.db exists/));
    expect(findings.filter((line) => /[⚠✗]/.test(line))).toEqual([]);
    expect(hermes.complaints()).toEqual([]);
  }, 400_000);
});
