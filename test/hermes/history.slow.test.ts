/** What we do to history and files, as Hermes then finds them. */
import { randomBytes } from 'node:crypto';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { buildReserve } from '../../core/home/reserve.js';
import { output, picture } from '../support/bulk.js';
import { keeper } from '../support/cli.js';
import { age } from '../support/installs.js';
import { until } from '../support/processes.js';
import { scratch, writeFiles } from '../support/root.js';
import { integrityProblems, query, withStore } from '../support/store.js';
import { ageSession, exchange, oldChats, sessionOfTurn, spoken, toolUse } from './chats.js';
import { describeEachHermes, hermesAt, keepTalking, PINNED } from './hermes.js';

const DAY = 86_400_000;

/** A chat with a picture and a long tool output. Only that output has `krill` in it. */
const bulky = (word) => [
  { role: 'user', content: [{ type: 'text', text: `Is this a ${word}?` }, picture(word, 60_000)] },
  ...toolUse(`call_${word}`, `${output(word, 20_000)} krill ${output(1, 20_000)}`),
  { role: 'assistant', content: `Yes, a ${word}.` },
];

async function succeed({ root }, command) {
  const reply = (await keeper(root, [...command.split(' '), '--json'])).json();
  if (reply.outcome !== 'done') throw new Error(`${command}: ${reply.text}`);
  return reply;
}

const rowsOf = ({ store }, id) =>
  withStore(store, (db) => db.prepare('SELECT * FROM messages WHERE session_id = ? ORDER BY id').all(id));

function expectContent(hermes) {
  expect(integrityProblems(hermes.store)).toEqual([]);
  expect(hermes.complaints()).toEqual([]);
}

const IMPORT = `
import json, sys
from hermes_state import SessionDB
store = SessionDB()
sessions = [json.loads(line) for line in sys.stdin]
print(json.dumps(store.import_sessions(sessions) if hasattr(store, 'import_sessions') else None))`;

