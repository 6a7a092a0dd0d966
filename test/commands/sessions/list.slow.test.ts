import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PassThrough } from 'node:stream';
import { marking, sessionsArchive } from '../../../commands/sessions/archive.js';
import { sessionsExport, sessionsList } from '../../../commands/sessions/list.js';
import { sessionsPrune } from '../../../commands/sessions/prune.js';
import { exportSessions } from '../../../core/history/search/export.js';
import { readHistory } from '../../../core/history/search/history.js';
import { KiB, MiB } from '../../../core/units.js';
import { addMessages, output, parts, picture, rootWith, said } from '../../support/bulk.js';
import { keeper } from '../../support/cli.js';
import { fill, freeBytes, mountFilesystem } from '../../support/mount.js';
import { describeWith } from '../../support/needs.js';
import { contextAt, writeFiles } from '../../support/root.js';
import { buildStore, chain, execute, query, runJob } from '../../support/store.js';

const [sessionsPin, sessionsUnpin, sessionsUnarchive] = ['pin', 'unpin', 'unarchive'].map(marking);

const sessions = [
  ...chain({ id: 'trip-1', age: 400, messages: 20 }, { id: 'trip-2', age: 100, title: 'Été à Paris' }),
  { id: 'branch', parent_session_id: 'trip-1', model_config: '{"_branched_from": "trip-1"}', age: 300, messages: 1 },
  ...chain({ id: 'live-1', age: 500, messages: 1 }, { id: 'live-2', age: 1, open: true, messages: 1 }),
  { id: 'pinned', pinned: 1, age: 2, messages: 1 },
  { id: 'run', source: 'cron', open: true, age: 200, messages: 1 },
  { id: 'hidden', archived: 1, auto_archived: 1, age: 150, messages: 1 },
];

