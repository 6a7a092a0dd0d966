import { sessionsPrune } from '../../../../commands/sessions/prune.js';
import { sessionsRestore } from '../../../../commands/sessions/restore.js';
import { contextAt, scratch } from '../../../support/root.js';
import { buildStore, dump, integrityProblems, runJob } from '../../../support/store.js';
import { textSource } from '../../../support/store-text.js';
import { addNewestRules } from '../../../support/trash.js';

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
