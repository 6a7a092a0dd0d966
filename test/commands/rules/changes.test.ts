/** A rule that is changed between a plan and its confirmation, or while its job runs. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { commandOf } from '../../../commands/registry.js';
import { rulesRun, rulesSet } from '../../../commands/rules/rules.js';
import { saveRule } from '../../../core/home/rules-file.js';
import { contextAt, scratch, settingsAt, writeFiles } from '../../support/root.js';
import { buildStore, oldAndNew, query, runJob, sessionIds } from '../../support/store.js';
import { listTrash } from '../../support/trash.js';

const rulesOf = (root) => readFileSync(join(root, 'keeper/rules.yaml'), 'utf8');

function setUp(rules, args = [], old = 2) {
  const root = writeFiles(scratch(), { 'keeper/rules.yaml': rules });
  return { root, store: buildStore(root, { sessions: oldAndNew(old, 0, 12) }), context: contextAt(root, { args }) };
}

test.each(['', 'trash: off\n'])('a trash rule that is set after a plan under %j holds', async (rules) => {
  const { root, context } = setUp(rules, ['sessions', 'cli=7d']);
  const { plan } = await rulesSet.plan(context);
  saveRule(root, 'trash', '365d');
  await rulesSet.apply(plan, context);
  expect(rulesOf(root)).toContain('trash: 365d');
  expect(listTrash(context.settings, context.profile).conversations).toHaveLength(2);
});

test.each([
  ['rules run', rulesRun, 'sessions: {cli: 7d}\n', [], 'sessions: {cli: 700d}\n'],
  ['rules set', rulesSet, '', ['sessions', 'cli=7d'], 'sessions: {cli: 700d}\n'],
  ['a run with no copy', rulesRun, 'sessions: {cli: 7d}\ntrash: off\n', [], 'sessions: {cli: 7d}\n'],
])('%s stops when the file is corrected', async (_, job, rules, args, corrected) => {
  const { root, store, context } = setUp(rules, args, 40);
  context.progress = ({ step, done }) => {
    if (step.startsWith('Deleting') && done > 0) writeFiles(root, { 'keeper/rules.yaml': corrected });
  };
  const reply = await runJob(job, context);
  expect([reply.outcome, JSON.stringify(reply.blocks)]).toEqual(['done', expect.stringContaining('so it stopped')]);
  expect(sessionIds(store).length).toBeGreaterThan(20);
  expect(query(store, 'SELECT DISTINCT count(*) FROM messages GROUP BY session_id')).toEqual([12]);
});

test.each([
  ['sessions cron=70d', 'rules run', '', true],
  ['sessions cron=70d', 'rules run logs', '', false],
  ['sessions cron=70d', 'rules set Sessions cli=9d cron=7d', '', true],
  ['sessions off', 'rules set sessions cron=7d', '', true],
  ['media 1y', 'rules set media on', '', true],
  ['media 1y --profile work', 'rules set media on', '', true],
  ['media 1y --profile work', 'rules run media --profile home', '', false],
  ['trash 30d', 'rules run auto-prune', 'trash: off', true],
  ['trash 30d', 'rules set slim 7d', 'trash: off', true],
  ['trash 1y', 'rules set slim 7d', '', false],
  ['sessions cli=70d', 'rules set sessions cron=7d', '', false],
  ['sessions cron=70d', 'sessions prune --source cron', '', false],
])('"rules set %s" and the earlier job "%s", under %j: cancelled is %s', (typed, earlier, rules, cancelled) => {
  const settings = settingsAt(writeFiles(scratch(), { 'keeper/rules.yaml': rules }));
  const [{ command, input }, later] = [earlier, `rules set ${typed}`].map((text) =>
    commandOf({ argv: text.split(' ') }),
  );
  expect(later.command.cancels({ rules: command.rulesOf?.(input) }, later.input, settings)).toBe(cancelled);
});
