import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { sessionsPrune } from '../../../../commands/sessions/prune.js';
import { sessionsRestore } from '../../../../commands/sessions/restore.js';
import { sessionsSlim } from '../../../../commands/sessions/slim.js';
import { Copier } from '../../../../core/history/trash/copy.js';
import { pack } from '../../../../core/history/trash/format.js';
import { KiB, MiB } from '../../../../core/units.js';
import { addMessages, messagesIn, noise, output, rootWith } from '../../../support/bulk.js';
import { until } from '../../../support/processes.js';
import { scratch, writeFiles } from '../../../support/root.js';
import { buildStore, runJob } from '../../../support/store.js';

const pointer = (name: string): string => `Too long. Saved to: /opt/data/cache/spillover/${name}`;

/** Each session names some files, and each of those holds its own name. */
async function spilled(names: Record<string, string[]>) {
  const files = Object.fromEntries(
    Object.values(names)
      .flat()
      .map((name) => [`cache/spillover/${name}`, name]),
  );
  const sessions = Object.keys(names).map((id) => ({ id, age: id === 'live' ? 1 : 200, messages: 1 }));
  const made = rootWith({ sessions, sql: 'ALTER TABLE messages ADD api_content TEXT' }, files);
  for (const [session_id, own] of Object.entries(names)) {
    const rows = own.map((name, n) => ({
      session_id,
      role: 'tool',
      [n % 2 ? 'api_content' : 'content']: pointer(name),
    }));
    addMessages(made.path, rows);
  }
  // A file that has only just been written is left, since it may still be growing.
  const written = Date.now();
  await until(() => Date.now() > written + 30);
  const folder = join(made.root, 'cache/spillover');
  return { ...made, folder, left: () => readdirSync(folder).sort() };
}

test('spilled output goes with its conversation, stays while another names it, and comes back with each', async () => {
  const { ask, folder, left } = await spilled({
    a: ['own.txt', 'api.txt', 'both.txt', 'kept.txt'],
    b: ['both.txt'],
    live: ['kept.txt'],
  });
  expect((await runJob(sessionsPrune, ask())).data).toMatchObject({ deleted: 2, files: 3 });
  expect(left()).toEqual(['kept.txt']);
  await runJob(sessionsRestore, ask({ args: ['b'] }));
  expect(left()).toEqual(['both.txt', 'kept.txt']);
  expect((await runJob(sessionsRestore, ask({ args: ['a'] }))).data.filesRestored).toBe(2);
  expect(left()).toEqual(['api.txt', 'both.txt', 'kept.txt', 'own.txt']);
  for (const name of left()) expect(readFileSync(join(folder, name), 'utf8')).toBe(name);
});

test('it stays while a clone of the profile names it', async () => {
  const { root, ask, left } = await spilled({ a: ['own.txt', 'cloned.txt'] });
  buildStore(join(root, 'profiles/clone'), { sessions: [{ id: 'a', messages: [{ content: pointer('cloned.txt') }] }] });
  await runJob(sessionsPrune, ask());
  expect(left()).toEqual(['cloned.txt']);
});

test('deleting for good takes it too, unless a message written during the job names it', async () => {
  const { path, ask, left } = await spilled({ a: ['own.txt', 'branched.txt'], live: [] });
  const progress = ({ step }) =>
    step.startsWith('Deleting') &&
    addMessages(path, [{ session_id: 'live', content: pointer('branched.txt'), age: 0 }]);
  await runJob(sessionsPrune, ask({ flags: ['for-good'], progress }));
  expect(left()).toEqual(['branched.txt']);
});

test('a plan counts what would go, and the copy of all that is named', async () => {
  const { root, ask } = await spilled({ a: ['own.txt', 'kept.txt'], live: ['kept.txt'] });
  writeFiles(root, { 'cache/spillover/own.txt': noise(1, MiB), 'cache/spillover/kept.txt': noise(2, MiB) });
  const { data } = (await sessionsPrune.plan(ask({ flags: ['for-good'] }))).reply;
  expect(data.estimatedBytes / MiB).toBeCloseTo(1, 1);
  const { plan, reply } = await sessionsPrune.plan(ask());
  expect(reply.data.trashBytes / (await sessionsPrune.apply(plan, ask())).data.trash.bytes).toBeCloseTo(1, 1);
});

