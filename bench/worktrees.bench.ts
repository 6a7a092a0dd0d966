/** `worktree list` on 100 trees, as a whole program, against a shell loop of `git status` and `du`. */
import { execFileSync } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { keeper } from '../test/support/cli.js';
import { commit, git, poem, project } from '../test/support/git.js';
import { writeFiles } from '../test/support/root.js';
import { median, report, timeMs } from './measure.js';

const TREES = 100;
const ROUNDS = 3;
const LOOP = 'for tree in .worktrees/*; do git -C "$tree" status --porcelain; du -s "$tree"; done';

const filesIn = (folder, total) =>
  Object.fromEntries(Array.from({ length: total }, (_, n) => [`${folder}/part${n >> 3}/file${n}.js`, `// ${n}\n`]));

/** A fifth each of untouched, squash-merged, pushed, unpushed and dirty trees. */
function build(tracked, ignored) {
  const made = project({ files: filesIn('src', tracked) });
  for (let n = 0; n < TREES; n++) {
    const name = `hermes-${n.toString(16).padStart(8, '0')}`;
    const tree = writeFiles(made.tree(name), { '.env': 'KEY=1\n', ...filesIn('node_modules', ignored) });
    const kind = n % 5;
    if (kind >= 1 && kind <= 3) commit(tree, { [`${name}.txt`]: name });
    if (kind === 1) made.squash(name);
    if (kind === 2) git(tree, 'push', '-q', 'origin', name);
    if (kind === 4) writeFiles(tree, { 'poem.txt': poem({ 1: name }) });
  }
  return made;
}

async function compare(tracked, ignored) {
  const { repo, root } = build(tracked, ignored);
  const loop = () => execFileSync('bash', ['-c', LOOP], { cwd: repo });
  const list = async () => {
    const { candidates } = (
      await keeper(root, ['worktree', 'list', '--older-than', '0', '--json'], { cwd: root })
    ).json();
    const going = candidates.filter(({ verdict }) => verdict === 'remove').length;
    if (going !== (TREES * 3) / 5) throw new Error(`${going} trees would go`);
  };
  // Git rereads every file that is as new as its index, until a status in a later second settles it.
  await sleep(1100);
  loop();
  const [loops, lists] = [[], []];
  for (let round = 0; round < ROUNDS; round++) {
    loops.push(await timeMs(loop));
    lists.push(await timeMs(list));
  }
  const ratio = median(lists) / median(loops);
  const figure = `${median(lists).toFixed(0)} ms, ${ratio.toFixed(2)}× the loop's ${median(loops).toFixed(0)} ms`;
  report(`${TREES} trees of ${tracked} tracked and ${ignored} ignored files`, figure, 'at most 3×', ratio <= 3);
}

export default async function () {
  await compare(10, 10);
  await compare(500, 1500);
}
