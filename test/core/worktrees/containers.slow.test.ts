/** Trees whose maker or user is not in plain sight: behind a container, another group, or a dead process's lock. */
import { execFileSync, spawnSync } from 'node:child_process';
import { chmodSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { isConfined } from '../../../core/system/processes.js';
import { BIN, envFor, keeper } from '../../support/cli.js';
import { commit, git, project } from '../../support/git.js';
import { describeWith } from '../../support/needs.js';
import { start, until } from '../../support/processes.js';
import { scratch, writeFiles } from '../../support/root.js';
import { GENERATED, plan, prune, verdict } from './pruning.js';

const NO_SUCH_PID = 4194305;
const onHost = isConfined() ? test.skip : test;

/** A repository in the data root, whose pointers are as a Hermes in Docker writes them. */
function madeInDocker(prepare = () => {}) {
  const root = scratch();
  const made = project({ folder: root, root });
  const tree = made.tree(GENERATED);
  prepare(tree, made);
  const admin = join(made.repo, '.git/worktrees', GENERATED);
  for (const file of [join(tree, '.git'), join(admin, 'gitdir'), join(root, 'worktree_repos.json')]) {
    writeFileSync(file, readFileSync(file, 'utf8').replace(root, '/opt/data'));
  }
  made.context.settings.aliases = ['/opt/data'];
  return { ...made, path: tree, admin };
}

describe('a tree made in Docker', () => {
  test('is pruned from the host, and can be brought back', async () => {
    const made = madeInDocker((tree, { squash }) => {
      commit(tree, { work: '1', '.env': 'KEY=1' });
      squash(GENERATED);
    });
    const { done } = await prune(made);
    expect(done).toMatchObject([{ path: made.path, branchDeleted: true }]);
    expect([made.path, made.admin].filter(existsSync)).toEqual([]);
    execFileSync('sh', ['-c', done[0].restore], { stdio: 'pipe' });
    expect(readFileSync(join(made.path, '.env'), 'utf8')).toBe('KEY=1');
  });

  test('is kept with its pointers as they were if it has changes, or if no alias explains them', async () => {
    const made = madeInDocker((tree) => writeFiles(tree, { 'poem.txt': 'edited' }));
    expect(await verdict(made)).toBe('keep: uncommitted changes');
    expect(readFileSync(join(made.path, '.git'), 'utf8')).toContain('/opt/data/');
    writeFiles(made.root, { 'worktree_repos.json': JSON.stringify({ repos: [made.repo] }) });
    made.context.settings.aliases = [];
    expect(await verdict(made)).toBe('keep: not a worktree that git lists');
  });
});

describe('a lock', () => {
  const lock = (reason) => (tree) => git(tree, 'worktree', 'lock', `--reason=${reason}`, tree);

  onHost('whose process is dead is pointed out, with a command that unlocks it', async () => {
    const made = madeInDocker(lock(`hermes pid=${NO_SUCH_PID}`));
    const [tree] = (await plan(made)).candidates;
    expect(tree).toMatchObject({ verdict: 'keep', reason: 'locked by a Hermes process that is dead' });
    execFileSync('sh', ['-c', tree.unlock]);
    expect(await verdict(made)).toMatch(/^remove/);
  });

  test.each([
    ['a live process', `hermes pid=${process.pid}`],
    ['a session', `hermes pid=${NO_SUCH_PID} db=/opt/data/state.db`],
    ['a person', 'on a USB disk'],
  ])('of %s is not called dead', async (_, reason) => {
    expect(await verdict(madeInDocker(lock(reason)))).toBe('keep: locked');
  });
});

describeWith(['mount', 'setpriv'], 'a process that cannot be inspected', () => {
  // No other test runs as this user, so its processes disturb none of them.
  const USER = 47011;
  const PRUNE = ['worktree', 'prune', '--older-than', '0', '--yes', '--json'];
  const asUser = (group) => ['setpriv', `--reuid=${USER}`, `--regid=${group}`, '--clear-groups'];

  async function treeInUse(...wrapper) {
    const made = project();
    const tree = made.tree('task');
    execFileSync('chown', ['-R', `${USER}:${USER}`, made.folder]);
    chmodSync(made.folder, 0o755);
    const [program, ...args] = [...wrapper, 'sh', '-c', 'echo ready; read line'];
    const user = start(program, args, { cwd: tree });
    await until(() => user.output.includes('ready'));
    return { root: made.root, tree, user };
  }

  test('in another group keeps the tree, until it ends', async () => {
    const { root, tree, user } = await treeInUse(...asUser(USER + 1));
    expect((await keeper(root, PRUNE, { cwd: '/' })).json()).toMatchObject({
      candidates: [{ verdict: 'keep', reason: `may be in use: sh (pid ${user.child.pid}) cannot be inspected` }],
    });
    await user.stop();
    await keeper(root, PRUNE, { cwd: '/' });
    expect(existsSync(tree)).toBe(false);
  });

  test('in a user namespace keeps the tree, unless the user vouches for it', async () => {
    // As a container runtime does it: root makes the namespace, and the process is the owner inside it.
    const enter = `
import ctypes, os, sys
ready = os.pipe()
pid = os.getpid()
if os.fork() == 0:
    os.read(ready[0], 1)
    for name in ('uid_map', 'gid_map'):
        with open(f'/proc/{pid}/{name}', 'w') as map: map.write('1000 ${USER} 1')
    os._exit(0)
assert ctypes.CDLL(None).unshare(0x10000000) == 0
os.write(ready[1], b'.')
os.wait()
os.setgid(1000), os.setuid(1000)
os.execvp(sys.argv[1], sys.argv[1:])`;
    const { root, tree } = await treeInUse('python3', '-c', enter);
    expect((await keeper(root, PRUNE, { cwd: '/' })).json().candidates).toMatchObject([
      { verdict: 'keep', reason: expect.stringContaining('may be in use') },
    ]);
    await keeper(root, [...PRUNE, '--assume-idle'], { cwd: '/' });
    expect(existsSync(tree)).toBe(false);
  });

  test('that hidepid leaves out of the list keeps the tree', async () => {
    const { root, tree } = await treeInUse(...asUser(USER + 1));
    const script = 'mount -t proc -o hidepid=2 proc /proc && exec "$@"';
    const { stdout } = spawnSync('unshare', ['--mount', 'sh', '-c', script, 'sh', process.execPath, BIN, ...PRUNE], {
      env: envFor(root),
      cwd: '/',
    });
    expect(JSON.parse(stdout).candidates).toMatchObject([{ reason: expect.stringContaining('hidepid') }]);
    expect(existsSync(tree)).toBe(true);
  });

  test('from a container keeps every tree, unless the user vouches for them', () => {
    const made = project();
    made.tree('task');
    const script = `
      const { worktreesCleaner } = await import('./dist/core/cleaners/worktrees.js');
      const work = { ...${JSON.stringify(made.context)}, now: () => 4e12, progress() {}, signal: new AbortController().signal };
      for (const assumeIdle of [false, true])
        console.log((await worktreesCleaner.plan(work, { assumeIdle })).candidates[0].verdict);`;
    const args = ['--pid', '--fork', '--mount-proc', process.execPath, '--input-type=module', '-e', script];
    expect(execFileSync('unshare', args, { encoding: 'utf8' })).toBe('keep\nremove\n');
  });
});
