import { execFileSync } from 'node:child_process';
import { closeSync, existsSync, linkSync, mkdirSync, openSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import { fileURLToPath } from 'node:url';
import { LEFTOVERS, NEVER_CLEARED, neverClearedAt } from '../../../core/cleaners/leftovers.js';
import { DAY, HOUR, MINUTE } from '../../../core/units.js';
import { BIN, envFor } from '../../support/cli.js';
import { age } from '../../support/installs.js';
import { describeWith } from '../../support/needs.js';
import { holdLock, start, until } from '../../support/processes.js';
import { contextAt, scratch, writeFiles } from '../../support/root.js';
import { clean, kind, plant } from '../../support/waste.js';

/** A kind, a file of it, and the age over which that goes. */
const BY_AGE = [
  ['packs', 'hermes-agent/.git/objects/pack/tmp_idx_a', 6 * HOUR],
  ['venvs', 'hermes-agent/venv.stale.runtime-a/lib/a.py', HOUR],
  ['media', 'cache/images/a.png', DAY],
  ['media', 'audio_cache/a.ogg', DAY],
  ['media', 'browser_screenshots/a.png', DAY],
  ['media', 'browser_recordings/session_a.webm', 3 * DAY],
  ['spill', 'cache/terminal/hermes_bg_a.log', 3 * DAY],
  ['spill', 'cache/terminal-output/out-1.log', 7 * DAY],
  ['spill', 'cache/delegation/live/a/task-0.log', 7 * DAY],
  ['scratch', 'cache/scratch/a/b/c', DAY],
  ['caches', 'cache/uv/wheels/a', 10 * MINUTE],
  ['caches', 'home/.cache/pip/http/a', 10 * MINUTE],
  ['caches', 'home/.npm/_npx/a/b', 10 * MINUTE],
  ['caches', 'home/.bun/install/cache/a/b', 10 * MINUTE],
  ['checkpoints', 'checkpoints/legacy-20260101/a/HEAD', 7 * DAY],
  ['tool-files', 'cache/web/a.md', 7 * DAY],
];

describe.each(BY_AGE)('%s: %s', (name, path, ms) => {
  const build = (home) => {
    plant(home, [path, 'hermes-agent/venv/bin/python']);
    return age(home, 1.1 * ms);
  };

  test('goes once over its age, in every profile, and its blocks are counted', async () => {
    const root = scratch();
    build(root);
    age(build(`${root}/profiles/young`), 0.9 * ms);
    build(`${root}/profiles/work`);
    const outline = await kind(name).outline(contextAt(root), {});
    const { plan, releasedBytes } = await clean(kind(name), root);
    const left = ['', 'profiles/work/', 'profiles/young/'].filter((home) => existsSync(`${root}/${home}${path}`));
    expect(left).toEqual(['profiles/young/']);
    expect(outline.estimatedBytes).toBe(plan.estimatedBytes);
    expect(releasedBytes).toBeGreaterThanOrEqual(10_000);
    expect(releasedBytes).toBeLessThanOrEqual(plan.estimatedBytes);
  });

  test('stays while it is open, and behind a symlink', async () => {
    const [root, elsewhere] = [build(scratch()), build(scratch())];
    const top = path.split('/')[0];
    mkdirSync(`${root}/profiles/linked`, { recursive: true });
    symlinkSync(`${elsewhere}/${top}`, `${root}/profiles/linked/${top}`);
    const fd = openSync(`${root}/${path}`, 'r');
    start('sleep', ['60'], { stdio: [fd] });
    closeSync(fd);
    const { reasons, done } = await clean(kind(name), root);
    expect(reasons).toEqual([expect.stringMatching(/process .* is using it/), 'it lies behind a symlink']);
    expect(done).toEqual([]);
  });
});

test('what is beside a leftover, or is only named, stays whatever is included', async () => {
  const root = scratch();
  const names = [
    'cache/images/album/a.png',
    'cache/piper-voices/a.onnx',
    'browser_recordings/demo.webm',
    'cache/terminal-output/notes.txt',
    'cache/delegation/live/notes.txt',
    'cron/jobs.json',
    'cron/output/a.md',
    'checkpoints/store/objects/pack/pack-1.pack',
    'home/.cache/huggingface/token',
    'home/.npm/_logs/a',
    'home/.bun/bin/bun',
    'hermes-agent/venv/bin/python',
    'hermes-agent/tmp_pack_a',
    'skills/.curator_backups/mine/skills.tar.gz',
    ...['sandboxes', 'chrome-debug', 'models', 'tools', 'archive', 'pastes', 'state.db.retired-wal-1'].map(
      (top) => `${top}/a`,
    ),
  ];
  const left = plant(root, names);
  symlinkSync(`${root}/cron/jobs.json`, `${root}/cache/images/link.png`);
  age(root, 400 * DAY);
  for (const each of LEFTOVERS) await clean(each, root, { olderThanMs: 0 });
  expect(left()).toEqual(names);
  expect(existsSync(`${root}/cache/images/link.png`)).toBe(true);
  expect(neverClearedAt('checkpoints/store/objects').advice).toMatch(/^hermes checkpoints/);
});

test('a parked environment stays if it was parked just now, however old it is, or if the live one is broken', async () => {
  const root = scratch();
  const now = Math.floor(Date.now() / 1000);
  const parked = [`venv.stale.runtime-${now}-1-a`, `venv.stale.runtime-${now - 7200}-1-a`, '.venv.stale.runtime-a'];
  plant(
    root,
    ['venv/bin/python', ...parked.map((name) => `${name}/a`)].map((name) => `hermes-agent/${name}`),
  );
  mkdirSync(`${root}/hermes-agent/.venv/bin`, { recursive: true });
  symlinkSync('/nowhere/python', `${root}/hermes-agent/.venv/bin/python`);
  await clean(kind('venvs'), age(root, 30 * DAY), { olderThanMs: 0 });
  expect(parked.filter((name) => existsSync(`${root}/hermes-agent/${name}`))).toEqual([parked[0], parked[2]]);
});

test.each([
  ['venv', 'venv.stale.runtime-a'],
  ['venv/bin/python', '../../venv.stale.runtime-a/bin/python'],
])('a parked environment stays while %s is a link into it', async (link, target) => {
  const root = scratch();
  const parked = `${root}/hermes-agent/venv.stale.runtime-a`;
  for (const folder of [`${parked}/bin`, dirname(`${root}/hermes-agent/${link}`)])
    mkdirSync(folder, { recursive: true });
  symlinkSync(writeFiles(scratch(), { python: '' }).concat('/python'), `${parked}/bin/python`);
  symlinkSync(target, `${root}/hermes-agent/${link}`);
  const { reasons } = await clean(kind('venvs'), age(root, 30 * DAY));
  expect(reasons).toEqual(['the environment in use links into it']);
});

describeWith(['mount'], 'beside containers', () => {
  /** Runs in `view`, where a process of its own has `folder` mounted. */
  async function inContainer(folder, script) {
    const mounted = `mount --bind "$0" "$1"; cd "$1"; ${script}; echo ready; exec sleep 60`;
    const inside = start('unshare', ['--mount', 'sh', '-ec', mounted, folder, scratch()]);
    await until(() => inside.output.includes('ready'));
  }

  test('a file stays that is open under another name of the root, with no alias set', async () => {
    const root = scratch();
    const left = plant(root, ['cache/videos/open.mp4', 'cache/videos/closed.mp4']);
    await inContainer(root, 'exec 3< cache/videos/open.mp4; cd /');
    await clean(kind('media'), root);
    expect(left()).toEqual(['cache/videos/open.mp4']);
  });

  test('a scratch folder stays that a container has mounted and works in', async () => {
    const root = scratch();
    const left = plant(root, ['cache/scratch/busy/in/a', 'cache/scratch/idle/a']);
    await inContainer(`${root}/cache/scratch/busy`, 'cd in');
    await clean(kind('scratch'), age(root, 30 * DAY));
    expect(left()).toEqual(['cache/scratch/busy/in/a']);
  });

  test('from a container, --yes leaves scratch and a cache with no lock alone, until the user vouches for them', () => {
    const root = writeFiles(scratch(), { 'config.yaml': '' });
    const staying = ['cache/scratch/a', 'home/.npm/_npx/a/b'];
    const left = plant(root, staying);
    age(root, 30 * DAY);
    const confined = ['--pid', '--fork', '--mount-proc', process.execPath, BIN, 'reclaim', '--include', 'all', '--yes'];
    const said = execFileSync('unshare', confined, { env: envFor(root), encoding: 'utf8' });
    expect([left(), said]).toEqual([staying, expect.stringContaining('--assume-idle')]);
    execFileSync('unshare', [...confined, '--assume-idle'], { env: envFor(root) });
    expect(left()).toEqual([]);
  });

  test('from a container, rules that a person runs leave scratch and a cache with no lock alone', () => {
    const root = writeFiles(scratch(), { 'keeper/rules.yaml': 'scratch: on\ncaches: on\ndumps: on\n' });
    const staying = ['cache/scratch/a', 'home/.npm/_npx/a/b'];
    const left = plant(root, [...staying, 'sessions/request_dump_a_20260101_120000_1.json']);
    age(root, 30 * DAY);
    const confined = ['--pid', '--fork', '--mount-proc', process.execPath, BIN];
    execFileSync('unshare', [...confined, 'rules', 'run', '--yes'], { env: envFor(root) });
    expect(left()).toEqual(staying);
  });
});

test("a background command's files go together, by the newest", async () => {
  const root = scratch();
  const files = (stem) => ['pid', 'log'].map((suffix) => `cache/terminal/hermes_bg_${stem}.${suffix}`);
  const left = plant(root, [...files('done'), ...files('busy')]);
  age(`${root}/${files('busy')[1]}`, 0);
  await clean(kind('spill'), root);
  expect(left()).toEqual(files('busy'));
});

test.each([
  ['', 50],
  ['\ufeffcron:\r\n  output_retention: 3\r\n', 3],
  ['cron: {output_retention: "4"}', 4],
  ['cron: {output_retention: 0}', 120],
  ['cron: {output_retention: many}', 120],
  ['cron: [broken', 120],
])('cron output with the config %j keeps the newest %i of each job', async (config, kept) => {
  const root = writeFiles(scratch(), { 'config.yaml': config });
  const runs = Array.from({ length: 120 }, (_, n) => `cron/output/a/${1000 + n}.md`);
  const others = ['cron/output/a/notes.txt', 'cron/output/b/0.md'];
  const left = plant(root, [...runs, ...others], DAY, 1);
  await clean(kind('cron-output'), root);
  expect(left()).toEqual([...runs.slice(-kept), ...others]);
});

test.each([
  ['{retention_days: 2}', 0],
  ['{retention_days: 0}', 1],
  ['{retention_days: 2, auto_prune: false}', 1],
])('old checkpoints under %s: %i stays', async (config, stays) => {
  const root = writeFiles(scratch(), { 'config.yaml': `checkpoints: ${config}` });
  const left = plant(root, ['checkpoints/legacy-1/HEAD']);
  await clean(kind('checkpoints'), age(root, 3 * DAY));
  expect(left()).toHaveLength(stays);
});

describe('scratch', () => {
  test('stays for one new file deep inside, and no age under a day is taken', async () => {
    const root = scratch();
    const left = plant(root, ['cache/scratch/a/old', 'cache/scratch/a/b/c/new']);
    age(root, 30 * DAY);
    age(`${root}/cache/scratch/a/b/c/new`, 2 * HOUR);
    await clean(kind('scratch'), root, { olderThanMs: HOUR });
    expect(left()).toHaveLength(2);
  });

  test('a checkout goes only if git has all of its work elsewhere', async () => {
    const [root, origin] = [scratch(), writeFiles(scratch(), { a: '1', '.gitignore': '.env\ndata\nnode_modules\n' })];
    const sh = (cwd, script) =>
      execFileSync('sh', ['-ec', script], {
        cwd,
        stdio: 'pipe',
        env: { PATH: process.env.PATH, HOME: origin, ORIGIN: origin },
      });
    sh(
      origin,
      'git config --global user.name a; git config --global user.email a@b.c; git init -q; git add a .gitignore; git commit -m a',
    );
    const work = {
      clean: 'true',
      edited: 'echo 2 > a',
      hidden: 'git update-index --assume-unchanged a; echo 2 > a',
      untracked: 'touch b',
      secret: 'echo KEY=1 > .env',
      'ignored-folder': 'mkdir -p data/raw; echo 1 > data/raw/a.csv',
      rebuilt: 'mkdir -p node_modules/a; echo 1 > node_modules/a/index.js',
      'clone-inside': 'git clone "$ORIGIN" data',
      'secret-inside': 'git clone "$ORIGIN" data; echo KEY=1 > data/.env',
      unpushed: 'git checkout -b side; git commit --allow-empty -m b; git checkout -',
      detached: 'git checkout --detach; git commit --allow-empty -m b',
      stashed: 'echo 2 > a; git stash',
      bare: 'git clone --bare . ../copy.git',
      broken: 'rm .git/HEAD',
      'left-behind': 'git checkout --detach; git commit --allow-empty -m b; git checkout -',
      'origin-gone': 'git remote set-url origin /nowhere/origin',
      'origin-in-scratch': 'git remote set-url origin ../../clean/repo',
      'in-module': 'git clone --bare . .git/modules/a; git -C .git/modules/a config core.bare false',
      hosted: 'git remote set-url origin git@example.invalid:a/b.git',
    };
    mkdirSync(`${root}/cache/scratch`, { recursive: true });
    for (const [name, script] of Object.entries(work)) {
      sh(`${root}/cache/scratch`, `git clone "$ORIGIN" ${name}/repo; cd ${name}/repo; ${script}`);
    }
    const { done } = await clean(kind('scratch'), age(root, 30 * DAY));
    expect(done.map(({ name }) => basename(name)).sort()).toEqual(['clean', 'clone-inside', 'hosted', 'rebuilt']);
  });
});

describe("uv's cache", () => {
  const build = (files = []) => {
    const root = scratch();
    plant(root, ['cache/uv/archive/a.py', 'cache/uv/.lock', ...files]);
    return age(root, DAY);
  };

  test('is emptied but for its lock, and what an environment still links to is not counted', async () => {
    const root = build();
    linkSync(`${root}/cache/uv/archive/a.py`, `${root}/a.py`);
    const { releasedBytes } = await clean(kind('caches'), root);
    expect(readdirSync(`${root}/cache/uv`)).toEqual(['.lock']);
    expect(releasedBytes).toBeLessThan(5000);
    expect((await clean(kind('caches'), root)).plan.candidates).toEqual([]);
  });

  test('stays if its lock is taken after the plan, or if it came with Hermes', async () => {
    const root = build();
    const { skipped } = await clean(kind('caches'), root, {}, () => holdLock(`${root}/cache/uv/.lock`));
    expect(skipped).toHaveLength(1);
    expect((await clean(kind('caches'), build(['cache/uv/.seeded']))).reasons).toEqual([
      expect.stringMatching(/came with/),
    ]);
  });

  test.each([
    [
      'a repository that Hermes works in',
      (root, repo) => writeFiles(root, { 'worktree_repos.json': JSON.stringify({ repos: [repo] }) }),
    ],
    ["Hermes's own checkout, behind a symlink", (root, repo) => symlinkSync(repo, `${root}/hermes-agent`)],
  ])('stays if an environment links to it from %s', async (_, makeKnown) => {
    const [root, repo] = [build(), writeFiles(scratch(), { '.git/HEAD': '', '.venv/pyvenv.cfg': '' })];
    symlinkSync(`${root}/cache/uv/archive/a.py`, `${repo}/.venv/a.py`);
    makeKnown(root, repo);
    expect((await clean(kind('caches'), root)).reasons).toEqual(['an environment is symlinked into it']);
  });

  describeWith(['mount'], 'with a volume in the data root', () => {
    test('stays if an environment on that volume links to it', () => {
      const root = build();
      const script = `mkdir work; mount -t tmpfs none work; ln -s "$PWD/cache/uv/archive" work/lib; "$@"`;
      const main = fileURLToPath(new URL('../../../dist/gateway/main.js', import.meta.url));
      const reclaim = [process.execPath, main, 'reclaim', '--only', 'caches', '--yes'];
      const env = { PATH: process.env.PATH, HOME: root, HERMES_HOME: writeFiles(root, { 'config.yaml': '' }) };
      const said = execFileSync('unshare', ['--mount', 'sh', '-ec', script, 'sh', ...reclaim], { cwd: root, env });
      expect(String(said)).toContain('an environment is symlinked into it');
    });
  });

  test.each(['../../cache/uv/archive/a.py', '/opt/data/cache/uv/archive'])(
    'stays if a symlink leads to %s',
    async (target) => {
      const root = build();
      const link = `${root}/project/.venv/a.py`;
      mkdirSync(dirname(link), { recursive: true });
      symlinkSync(target, link);
      const { candidates } = await kind('caches').plan(contextAt(root, { settings: { aliases: ['/opt/data'] } }), {});
      expect(candidates).toMatchObject([{ verdict: 'keep', reason: 'an environment is symlinked into it' }]);
    },
  );
});

describe('the manual', () => {
  const page = readFileSync('docs/reclaim.md', 'utf8');
  const sectionOf = (heading) => page.split('\n## ').find((text) => text.startsWith(heading));

  test.each(LEFTOVERS)(
    'has the paths and the rule of $name under its tier',
    ({ name, tier, onlyByName, paths, rule }) => {
      const section = sectionOf(onlyByName ? 'Only when named' : `Tier ${tier}`);
      const row = section.split('\n').find((text) => text.startsWith(`| \`${name}\``));
      for (const words of [rule, ...paths]) expect(row).toContain(words);
    },
  );

  test('names what is never cleared', () => {
    expect(NEVER_CLEARED.filter(({ path }) => !sectionOf('Never cleared').includes(path))).toEqual([]);
  });
});
