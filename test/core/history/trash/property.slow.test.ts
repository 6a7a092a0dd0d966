import { copyFileSync, rmSync } from 'node:fs';
import { sessionsPrune } from '../../../../commands/sessions/prune.js';
import { sessionsRestore } from '../../../../commands/sessions/restore.js';
import { sessionsSlim } from '../../../../commands/sessions/slim.js';
import { contextAt, scratch } from '../../../support/root.js';
import {
  buildStore,
  daysAgo,
  dump,
  execute,
  integrityProblems,
  query,
  runJob,
  withStore,
} from '../../../support/store.js';
import { textSource } from '../../../support/store-text.js';
import { addNewestRules, listTrash } from '../../../support/trash.js';

/** SQL values that a trip through JSON or JavaScript would change. */
const AWKWARD = [
  "CAST(x'006a736f6e3a5b5d' AS TEXT)",
  "CAST(x'61ff22c3eda080' AS TEXT)",
  "x'00ff10'",
  "x''",
  `'{"hex":"00"}'`,
  "'a' || char(10, 13, 8232, 128512, 92)",
  "''",
  'NULL',
];
const NUMBERS = ['9007199254740993', '-9223372036854775807', '0.1 + 0.2', '1.0', '9e999', '4.9e-324'];

function randomStore(seed, version, layout) {
  const { random, message } = textSource(seed);
  const pick = (items) => items[Math.floor(random() * items.length)];
  const sessions = [];
  for (let n = 0; n < 14; n++) {
    const said = [];
    for (let left = pick([0, 1, 3, 8, 90]); left > 0; left--)
      said.push(said.length > 0 && random() < 0.2 ? pick(said) : message(left));
    sessions.push({
      id: pick([`s${n}`, `s ${n}/"é"`, `s\0${n}`]),
      title: pick([null, `title ${n}`]),
      age: pick([1, 200, 200, 300]),
      source: pick(['cli', 'cron', 'telegram']),
      messages: said,
      ...pick([{}, {}, { open: true }, { end_reason: 'compression' }]),
      parent_session_id: n > 0 && random() < 0.4 ? pick(sessions).id : null,
      ...(version >= 26 && { system_prompt_hash: pick([null, 'p', 'q']) }),
    });
  }
  const prompts =
    "INSERT INTO system_prompts SELECT DISTINCT system_prompt_hash, 'Be kind.' FROM sessions WHERE system_prompt_hash NOT NULL";
  const usage = "INSERT INTO session_model_usage SELECT id, 'm' FROM sessions WHERE rowid % 2";
  const sql = [
    'ALTER TABLE messages ADD "odd ""name"".x"',
    'INSERT INTO telegram_dm_topic_bindings SELECT rowid, id FROM sessions WHERE rowid % 3 = 0',
    ...(version >= 26 ? [prompts, usage] : []),
    ...(version >= 32
      ? ["INSERT INTO session_admissions SELECT id, 'terminal', '' FROM sessions WHERE rowid % 5 = 0"]
      : []),
    ...AWKWARD.map((value, n) => `UPDATE messages SET reasoning = ${value} WHERE id % 11 = ${n}`),
    ...NUMBERS.map((value, n) => `UPDATE messages SET "odd ""name"".x" = ${value} WHERE id % 7 = ${n}`),
  ].join(';');
  const root = scratch();
  const path = buildStore(root, { sessions, version, layout, sql });
  if (version >= 32) addNewestRules(path);
  return { root, path };
}

const SCHEMAS = [
  [16, 'legacy'],
  [26, 'compact'],
  [33, 'compact'],
  [33, 'legacy'],
];

test.each(Array.from({ length: 8 }, (_, n) => [n + 1, ...SCHEMAS[n % SCHEMAS.length]]))(
  'seed %d, schema %d, %s index: after a prune to the trash and a restore, every row is as it was',
  async (seed, version, layout) => {
    const { root, path } = randomStore(seed, version, layout);
    const before = dump(path, ['pinned']);
    const context = contextAt(root, { jobId: '0123abcd' });

    const pruned = await runJob(sessionsPrune, { ...context, flags: ['trash', 'include-open'] });
    expect(pruned.outcome).toBe('done');
    expect(dump(path).messages.length).toBeLessThan(before.messages.length);
    const restored = await runJob(sessionsRestore, { ...context, values: { job: context.jobId } });

    expect(restored.outcome).toBe('done');
    expect(dump(path, ['pinned'])).toEqual(before);
    expect(integrityProblems(path)).toEqual([]);
  },
);

/** What each session says, in Hermes's order. */
const transcripts = (path) =>
  query(path, "SELECT session_id || ' ' || role || ' ' || content FROM messages ORDER BY session_id, id");

const FATES = ['rolled back', 'made anew', 'pruned by Hermes again', 'rewritten by Hermes'];

