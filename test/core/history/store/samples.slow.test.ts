import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { sessionsPrune } from '../../../../commands/sessions/prune.js';
import { sessionsRestore } from '../../../../commands/sessions/restore.js';
import { contextAt, scratch, writeFiles } from '../../../support/root.js';
import { autoPruneJob } from '../../../support/rules.js';
import { dump, integrityProblems, query, runJob, sessionIds } from '../../../support/store.js';

const SAMPLES = fileURLToPath(new URL('../../../../../shared/samples/state-db', import.meta.url));
const names = existsSync(SAMPLES) ? readdirSync(SAMPLES) : [];
// They hold Hermes's own schemas, and are not part of this repository. The other suites build their stores.
if (names.length === 0) process.stderr.write(`\n!!! SKIPPED the sample databases: there are none in ${SAMPLES}\n\n`);

function sample(name) {
  const expected = JSON.parse(readFileSync(join(SAMPLES, name, 'expected.json'), 'utf8'));
  const root = writeFiles(scratch(), {
    'state.db': readFileSync(join(SAMPLES, name, 'state.db')),
    'config.yaml': `sessions: {auto_prune: true, retention_days: ${expected.retention_days}}`,
  });
  return { expected, path: join(root, 'state.db'), context: contextAt(root, { now: () => expected.now * 1000 }) };
}

const messagesOf = (path, ids) =>
  query(path, 'SELECT id FROM messages WHERE session_id IN (SELECT value FROM json_each(?))', JSON.stringify(ids));

(names.length > 0 ? describe : describe.skip)('sample databases beside the checkout', () => {
  const cases = names
    .filter((name) => !name.includes('cjk'))
    .flatMap((name) => [
      [name, 'removed_ids', 'auto-prune', autoPruneJob],
      [name, 'removed_ids_excluding_archived', 'a prune', sessionsPrune],
    ]);
  for (const [name, list, what, job] of cases) {
    test(`${what} on ${name} removes the expected sessions`, async () => {
      const { expected, path, context } = sample(name);
      const staying = sessionIds(path).filter((id) => !expected[list].includes(id));
      // An SQLite newer than the one that wrote a sample disagrees with its trigram index from the start.
      const problems = integrityProblems(path);
      const keptMessages = messagesOf(path, staying);

      // A rule's plan has another shape.
      if (job === sessionsPrune)
        expect((await job.plan(context)).plan.conversations.flat().sort()).toEqual(expected[list].toSorted());
      const { data, outcome } = await runJob(job, context);

      expect(outcome).toBe('done');
      expect(data.removed).toBe(expected[list].length);
      expect(messagesOf(path, expected[list])).toEqual([]);
      expect(messagesOf(path, staying)).toEqual(keptMessages);
      expect(sessionIds(path)).toEqual(expect.arrayContaining([...staying, ...expected.removed_ids_with_ledger_rows]));
      expect(sessionIds(path)).toHaveLength(staying.length + data.emptied);
      expect(integrityProblems(path)).toEqual(problems);
      expect((await job.plan(context)).plan).toBeUndefined();
    });
  }

  for (const name of names.filter((each) => !each.includes('cjk'))) {
    test(`what a prune of ${name} puts in the trash comes back as it was`, async () => {
      const { path, context } = sample(name);
      const [before, problems] = [dump(path, ['pinned']), integrityProblems(path)];
      const flags = ['trash', 'include-open', 'include-archived'];
      const { data } = await runJob(sessionsPrune, { ...context, flags, values: { 'older-than': '1d' } });
      expect(dump(path).messages.length).toBeLessThan(before.messages.length);
      await runJob(sessionsRestore, { ...context, values: { job: data.trash.job } });
      expect(dump(path, ['pinned'])).toEqual(before);
      expect(integrityProblems(path)).toEqual(problems);
    });
  }

  test('a CJK index with no tokenizer is refused', async () => {
    const { context } = sample(names.find((name) => name.includes('cjk')));
    await expect(sessionsPrune.plan(context)).rejects.toThrow(/CJK search index.*will not load/);
  });
});