describe('sessions list', () => {
  const list = (input = {}, store = { sessions }) => sessionsList.run(rootWith(store).ask(input));
  const ids = async (input, store = undefined) => (await list(input, store)).data.conversations.map(({ id }) => id);

  test('gives each conversation once, the largest first, with why it is kept', async () => {
    const reply = await list();
    expect(reply.data.conversations[0]).toMatchObject({ id: 'trip-2', title: 'Été à Paris', sessions: 2 });
    expect(Object.fromEntries(reply.data.conversations.map(({ id, kept }) => [id, kept]))).toEqual({
      'trip-2': null,
      branch: null,
      'live-2': 'recent',
      pinned: 'pinned',
      run: 'open',
      hidden: 'archived',
    });
    expect(said(reply)).toMatch(/^6 conversations, about .*\nÉté à Paris \(trip-2\), cli, .*A prune takes it/);
  });

  test.each([
    [{}],
    [{ 'older-than': '250d' }],
    [{ before: '1d' }],
    [{ source: 'cli', 'older-than': '0' }],
    [{ title: 'paris' }],
  ])('with %j agrees with the prune', async (values) => {
    const { ask } = rootWith({ sessions });
    const { data } = await sessionsList.run(ask({ values }));
    const planned = (await sessionsPrune.plan(ask({ values }))).plan?.conversations ?? [];
    const taken = data.conversations.filter(({ kept }) => kept === null).map(({ id }) => id);
    expect(taken.sort()).toEqual(planned.map((members) => members.sort().at(-1)).sort());
  });

  test.each([
    [{ values: { sort: 'Newest', limit: '2' } }, ['live-2', 'pinned']],
    [{ values: { sort: 'oldest', limit: '1' } }, ['branch']],
    [{ values: { 'older-than': '250d' } }, ['branch']],
    [{ values: { 'newer-than': '36h' } }, ['live-2']],
    [{ values: { title: 'PARIS' } }, ['trip-2']],
    [{ flags: ['pinned'] }, ['pinned']],
    [{ flags: ['archived'] }, ['hidden']],
    [{ args: ['Live-1'] }, ['live-2']],
  ])('%j gives %j', async (input, expected) => {
    expect(await ids(input)).toEqual(expected);
  });

  test('shows ten and counts the rest, but --all and --json give every one', async () => {
    const store = { sessions: Array.from({ length: 1100 }, (_, n) => ({ id: `s${n}`, age: n, messages: 0 })) };
    const { ask } = rootWith(store);
    const reply = await sessionsList.run(ask({ values: { sort: 'oldest' } }));
    expect(reply.data.total).toBe(1100);
    expect(reply.data.conversations.map(({ id }) => id)).toEqual(Array.from({ length: 10 }, (_, n) => `s${1099 - n}`));
    for (const flag of ['all', 'json']) {
      expect((await sessionsList.run(ask({ flags: [flag] }))).data.conversations).toHaveLength(1100);
    }
  });

  test('shows no title where others can read, and no control character anywhere', async () => {
    expect(JSON.stringify(await list({ private: false }))).not.toContain('Paris');
    const reply = await list({}, { sessions: [{ id: 'a', title: 'two\nlines\x1b[2J\u202e @here' }] });
    expect(reply.blocks[1][0]).toEqual({ code: 'two lines [2J @here' });
  });

  describe("Hermes's other filters", () => {
    const columns = 'billing_provider chat_type input_tokens output_tokens actual_cost_usd estimated_cost_usd'.split(
      ' ',
    );
    const store = {
      sessions: [
        { id: 'a', tool_call_count: 9, messages: 9 },
        { id: 'b' },
        { id: 'c', tool_call_count: null, messages: 0 },
      ],
      sql: `${columns.map((name) => `ALTER TABLE sessions ADD ${name};`).join('')}
        UPDATE sessions SET (${columns}) = ('OpenRouter', 'dm', 600, 400, 0.1, 5) WHERE id = 'a';
        UPDATE sessions SET (${columns}) = ('custom', 'group', NULL, 10, NULL, 2) WHERE id = 'b'`,
    };
    test.each([
      [{ provider: 'openrouter' }, 'a'],
      [{ 'chat-type': 'Group' }, 'b'],
      [{ 'min-tokens': '1000' }, 'a'],
      [{ 'max-tokens': '999' }, 'bc'],
      [{ 'min-cost': '$1.5' }, 'b'],
      [{ 'max-cost': '.1' }, 'ac'],
      [{ 'min-tool-calls': '9' }, 'a'],
      [{ 'max-tool-calls': '0' }, 'bc'],
    ])('%j gives %s', async (values, expected) => {
      expect((await ids({ values }, store)).sort().join('')).toBe(expected);
    });
  });

  test.each([
    [{ values: { sort: 'colour' } }, 'size, newest or oldest'],
    [{ values: { limit: '0' } }, 'at least 1'],
    [{ values: { 'min-cost': '0,5' } }, 'takes dollars'],
    [{ values: { 'min-tokens': '5', 'max-tokens': '4' } }, 'no conversation can match'],
    [{ args: ['trip'] }, '2 ids start with'],
    [{ args: ['%'] }, 'No conversation'],
  ])('%j is a usage error', async (input, message) => {
    await expect(list(input)).rejects.toMatchObject({ name: 'UsageError', message: expect.stringContaining(message) });
  });
});