test.each(Array.from({ length: 24 }, (_, n) => [n + 1, FATES[n % FATES.length], ...SCHEMAS[Math.floor(n / 4) % 4]]))(
  'seed %d, a store that is %s, schema %d, %s index: the trash lists what it lacks, and a restore adds just that, in order',
  async (seed, fate, version, layout) => {
    const { random } = textSource(seed);
    const below = (n) => Math.floor(random() * n);
    const [root, ids] = [scratch(), ['a', 'b', 'c', 'd']];
    const build = (sessions) => {
      const built = buildStore(root, { sessions: sessions.map((id) => ({ id, messages: 0 })), version, layout });
      if (version >= 32) addNewestRules(built);
      return built;
    };
    const path = build(ids);
    const expected = Object.fromEntries([...ids, 'other'].map((id) => [id, []]));
    let clock = daysAgo(200);
    // Many messages say the same, and many share their time.
    const say = (count, sessions, prefix = '') =>
      withStore(path, (db) => {
        for (let n = 0; n < count; n++) {
          const [id, role] = [sessions[below(sessions.length)], ['user', 'assistant'][below(2)]];
          const content = prefix + (below(3) ? `message ${below(1e6)}` : 'ok');
          clock += below(2);
          db.prepare('INSERT INTO messages (session_id, role, content, timestamp) VALUES (?, ?, ?, ?)').run(
            id,
            role,
            content,
            clock,
          );
          expected[id].push(`${id} ${role} ${content}`);
        }
      });
    const context = contextAt(root, { jobId: '0123abcd' });
    const restore = () => runJob(sessionsRestore, { ...context, values: { job: context.jobId } });
    const listed = () =>
      listTrash(context.settings, context.profile)
        .conversations.map(({ id }) => id)
        .sort();

    for (const id of ids) say(1, [id]);
    say(below(60), ids);
    copyFileSync(path, `${root}/backup`);
    say(below(300), ids.slice(below(3)));
    const pruned = structuredClone(expected);
    await runJob(sessionsPrune, context);
    if (fate === 'rolled back' || fate === 'made anew') {
      for (const suffix of ['', '-wal', '-shm']) rmSync(path + suffix, { force: true });
      if (fate === 'rolled back') copyFileSync(`${root}/backup`, path);
      else build(['a', 'b']);
    } else await restore();
    if (fate === 'pruned by Hermes again')
      execute(path, "DELETE FROM messages WHERE session_id > 'a'; DELETE FROM sessions WHERE id > 'b'");
    // As for /undo, in a release that gives every message a new time.
    if (fate === 'rewritten by Hermes')
      execute(
        path,
        `CREATE TEMP TABLE old AS SELECT * FROM messages WHERE session_id <> 'b' OR id < (SELECT max(id) FROM messages WHERE session_id = 'b');
        DELETE FROM messages;
        INSERT INTO messages (session_id, role, content, timestamp) SELECT session_id, role, content, ${clock} + 50 FROM old ORDER BY id`,
      );
    const lacking = ids.filter(
      (id) => transcripts(path).filter((row) => row.startsWith(`${id} `)).length < pruned[id].length,
    );
    clock += 100;
    execute(path, "INSERT INTO sessions (id, source, started_at) VALUES ('other', 'cli', 1)");
    say(below(200), ['other', 'a', 'b'].slice(0, 1 + below(3)), 'since: ');

    expect(listed()).toEqual(lacking);
    expect((await restore()).outcome).toBe('done');
    expect(transcripts(path)).toEqual(Object.values(expected).flat());
    expect([listed(), integrityProblems(path)]).toEqual([[], []]);
  },
);

test.each([
  ['keeps both', 'TRUE', ['A', 'B'], []],
  ['drops one', 'id = 2', [], ['chat']],
])('two slimmed pictures with one caption are never swapped when a rewrite %s', async (_, kept, pictures, left) => {
  const picture = (letter) =>
    `\0json:${JSON.stringify([
      { type: 'text', text: 'see' },
      { type: 'image_url', image_url: { url: `data:image/png;base64,${letter.repeat(9000)}` } },
    ])}`;
  const root = scratch();
  const path = buildStore(root, {
    sessions: [{ id: 'chat', messages: [{ content: picture('A') }, { content: picture('B') }] }],
  });
  const context = contextAt(root, { jobId: '0123abcd' });
  await runJob(sessionsSlim, { ...context, values: { 'older-than': '30d' } });
  execute(
    path,
    `INSERT INTO messages (session_id, role, content, timestamp) SELECT session_id, role, content, 5 FROM messages WHERE ${kept};
    DELETE FROM messages WHERE id <= 2`,
  );
  await runJob(sessionsRestore, { ...context, args: ['chat'] });
  expect(
    query(path, 'SELECT content FROM messages ORDER BY id').flatMap((content) => /base64,(.)/.exec(content)?.[1] ?? []),
  ).toEqual(pictures);
  expect(listTrash(context.settings, context.profile).conversations.map(({ id }) => id)).toEqual(left);
});