describeEachHermes([], 'history and files', (release) => {
  test('a conversation that is deleted after `hermes backup` comes back from the zip, and goes on', async () => {
    const [hermes, zip] = [await hermesAt(release, scratch()), join(scratch(), 'backup.zip')];
    await hermes.seed([{ id: 'lost', age: 1, messages: exchange('walrus') }]);
    buildReserve(hermes.root);
    await hermes.run('backup', '-o', zip);
    expect(readFileSync(zip).includes('reserve')).toBe(false);
    await hermes.run('sessions', 'delete', 'lost', '--yes');
    expect(rowsOf(hermes, 'lost')).toEqual([]);
    expect(await succeed(hermes, `sessions search walrus --from ${zip}`)).toMatchObject({ total: 1 });
    await succeed(hermes, `sessions restore lost --from ${zip}`);
    expect(spoken(await hermes.resume('lost'))).toEqual([...spoken(exchange('walrus')), 'Question resumed']);
    expectContent(hermes);
  }, 300_000);

  test("our export holds all that Hermes's does, and its importer takes it", async () => {
    const [hermes, other] = [await hermesAt(release, scratch()), await hermesAt(release, scratch())];
    await hermes.seed([
      { id: 'first-part', reason: 'compression', title: 'Żółw 🐢', messages: bulky('walrus') },
      { id: 'second-part', parent: 'first-part', age: 1, messages: exchange('narwhal') },
      { id: 'single', messages: exchange('beluga') },
    ]);
    const { stdout } = await keeper(hermes.root, ['sessions', 'export']);
    const byId = (sessions) => Object.fromEntries(sessions.map((session) => [session.id, session]));
    const ours = byId(
      stdout
        .trim()
        .split('\n')
        .map((line) => JSON.parse(line)),
    );
    expect(Object.keys(ours)).toHaveLength(3);
    expect(ours).toMatchObject(byId(await hermes.exported()));

    const result = JSON.parse(await other.python(IMPORT, stdout));
    // The importer came with 0.19.
    if (result === null) return expect(release).not.toBe(PINNED[0]);
    expect(result).toMatchObject({ ok: true, imported: 3 });
    const essence = ({ role, content, tool_calls, tool_call_id }) => ({ role, content, tool_calls, tool_call_id });
    expect(rowsOf(other, 'first-part').map(essence)).toEqual(rowsOf(hermes, 'first-part').map(essence));
    expect(spoken(await other.resume('single'))).toEqual([...spoken(exchange('beluga')), 'Question resumed']);
  }, 300_000);

  test('a conversation comes back from the trash beside a running gateway, and is searched and resumed', async () => {
    const hermes = await hermesAt(release, scratch());
    await hermes.seed([...oldChats(10), { id: 'wanted', title: 'Walruses', messages: bulky('walrus') }]);
    const rows = rowsOf(hermes, 'wanted');
    await hermes.gateway();
    await hermes.turn('first');

    const talk = keepTalking(hermes);
    await succeed(hermes, 'sessions prune --trash --yes');
    expect(rowsOf(hermes, 'wanted')).toEqual([]);
    await succeed(hermes, 'sessions restore wanted --yes');
    const turns = await talk.stop();
    await sessionOfTurn(hermes.store, turns.at(-1));

    expect(rowsOf(hermes, 'wanted')).toEqual(rows);
    expect(query(hermes.store, "SELECT content FROM messages WHERE content GLOB 'Answer n*'")).toHaveLength(
      turns.length,
    );
    expect(await hermes.search('walrus')).toEqual(['wanted']);
    const [, ...sent] = await hermes.resume('wanted');
    expect(sent).toMatchObject([...bulky('walrus').map(({ role }) => ({ role })), { content: 'Question resumed' }]);
    expect(sent[0].content).toEqual(bulky('walrus')[0].content);
    expectContent(hermes);
  }, 300_000);

  test('a slimmed chat is searched and resumed, with each tool call still answered', async () => {
    const hermes = await hermesAt(release, scratch());
    await hermes.seed([{ id: 'slimmed', open: true, messages: bulky('walrus') }]);
    await succeed(hermes, 'sessions slim --older-than 30d --yes');
    expect(integrityProblems(hermes.store)).toEqual([]);

    expect(await hermes.search('krill')).toEqual([]);
    expect(await hermes.search('walrus')).toEqual(['slimmed']);
    const [, ...sent] = await hermes.resume('slimmed');
    expect(sent).toMatchObject([
      { role: 'user' },
      { role: 'assistant', tool_calls: [{ id: 'call_walrus' }] },
      { role: 'tool', tool_call_id: 'call_walrus' },
      { role: 'assistant', content: 'Yes, a walrus.' },
      { role: 'user', content: 'Question resumed' },
    ]);
    expect(JSON.stringify(sent[0])).toContain('Is this a walrus?');
    expect(JSON.stringify(sent).length).toBeLessThan(5000);
    expectContent(hermes);
  }, 300_000);

  test('--include-open empties an idle chat under a running gateway, and the chat carries on', async () => {
    const hermes = await hermesAt(release, scratch());
    await hermes.seed([{ id: 'stuck-run', source: 'cron', open: true, messages: exchange('walrus') }]);
    await hermes.gateway();
    await hermes.turn('bygone');
    const id = await sessionOfTurn(hermes.store, 'bygone');
    ageSession(hermes.store, id);

    await succeed(hermes, 'sessions prune --include-open --yes');
    expect(query(hermes.store, 'SELECT id FROM sessions WHERE ended_at IS NULL')).toEqual([id]);
    expect(spoken(rowsOf(hermes, id))).toEqual([]);

    await hermes.turn('again');
    const said = ['Question again', 'Answer again.', 'Question more', 'Answer more.'];
    expect(spoken(await hermes.turn('more')).slice(-2)).toEqual(said.slice(1, 3));
    await until(() => spoken(rowsOf(hermes, id)).includes('Answer more.'));
    expect(spoken(rowsOf(hermes, id))).toEqual(said);
    expectContent(hermes);
  }, 300_000);

  test('reclaim --include all takes only leftovers from a running Hermes, however old its files are', async () => {
    const hermes = await hermesAt(release, scratch());
    const { root } = hermes;
    await hermes.gateway();
    await hermes.turn('before');
    await hermes.run('backup', '--quick');
    const files = () =>
      readdirSync(root, { recursive: true }).filter((name) => !/\.tmp|\.db-(wal|shm|journal)$/.test(name));
    const own = files();
    const leftovers = ['image_cache/img_1.jpg', 'audio_cache/audio_1.ogg', 'sessions/request_dump_x_1.json'];
    writeFiles(root, Object.fromEntries(leftovers.map((name) => [name, randomBytes(50_000)])));
    age(root, 100 * DAY);
    const log = () => readFileSync(join(root, 'logs/agent.log'), 'utf8');
    const [firstLine] = log().split('\n');

    await succeed(hermes, 'reclaim --include all --log-size 2KB --log-tail 1KB --yes');
    expect(leftovers.filter((name) => existsSync(join(root, name)))).toEqual([]);
    expect(files()).toEqual(expect.arrayContaining(own));
    expect(log()).not.toContain(firstLine);

    const cut = log().length;
    expect(spoken(await hermes.turn('after'))).toContain('Answer before.');
    await until(() => log().length > cut);
    expect(log()).not.toContain('\0');
    expect((await hermes.doctor()).filter((line) => /[⚠✗]/.test(line))).toEqual([]);
    expectContent(hermes);
  }, 300_000);
});
