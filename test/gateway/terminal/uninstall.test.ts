import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { buildReserve, reserveBytes } from '../../../core/home/reserve.js';
import { keeper } from '../../support/cli.js';
import { configOf } from '../../support/service.js';
import { newHome } from '../../support/setup.js';
import { buildStore, oldAndNew, sessionIds } from '../../support/store.js';

test('it asks first, removes the reserve and the entry, and leaves a trash that its commands can read', async () => {
  const config = 'sessions:\n  auto_prune: true\n';
  const { root, env, home } = newHome({ '.hermes/config.yaml': config });
  const store = buildStore(root, { sessions: oldAndNew(3, 1, 3) });
  const run = (words) => keeper(root, words.split(' '), { env, cwd: home });
  for (const words of ['sessions prune --yes', 'sessions restore old-0', 'setup --mcp add']) await run(words);
  buildReserve(root);

  const plan = await run('uninstall');
  expect(plan).toMatchObject({
    code: 2,
    stdout: expect.stringMatching(/agent's tools.*reserve.*with 2 conversations.*own pruner stays on/s),
  });
  expect(reserveBytes(root)).toBeGreaterThan(0);
  const { code, stdout } = await run('uninstall --yes');
  expect([code, reserveBytes(root), configOf(root)]).toEqual([0, 0, config]);

  expect(execFileSync('sh', ['-c', /no hermes-keeper: (.*)/.exec(stdout)[1]], { encoding: 'utf8' })).toContain(
    '"session_id":"old-2"',
  );
  await run(/for Hermes: hermes-keeper (.*)/.exec(stdout)[1]);
  expect(execFileSync('grep', ['-c', '', join(home, 'trash.jsonl')], { encoding: 'utf8' })).toBe('2\n');
  await run(`${/To restore them: hermes-keeper (.*)/.exec(stdout)[1]} --yes`);
  expect(sessionIds(store)).toHaveLength(4);
});