describe('sessions export', () => {
  const linesOf = (path) => readFileSync(path, 'utf8').trimEnd().split('\n').map(JSON.parse);
  const exportTo = ({ root, ask }, input = {}) =>
    sessionsExport.run(ask({ cwd: root, ...input, values: { output: 'out.jsonl', ...input.values } }));

  test("writes the whole chain in Hermes's format, parents first, for the owner only", async () => {
    const made = rootWith({
      sessions,
      sql: `INSERT INTO system_prompts VALUES ('h', 'Be kind.'); UPDATE sessions SET system_prompt_hash = 'h';
        ALTER TABLE messages ADD digest BLOB DEFAULT x'00ff'`,
    });
    const [seen, calls] = [[{ type: 'text', text: 'Look' }, picture(1, KiB)], [{ id: 'call_1' }]];
    addMessages(made.path, [
      { session_id: 'trip-2', content: parts(...seen), age: 100 },
      { session_id: 'trip-2', role: 'assistant', content: 'a\nb', tool_calls: JSON.stringify(calls), age: 100 },
      { session_id: 'trip-2', content: 'rewound', active: 0, age: 101 },
    ]);
    const reply = await exportTo(made, { args: ['trip-2'] });

    const file = join(made.root, 'out.jsonl');
    const [first, second, ...others] = linesOf(file);
    expect(others).toEqual([]);
    expect(first).toMatchObject({ id: 'trip-1', end_reason: 'compression', system_prompt: 'Be kind.' });
    expect(second).toMatchObject({ id: 'trip-2', parent_session_id: 'trip-1', title: 'Été à Paris' });
    expect(second.messages.slice(3)).toMatchObject([{ content: seen }, { content: 'a\nb', tool_calls: calls }]);
    expect(second.last_active).toBe(second.messages.at(-1).timestamp);
    expect(second.messages[0]).not.toHaveProperty('digest');
    expect(statSync(file).mode & 0o777).toBe(0o600);
    expect(reply.data).toMatchObject({ sessions: 2, messages: 25, compactedLeftOut: 1, bytes: statSync(file).size });

    await exportTo(made, { args: ['trip-2'], flags: ['include-compacted'], values: { output: 'all.jsonl' } });
    expect(linesOf(join(made.root, 'all.jsonl'))[1].compacted_messages).toMatchObject([{ content: 'rewound' }]);
  });

  test('takes every conversation unless told which', async () => {
    expect((await exportTo(rootWith({ sessions, version: 33 }))).data.sessions).toBe(sessions.length);
  });

  test('replaces no file, and leaves none when it has nothing or is cancelled', async () => {
    const made = rootWith({ sessions });
    expect((await exportTo(made, { values: { source: 'slack' } })).outcome).toBe('failed');
    const stop = new AbortController();
    const progress = ({ step }) => step.startsWith('Exporting') && stop.abort();
    await expect(exportTo(made, { signal: stop.signal, progress })).rejects.toThrow(/abort/i);
    expect(readdirSync(made.root).filter((name) => name.startsWith('out'))).toEqual([]);

    writeFileSync(join(made.root, 'out.jsonl'), 'mine');
    await expect(exportTo(made)).rejects.toThrow('exists already');
    expect(readFileSync(join(made.root, 'out.jsonl'), 'utf8')).toBe('mine');
    await expect(exportTo(made, { values: { output: 'no/such.jsonl' } })).rejects.toThrow('There is no folder');
    expect(existsSync(join(made.root, 'no'))).toBe(false);
  });

  test('in a terminal, standard output has the export and nothing else', async () => {
    const { code, stdout, stderr } = await keeper(rootWith({ sessions }).root, ['sessions', 'export', 'trip-2']);
    expect(code).toBe(0);
    expect(stdout.trimEnd().split('\n').map(JSON.parse)).toMatchObject([{ id: 'trip-1' }, { id: 'trip-2' }]);
    expect(stderr).toContain('Exported 1 conversation');
  });

  test('waits for a slow reader without holding Hermes up, and reports what changed meanwhile', async () => {
    const { path, ask } = rootWith({ sessions: [{ id: 'a' }], journal: 'delete' });
    const rows = Array.from({ length: 60 }, (_, n) => ({
      session_id: 'a',
      role: 'tool',
      content: output(n, 100 * KiB),
    }));
    const last = addMessages(path, rows).at(-1);
    const [to, context] = [new PassThrough(), ask()];
    const running = readHistory(context, context.profile, false, (history) =>
      exportSessions(history, context, {
        filters: {},
        ids: [],
        marks: [],
        place: 'store',
        includeCompacted: false,
        to,
      }),
    );
    await new Promise((resolve) => to.once('readable', resolve));
    // In rollback mode this would time out if a read were open.
    execute(path, `DELETE FROM messages WHERE id = ${last}`);
    expect(to.writableLength + to.readableLength).toBeLessThan(MiB);
    to.resume();
    expect(await running).toMatchObject({ messages: 62, changed: ['a'], tooLargeToImport: 1 });
  });
});