test('it comes back with a half deleted conversation, although Hermes removed it while nothing named it', async () => {
  const { path, ask, folder, left } = await spilled({ a: ['own.txt'] });
  addMessages(
    path,
    Array.from({ length: 20 }, (_, n) => ({ session_id: 'a', content: output(n, 50 * KiB), age: 199 })),
  );
  const progress = ({ step }): void => {
    if (!step.startsWith('Deleting') || JSON.stringify(messagesIn(path)).includes('own.txt')) return;
    rmSync(join(folder, 'own.txt'));
    throw new Error('failed');
  };
  expect((await runJob(sessionsPrune, ask({ progress }))).data.putBack).toEqual(['a']);
  expect(readFileSync(join(folder, 'own.txt'), 'utf8')).toBe('own.txt');

  expect((await runJob(sessionsPrune, ask())).data).toMatchObject({ deleted: 1, files: 1, filesFailed: 0 });
  expect((await runJob(sessionsRestore, ask({ args: ['a'] }))).data.filesRestored).toBe(1);
  expect(left()).toEqual(['own.txt']);
});

test('what a prune left when it failed just after a commit goes too, unless it is still named', async () => {
  const { ask, left } = await spilled({ a: ['own.txt', 'kept.txt'], live: ['kept.txt'] });
  const { change } = Copier.prototype;
  Copier.prototype.change = async function (...args) {
    await change.apply(this, args);
    throw new Error('failed');
  };
  await runJob(sessionsPrune, ask()).finally(() => Object.assign(Copier.prototype, { change }));
  expect(left()).toEqual(['kept.txt']);
  await runJob(sessionsRestore, ask({ args: ['a'] }));
  expect(left()).toEqual(['kept.txt', 'own.txt']);
});

test('a restore replaces no file that has taken the name', async () => {
  const { root, ask, folder, left } = await spilled({ a: ['own.txt'] });
  await runJob(sessionsPrune, ask());
  writeFiles(root, { 'cache/spillover/own.txt': 'newer' });
  await runJob(sessionsRestore, ask({ args: ['a'] }));
  expect(left().map((name) => readFileSync(join(folder, name), 'utf8'))).toEqual(['newer', 'own.txt']);
});

test('no message leads a prune out of the folder, or through a symlink', async () => {
  const { root, path, ask, folder, left } = await spilled({ a: ['own.txt'] });
  writeFiles(root, { 'cache/outside.txt': 'mine' });
  symlinkSync(join(root, 'cache/outside.txt'), join(folder, 'link.txt'));
  addMessages(
    path,
    ['../outside.txt', 'link.txt', '..'].map((name) => ({ session_id: 'a', content: pointer(name) })),
  );
  expect((await runJob(sessionsPrune, ask())).data.files).toBe(1);
  expect(left()).toEqual(['link.txt']);
  expect(readFileSync(join(folder, 'link.txt'), 'utf8')).toBe('mine');

  const linked = await spilled({ a: ['own.txt'] });
  const elsewhere = join(scratch(), 'cache');
  renameSync(join(linked.root, 'cache'), elsewhere);
  symlinkSync(elsewhere, join(linked.root, 'cache'));
  await runJob(sessionsPrune, linked.ask());
  expect(linked.left()).toEqual(['own.txt']);
});

test('a copy that was edited to name another place writes nothing there', async () => {
  const { root, ask } = rootWith({});
  const lines = Buffer.from(
    `${JSON.stringify({ file: 'spillover/../x', modifiedAt: 1, size: 1, offset: 0, text: 'x' })}\n`,
  );
  const piece = { id: 'a', ids: ['a'], title: null, source: 'cli', bytes: 1, number: 0, last: true, files: true };
  mkdirSync(join(root, 'cache/spillover'), { recursive: true });
  writeFiles(root, {
    'keeper/trash/default/20260101T000000000Z-0123abcd-prune.jsonl.gz': pack(
      [{ ...piece, lines: [0, lines.length] }],
      lines,
    ),
  });
  expect((await runJob(sessionsRestore, ask({ args: ['a'] }))).data.filesRestored).toBe(0);
  expect(existsSync(join(root, 'cache/x'))).toBe(false);
});

test('slimming leaves a message that would lose its pointer', async () => {
  const { path, ask } = await spilled({ a: [] });
  const long = output(1, 8 * KiB);
  const rows = [
    { content: `${long} ${pointer('end.txt')}` },
    { content: long, api_content: pointer('api.txt') },
    { content: `${pointer('start.txt')} ${long}` },
  ];
  addMessages(
    path,
    rows.map((row) => ({ session_id: 'a', role: 'tool', ...row })),
  );
  expect((await runJob(sessionsSlim, ask({ values: { 'older-than': '30d' } }))).data.outputs).toBe(1);
  for (const name of ['end', 'api', 'start'])
    expect(JSON.stringify(messagesIn(path))).toContain(`spillover/${name}.txt`);
});
