import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { output } from '../../../support/bulk.js';
import { keeper } from '../../../support/cli.js';
import { scratch, writeFiles } from '../../../support/root.js';
import { buildStore, dump, integrityProblems, oldAndNew, sessionIds } from '../../../support/store.js';
import { startOwner, startWriter } from '../../../support/store-owner.js';

const KEY = 'zqxcanary7731secret';
const run = (root, words) => keeper(root, words.split(' '));

/** The files in which a part of the key can be read. An index keeps the end of a word apart from its start. */
function holdersOfKey(root) {
  return readdirSync(root, { recursive: true }).filter((name) => {
    if (!statSync(join(root, name)).isFile() || name.endsWith('-shm')) return false;
    const bytes = readFileSync(join(root, name));
    return (name.endsWith('.gz') ? gunzipSync(bytes) : bytes).includes('canary7731');
  });
}

function rootWith(layout) {
  const root = writeFiles(scratch(), {
    'sessions/oops.jsonl': KEY,
    'sessions/request_dump_oops_20260101_120000_1.json': KEY,
  });
  const messages = [
    { content: `my key is ${KEY}` },
    { role: 'tool', content: `${output(1, 20_000)} ${KEY} ${output(2, 20_000)}` },
  ];
  const path = buildStore(root, {
    layout,
    sessions: [...oldAndNew(3, 20, 6), { id: 'oops', title: `Key ${KEY}`, messages }],
  });
  return { root, path };
}

test.each(['compact', 'legacy'])('beside a writer, on the %s layout, no file keeps the text', async (layout) => {
  const { root, path } = rootWith(layout);
  for (const words of ['slim --older-than 30d --yes', 'prune --yes', 'restore oops', 'unpin oops'])
    await run(root, `sessions ${words}`);
  const writer = await startWriter(path);
  expect(await run(root, 'sessions prune oops --for-good --yes')).toMatchObject({ code: 0 });
  await writer.finish();
  expect(holdersOfKey(root)).toEqual([]);
  expect(integrityProblems(path)).toEqual([]);
  expect((await run(root, 'sessions restore oops')).code).not.toBe(0);
});

test('one that is only in the trash is erased, and the others there come back whole', async () => {
  const { root, path } = rootWith('compact');
  const others = () =>
    dump(path, ['pinned']).messages.filter((row) => !row.includes(Buffer.from('oops').toString('hex').toUpperCase()));
  const before = others();
  await startOwner(path);
  const { job } = (await run(root, 'sessions prune --yes --json')).json().trash;
  expect((await run(root, 'sessions prune oops --yes')).stdout).toContain('To erase: hermes-keeper sessions prune');
  expect(holdersOfKey(root)).not.toEqual([]);
  expect((await run(root, 'sessions prune oops --for-good --yes')).stdout).toContain(
    'Erased 1 conversation from the trash',
  );
  expect(holdersOfKey(root)).toEqual([]);
  await run(root, `sessions restore --job ${job}`);
  expect([others(), sessionIds(path).includes('oops')]).toEqual([before, false]);
});

test('the receipt names what may keep the text, and its command for the logs clears them', async () => {
  const { root, path } = rootWith('compact');
  writeFiles(root, {
    'logs/agent.log': `${'a line\n'.repeat(50)}asked: ${KEY}\n`,
    'state-snapshots/one/state.db': 'x',
  });
  await startOwner(path);
  const { stdout } = await run(root, 'sessions prune oops --for-good --yes');
  const [line] = /^Text may remain in .*/m.exec(stdout);
  expect(line).toMatch(/sessions optimize --vacuum.*1 backup \(hermes-keeper sessions backups\)/);
  expect(holdersOfKey(root)).toEqual(['logs/agent.log']);
  await run(root, `${/logs \(hermes-keeper (.*)\)/.exec(line)[1]} --yes`);
  expect(holdersOfKey(root)).toEqual([]);
});