describeWith(['tmpfs'], "an export to Hermes's own disk", () => {
  test('gives up before it fills it, and leaves no file', async () => {
    const root = mountFilesystem('tmpfs', 32);
    const path = buildStore(root, { sessions: [{ id: 'a' }] });
    addMessages(
      path,
      Array.from({ length: 20 }, (_, n) => ({ session_id: 'a', role: 'tool', content: output(n, 100 * KiB) })),
    );
    fill(root, 17 * MiB);
    const context = contextAt(root, { values: { output: join(root, 'out.jsonl') } });
    await expect(sessionsExport.run(context)).rejects.toThrow('too little room');
    expect(readdirSync(root).filter((name) => name.startsWith('out'))).toEqual([]);
    expect(freeBytes(root)).toBeGreaterThan(16 * MiB);
  });
});

describe('pins and the archive', () => {
  const marked = (path, column) => query(path, `SELECT id FROM sessions WHERE ${column} ORDER BY id`);

  test('a pin covers the chain in both directions but no branch, and stops a prune', async () => {
    const { path, ask } = rootWith({ sessions });
    expect(said(await runJob(sessionsPin, ask({ args: ['trip-1', 'trip-2'] })))).toBe('Pinned Été à Paris.');
    expect(marked(path, 'pinned')).toEqual(['pinned', 'trip-1', 'trip-2']);
    expect((await sessionsPrune.plan(ask())).plan.conversations).toEqual([['branch']]);
    expect(said(await runJob(sessionsPin, ask({ args: ['trip-2'], private: false })))).toBe('Already pinned: trip-2.');
    await runJob(sessionsUnpin, ask({ args: ['trip-2', 'PIN'] }));
    expect(marked(path, 'pinned')).toEqual([]);
  });

  test('one bad id changes nothing', async () => {
    const { path, ask } = rootWith({ sessions });
    await expect(runJob(sessionsPin, ask({ args: ['run', 'nope'] }))).rejects.toThrow('No conversation');
    expect(marked(path, 'pinned')).toEqual(['pinned']);
  });

  test('a conversation that is deleted before the pin lands is reported', async () => {
    const { path, ask } = rootWith({ sessions });
    const { plan } = await sessionsPin.plan(ask({ args: ['run'] }));
    execute(path, "DELETE FROM messages WHERE session_id = 'run'; DELETE FROM sessions WHERE id = 'run'");
    expect(await sessionsPin.apply(plan, ask())).toMatchObject({ outcome: 'failed', data: { ids: [] } });
  });

  test.each([
    [16, true, true],
    [16, false, false],
    [33, true, false],
  ])('at schema %i with auto_prune %s, a warning that Hermes ignores the pin is %s', async (version, armed, warns) => {
    const context = rootWith({ sessions: [{ id: 'a' }], version }).ask({ args: ['a'] });
    writeFiles(context.profile.home, { 'config.yaml': `sessions: { auto_prune: ${armed} }` });
    expect(said(await runJob(sessionsPin, context)).includes('ignores pins')).toBe(warns);
  });

  test('Bot Chat stays hidden when pinned, and out of a bulk archive', async () => {
    const { path, ask } = rootWith({
      sessions: [{ id: 'bot', title: 'Bot Chat' }, { id: 'other' }],
      sql: 'ALTER TABLE sessions ADD hidden INTEGER NOT NULL DEFAULT 1',
    });
    await runJob(sessionsArchive, ask({ values: { 'older-than': '1d' } }));
    expect(marked(path, 'archived')).toEqual(['other']);
    await runJob(sessionsPin, ask({ args: ['bot', 'other'] }));
    expect(marked(path, 'hidden')).toEqual(['bot']);
  });

  test('unarchive undoes an archive along the chain, also an automatic one', async () => {
    const { path, ask } = rootWith({ sessions });
    await runJob(sessionsArchive, ask({ values: { title: 'Paris' } }));
    expect(marked(path, 'archived')).toEqual(['hidden', 'trip-1', 'trip-2']);
    await runJob(sessionsUnarchive, ask({ args: ['trip-2', 'hid'] }));
    expect(marked(path, 'archived OR auto_archived')).toEqual([]);
  });
});
