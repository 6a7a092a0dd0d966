/** Our judgements of Hermes's own maintenance, against what it really does. */
import { copyFileSync, existsSync } from 'node:fs';
import { join } from 'node:path';
import { keeper } from '../support/cli.js';
import { scratch } from '../support/root.js';
import { configOf } from '../support/service.js';
import { integrityProblems, query, sessionIds } from '../support/store.js';
import { exchange, oldChats } from './chats.js';
import { describeEachHermes, hermesAt, PINNED } from './hermes.js';

const SESSIONS = [
  { id: 'old' },
  { id: 'old-cron', source: 'cron' },
  { id: 'just-past', age: 91 },
  { id: 'just-within', age: 89 },
  { id: 'never-ended', open: true },
  { id: 'old-chain-1', reason: 'compression' },
  { id: 'old-chain-2', parent: 'old-chain-1', age: 150 },
  { id: 'live-chain-1', reason: 'compression' },
  { id: 'live-chain-2', parent: 'live-chain-1', age: 1 },
  { id: 'begun-long-ago', began: 200, age: 1 },
].map((session) => ({ ...session, messages: exchange('walrus') }));

describeEachHermes([PINNED.at(-1).bin], "Hermes's own maintenance", (release) => {
  test('we prune nothing that its prune keeps, and leave its pruner off because it takes more', async () => {
    const [ours, theirs] = [await hermesAt(release, scratch()), await hermesAt(release, scratch())];
    await ours.seed(SESSIONS);
    copyFileSync(ours.store, theirs.store);
    const all = sessionIds(ours.store);
    const takenFrom = ({ store }) => all.filter((id) => !sessionIds(store).includes(id));
    const on = await keeper(ours.root, ['autoprune', 'on', '--json']);
    await theirs.run('sessions', 'prune', '--older-than', '90', '--yes');
    expect(takenFrom(ours)).toEqual(['just-past', 'old', 'old-chain-1', 'old-chain-2', 'old-cron']);
    expect(takenFrom(theirs)).toEqual(expect.arrayContaining(takenFrom(ours)));
    const extra = takenFrom(theirs).filter((id) => !takenFrom(ours).includes(id));
    expect(['begun-long-ago', 'live-chain-1']).toEqual(expect.arrayContaining(extra));
    expect(on.json()).toMatchObject({ outcome: 'done', hermesPrunes: extra.length === 0 });
    expect(configOf(ours.root)).toContain(`auto_prune: ${extra.length === 0}`);
  });

  test('all that its own pruner takes was copied ahead, comes back, and resumes', async () => {
    const hermes = await hermesAt(release, scratch(), 'sessions: { auto_prune: true }\n');
    await hermes.seed(SESSIONS);
    const messages = () => query(hermes.store, 'SELECT id || session_id || content FROM messages');
    const [all, before] = [sessionIds(hermes.store), messages()];
    await keeper(hermes.root, ['rules', 'run', 'copy-ahead', '--yes']);
    expect(sessionIds(hermes.store)).toEqual(all);
    // It prunes when it starts.
    await hermes.run('chat', '-Q', '-q', 'Question started');
    expect(sessionIds(hermes.store)).not.toContain('old');

    const { conversations } = (await keeper(hermes.root, ['sessions', 'list', '--trash', '--json'])).json();
    expect((await keeper(hermes.root, ['sessions', 'restore', ...conversations.map(({ id }) => id)])).code).toBe(0);
    expect(sessionIds(hermes.store)).toEqual(expect.arrayContaining(all));
    expect(messages()).toEqual(expect.arrayContaining(before));
    expect(JSON.stringify(await hermes.resume('old'))).toContain('walrus');
  });

  test('a prune works as soon as its gateway is killed, if that kept a heartbeat', async () => {
    const hermes = await hermesAt(release, scratch());
    await hermes.seed(SESSIONS);
    await (await hermes.gateway()).stop('SIGKILL');
    const hadHeartbeat = existsSync(join(hermes.root, 'state/gateway.heartbeat'));
    const { code, stderr } = await keeper(hermes.root, ['sessions', 'prune', '--yes']);
    expect([code, stderr]).toEqual(hadHeartbeat ? [0, ''] : [1, expect.stringContaining('If it has crashed')]);
  });

  test('optimize-storage converts a legacy index, or says to update a Hermes that cannot', async () => {
    // Only a Hermes that lacks the command makes a legacy index, so the oldest pinned release writes the store.
    const root = scratch();
    await (await hermesAt(PINNED.at(-1), root)).seed([...oldChats(10), { id: 'wanted', messages: exchange('walrus') }]);
    const hermes = await hermesAt(release, root);
    await hermes.run('sessions', 'stats');
    const hasIt = (await hermes.run('sessions', '--help')).includes('optimize-storage');
    const env = { KEEPER_HERMES_BIN: hermes.script() };
    const messages = () => query(hermes.store, 'SELECT id || content FROM messages ORDER BY id');
    const before = messages();

    const reply = (await keeper(root, ['sessions', 'optimize-storage', '--yes', '--json'], { env })).json();
    expect(reply).toMatchObject(
      hasIt ? { outcome: 'done' } : { outcome: 'failed', text: expect.stringContaining('hermes update') },
    );
    expect((await keeper(root, ['sessions', 'stats', '--json'])).json().legacyIndex).toBe(!hasIt);
    expect(messages()).toEqual(before);
    expect(integrityProblems(hermes.store)).toEqual([]);
    if (hasIt) expect(await hermes.search('walrus')).toEqual(['wanted']);
  });
});
