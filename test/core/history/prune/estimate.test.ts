/** The figures that promise space leave out the copy which the trash keeps on the same disk. */
import { sessionsPrune } from '../../../../commands/sessions/prune.js';
import { sessionsSlim } from '../../../../commands/sessions/slim.js';
import { estimatePrune } from '../../../../core/history/prune/estimate.js';
import { MiB } from '../../../../core/units.js';
import { readStats } from '../../../../core/usage/store.js';
import { output, rootWith } from '../../../support/bulk.js';
import { runJob } from '../../../support/store.js';

const RULES = [
  ['with a copy', {}],
  ['with the trash off', { 'keeper/rules.yaml': 'version: 1\ntrash: off\n' }],
];

test.each(RULES)('%s, a prune frees what the question and stats say, from a sample', async (_, files) => {
  const sessions = Array.from({ length: 1100 }, (_, n) => ({
    id: `run-${n}`,
    source: 'cron',
    messages: [{ content: 'hi', role: 'assistant' }],
  }));
  const sql = 'UPDATE messages SET reasoning = hex(randomblob(1500 + id % 7 * 500))';
  const context = rootWith({ sessions, sql }, files).ask();
  const { bytes } = await estimatePrune(context, context.profile, 90);
  const advice = (await readStats(context, context.profile))?.advice;
  const { releasedBytes } = (await runJob(sessionsPrune, context)).data;
  expect(advice?.kind).toBe('prune');
  for (const promised of [bytes, advice?.bytes ?? 0]) expect(Math.abs(promised / releasedBytes - 1)).toBeLessThan(0.15);
});

test.each(RULES)('%s, a slim frees what stats says', async (_, files) => {
  const messages = [0, 1, 2, 3].map((n) => ({ role: 'tool', content: output(n, MiB) }));
  const { ask } = rootWith({ sessions: [{ id: 'a', age: 50, messages }] }, files);
  const advice = (await readStats(ask(), ask().profile))?.advice;
  expect(advice).toMatchObject({ kind: 'slim', days: 30 });
  const { releasedBytes } = (await runJob(sessionsSlim, ask({ values: { 'older-than': '30d' } }))).data;
  expect(Math.abs((advice?.bytes ?? 0) / releasedBytes - 1)).toBeLessThan(0.15);
});
