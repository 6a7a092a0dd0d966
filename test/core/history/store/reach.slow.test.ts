import { execFileSync } from 'node:child_process';
import { chmodSync, chownSync, existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { sessionsPrune } from '../../../../commands/sessions/prune.js';
import { sessionsStats } from '../../../../commands/sessions/stats.js';
import { said } from '../../../support/bulk.js';
import { BIN, envFor, keeper } from '../../../support/cli.js';
import { mountFilesystem, shareFolder } from '../../../support/mount.js';
import { describeWith } from '../../../support/needs.js';
import { holdLock, start, until } from '../../../support/processes.js';
import { contextAt, scratch, writeFiles } from '../../../support/root.js';
import {
  buildStore,
  deleteOld,
  integrityProblems,
  oldAndNew,
  query,
  runJob,
  sessionIds,
} from '../../../support/store.js';
import { startOwner } from '../../../support/store-owner.js';

function setUp(store = {}, root = scratch()) {
  return { root, path: buildStore(root, { sessions: oldAndNew(3, 1, 3), ...store }), context: contextAt(root) };
}

const running = (pid = 7) => ({
  'gateway.pid': JSON.stringify({ pid }),
  'state/gateway.heartbeat': JSON.stringify({ pid, updated_at: new Date().toISOString() }),
});
const bytesOf = (path) =>
  ['', '-wal', '-shm', '-journal'].map((end) => existsSync(path + end) && readFileSync(path + end, 'base64'));

/** Calls `act` once, before the second batch. */
function midway(context, act) {
  let batches = 0;
  return { ...context, progress: ({ step }) => step.startsWith('Deleting') && ++batches === 2 && act() };
}

describeWith(['mount', 'bindfs'], 'an owner behind a shared folder', () => {
  test.each(['wal', 'delete'])('in %s mode is named, and its transaction is left alone', async (journal) => {
    const { root, path, context } = setUp({ journal });
    const owner = await startOwner(join(shareFolder(root), 'state.db'));
    await owner.run(
      "db.executescript('PRAGMA cache_size = 1; BEGIN; UPDATE sessions SET title = id; DELETE FROM messages')",
    );
    const before = bytesOf(path);
    await expect(sessionsStats.run(context)).rejects.toThrow(/bindfs \(pid \d+\) has .* Stop Hermes on the other side/);
    await expect(runJob(sessionsPrune, context)).rejects.toThrow('bindfs');
    expect(bytesOf(path)).toEqual(before);

    await owner.sql('COMMIT');
    await owner.stop();
    await until(async () => (await runJob(sessionsPrune, context).catch(() => undefined))?.outcome === 'done');
    expect(query(path, 'SELECT title FROM sessions')).toEqual(['new-0']);
    expect(integrityProblems(path)).toEqual([]);
  });

  test.each(['wal', 'delete'])('in %s mode stops a job that has begun, before its next commit', async (journal) => {
    const { root, path, context } = setUp({ journal, sessions: oldAndNew(200, 1, 1) });
    let holder: ReturnType<typeof start> | undefined;
    const opened = join(scratch(), 'opened');
    const share = () => {
      const script = 'exec 3<"$0"; touch "$1"; read line';
      holder = start('sh', ['-c', script, join(shareFolder(root), 'state.db'), opened]);
      while (!existsSync(opened));
    };
    const { data } = await runJob(sessionsPrune, midway(context, share));
    expect(data.stopped).toContain('bindfs');
    await holder?.stop();
    expect(data.removed).toBeGreaterThan(0);
    expect(data.removed).toBeLessThan(200);
    expect(sessionIds(path)).toHaveLength(201 - data.removed);
    expect(integrityProblems(path)).toEqual([]);
  });

  test('that is still starting, and has opened only its log, keeps a job from writing', async () => {
    const { root, path, context } = setUp({ journal: 'delete' });
    const log = join(shareFolder(writeFiles(root, { 'logs/agent.log': '' })), 'logs/agent.log');
    const starting = start('sh', ['-c', 'exec 3>>"$0"; echo ready; read line', log]);
    await until(() => starting.output);
    await expect(runJob(sessionsPrune, context)).rejects.toThrow('bindfs');
    expect(sessionIds(path)).toHaveLength(4);
  });

  test("is found though the share's server belongs to root, and cannot be inspected", async () => {
    const { root, path } = setUp({ journal: 'delete' });
    for (const each of [root, path]) chownSync(each, 10_000, 10_000);
    await startOwner(join(shareFolder(root), 'state.db'));
    const { code, stdout, stderr } = await keeper(root, ['sessions', 'prune', '--yes']);
    expect(stdout + stderr).toMatch(/bindfs \(pid \d+\)\s+seems\s+to\s+have/);
    expect(code).toBe(1);
    expect(sessionIds(path)).toHaveLength(4);
  });

  test('behind such a server is also noticed as it starts', async () => {
    const { root, path } = setUp({ journal: 'delete' }, writeFiles(scratch(), { 'logs/agent.log': '' }));
    execFileSync('chown', ['-R', '10000:10000', root]);
    const log = join(shareFolder(root), 'logs/agent.log');
    const script = `
      const { reachWatcher } = await import(${JSON.stringify(new URL('../../../../dist/core/history/store/reach.js', import.meta.url))});
      process.setgid(10000);
      process.setuid(10000);
      const check = reachWatcher({ name: 'default', home: '${root}' }, '${path}');
      check();
      console.log('in reach');
      process.stdin.resume().on('end', () => check());`;
    const job = start(process.execPath, ['--input-type=module', '-e', script]);
    await until(() => job.output.includes('in reach'));
    const starting = start('sh', ['-c', 'exec 3>>"$0"; echo ready; read line', log]);
    await until(() => starting.output);
    job.child.stdin.end();
    expect((await job.exited)[0]).toBe(1);
    await until(() => /bindfs \(pid \d+\) seems to have/.test(job.output));
  });

  test('does not count while nobody has the store open through the share', async () => {
    const { root, path, context } = setUp();
    shareFolder(root);
    await startOwner(path);
    expect((await runJob(sessionsPrune, context)).data.removed).toBe(3);
  });
});

describe('a gateway that says it is running', () => {
  test('with no lock and no process here keeps every command out of the store', async () => {
    const { root, path, context } = setUp();
    writeFiles(root, running());
    await startOwner(path);
    await expect(runJob(sessionsPrune, context)).rejects.toThrow(/virtual machine.*Stop Hermes first/);
    await expect(sessionsStats.run(context)).rejects.toThrow('Stop Hermes first');
    expect(sessionIds(path)).toHaveLength(4);
  });

  test.each([
    ['this kernel', 0, []],
    ['another kernel', 600, ['old-0', 'old-1', 'old-2']],
  ])('and has no lock, is taken to have crashed only if its clock was ours: %s', async (_, ahead, left) => {
    const { root, path, context } = setUp();
    const heartbeat = { pid: 7, updated_at: new Date().toISOString(), monotonic: process.hrtime()[0] + 0.5 + ahead };
    writeFiles(root, { ...running(), 'gateway.lock': '', 'state/gateway.heartbeat': JSON.stringify(heartbeat) });
    await runJob(sessionsPrune, context).catch((error) => expect(error.message).toContain('virtual machine'));
    expect(sessionIds(path)).toEqual(['new-0', ...left]);
  });

  test('at the root also keeps them out of a profile that it serves', async () => {
    const root = writeFiles(scratch(), {
      'gateway_state.json': JSON.stringify({ updated_at: new Date().toISOString(), served_profiles: ['work'] }),
    });
    const inProfile = (name) => {
      const home = setUp({}, join(root, 'profiles', name)).root;
      return runJob(sessionsPrune, contextAt(root, { profile: { name, home } }));
    };
    await expect(inProfile('work')).rejects.toThrow('Stop Hermes first');
    expect((await inProfile('play')).data.removed).toBe(3);
  });

  test('stops a job that has begun', async () => {
    const { root, path, context } = setUp({ sessions: oldAndNew(200, 1, 1) });
    const reply = await runJob(
      sessionsPrune,
      midway(context, () => writeFiles(root, running())),
    );
    expect(said(reply)).toMatch(/Stopped early.*Stop Hermes first/);
    expect(sessionIds(path).length).toBeGreaterThan(1);
  });

  test('and holds its lock does not, even if it is killed during the job', async () => {
    const { root, context } = setUp({ sessions: oldAndNew(200, 1, 1) });
    const gateway = await holdLock(join(writeFiles(root, running()), 'gateway.lock'));
    const reply = await runJob(
      sessionsPrune,
      midway(context, () => gateway.stop()),
    );
    expect(reply).toMatchObject({ outcome: 'done', data: { removed: 200 } });
  });
});

describeWith(['mount'], 'from a container on the same kernel', () => {
  async function inContainer(root, ...args) {
    const job = start('unshare', ['--pid', '--fork', '--mount-proc', process.execPath, BIN, ...args], {
      env: envFor(root),
    });
    job.child.stdin.end();
    return { code: (await job.exited)[0], output: job.output };
  }

  test("the gateway's lock reaches, so a prune works", async () => {
    const { root, path } = setUp();
    await holdLock(join(writeFiles(root, running()), 'gateway.lock'));
    await startOwner(path);
    expect(await inContainer(root, 'sessions', 'prune', '--yes')).toMatchObject({ code: 0 });
    expect(sessionIds(path)).toEqual(['new-0']);
  });

  test('an idle owner in rollback mode is not rewritten under, and one that has gone needs no --vacuum', async () => {
    const { root, path } = setUp({ journal: 'delete', sessions: oldAndNew(20, 1) }, mountFilesystem('tmpfs', 64));
    deleteOld(path);
    const [owner, { length }] = [await startOwner(path), readFileSync(path)];
    expect(await inContainer(root, 'sessions', 'optimize', '--vacuum')).toMatchObject({
      code: 1,
      output: expect.stringMatching(/Stop\s+Hermes/),
    });
    expect(readFileSync(path)).toHaveLength(length);
    await owner.stop();
    await inContainer(root, 'sessions', 'optimize');
    expect(readFileSync(path).length).toBeLessThan(length / 3);
  });
});

test('on macOS the programs that share a folder are told from the others by what lsof prints', () => {
  const path = '/Users/a/.hermes/state.db';
  const sharers = [
    'com.apple.Virtualization.Virtua',
    'com.docker.backend',
    'OrbStack Helper',
    'limactl',
    'qemu-system-aarch64',
    'smbd',
  ];
  const processes = [
    ...sharers.map((name) => [name, path]),
    ['some-fuse-tool', `${path}-shm`, '/dev/macfuse0'],
    ['python3.11', path],
    ['com.docker.backend', '/Users/a/project/state.db'],
  ];
  const listing = processes.map(
    ([name, ...paths], at) => `p${at + 2}\0c${name}\0\n${paths.map((each) => `f3\0n${each}\0\n`).join('')}`,
  );
  const bin = writeFiles(scratch(), { listing: listing.join(''), lsof: '#!/bin/sh\ncat "${0%/*}/listing"' });
  chmodSync(join(bin, 'lsof'), 0o755);
  const script = `
    const { findHolders } = await import(${JSON.stringify(new URL('../../../../dist/core/sqlite/holders.js', import.meta.url))});
    Object.defineProperty(process, 'platform', { value: 'darwin' });
    console.log(JSON.stringify(findHolders('${path}').map(({ name, shares = false }) => [name, shares])));`;
  const env = { PATH: `${bin}:${process.env.PATH}` };
  expect(
    JSON.parse(execFileSync(process.execPath, ['--input-type=module', '-e', script], { env, encoding: 'utf8' })),
  ).toEqual([...[...sharers, 'some-fuse-tool'].map((name) => [name, true]), ['python3.11', false]]);
});
