/** Strikes jobs with a kill or a power cut, and checks that no conversation is lost. Needs root. */
import { deepEqual, ok } from 'node:assert';
import { execFileSync, spawnSync } from 'node:child_process';
import { cpSync, existsSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { output } from './bulk.js';
import { mountFilesystem } from './mount.js';
import { start, until } from './processes.js';
import { contextAt, scratch, writeFiles } from './root.js';
import {
  buildStore,
  chain,
  dump,
  execute,
  integrityProblems,
  layoutOf,
  oldAndNew,
  PADDING,
  query,
  withStore,
} from './store.js';
import { startWriter } from './store-owner.js';

/** Each job's module in `commands/`, its export, and its input. */
const JOBS = {
  delete: ['sessions/prune', 'sessionsPrune', { flags: ['for-good'] }],
  trash: ['sessions/prune', 'sessionsPrune', { flags: ['trash'] }],
  slim: ['sessions/slim', 'sessionsSlim', { flags: ['trash'], values: { 'older-than': '30d' } }],
  restore: ['sessions/restore', 'sessionsRestore', { values: { job: '0123abcd' } }],
  import: ['sessions/restore', 'sessionsRestore', { values: { from: 'state-snapshots/one' } }],
  upkeep: ['rules/rules', 'rulesRun', { args: ['mend'] }],
};

/** The moments at which a job can be struck. Each is just before the call, but for `committed`. */
export const STEPS = [
  'writeFileSync',
  'fdatasyncSync',
  'commit',
  'committed',
  'unlinkSync',
  'ftruncateSync',
  'fsyncSync',
  'renameSync',
  'appendFileSync',
  'rebuild',
  'vacuum',
];

const BIG_LEFT = "SELECT count(*) FROM messages WHERE session_id = 'old-big'";

const url = (path) => JSON.stringify(new URL(path, import.meta.url));
const RUN = `
  import fs from 'node:fs';
  import { syncBuiltinESMExports } from 'node:module';
  const { job: [module, name], context, step, nth, freeze } = JSON.parse(process.argv[1]);
  let seen = 0;
  const reach = (here) => {
    if ((step !== 'any' && step !== here) || ++seen !== nth) return;
    fs.writeSync(1, 'reached ' + here + '\\n');
    if (freeze) process.kill(process.pid, 'SIGSTOP');
  };
  for (const call of ${JSON.stringify(STEPS)}.filter((each) => each in fs)) {
    const real = fs[call];
    fs[call] = (...args) => (reach(call), real(...args));
  }
  syncBuiltinESMExports();
  const { prototype } = (await import(${url('../../dist/core/sqlite/driver.js')})).loadDriver();
  const { exec } = prototype;
  prototype.exec = function (sql) {
    if (sql === 'COMMIT') reach('commit');
    if (sql === 'VACUUM') reach('vacuum');
    if (sql.endsWith("('rebuild')")) reach('rebuild');
    exec.call(this, sql);
    if (sql === 'COMMIT') reach('committed');
    if (sql === 'COMMIT' && step === 'midway' && this.prepare(${JSON.stringify(BIG_LEFT)}).pluck().get() < 150) reach(step);
    return this;
  };
  // Batches are sized by the clock, and on a quick machine one would take all of old-big.
  if (step === 'midway') (await import(${url('../../dist/core/sqlite/pace.js')})).Pace.prototype.learn = () => {};
  const job = (await import(${url('../../dist/commands/')} + module + '.js'))[name];
  Object.assign(context, { now: Date.now, signal: new AbortController().signal, progress() {} });
  try {
    const { plan, reply } = await job.plan(context);
    console.log(JSON.stringify(plan === undefined ? reply : await job.apply(plan, context)));
  } catch (error) {
    if (!/has nothing from job/.test(error.message)) throw error;
    console.log('{}');
  }`;

/** FS_IOC_SHUTDOWN with NOLOGFLUSH: nothing more reaches the disk, not even the journal. */
const POWER_CUT = `import fcntl, os, struct, sys
fcntl.ioctl(os.open(sys.argv[1], os.O_RDONLY), 0x8004587d, struct.pack('I', 2))`;

/** Enough for a rewrite to be worth its while. */
const UNUSED_PAGES = 'CREATE TABLE unused AS SELECT zeroblob(12 << 20); DROP TABLE unused';

function buildTemplate(options) {
  const outputs = (name, count) =>
    Array.from({ length: count }, (_, n) => ({ role: 'tool', content: output(name + n, 20_000) }));
  const sessions = [
    ...oldAndNew(2, 1, 6),
    { id: 'old-big', messages: 150 },
    { id: 'old-tools', messages: outputs('a', 8) },
    { id: 'kept', source: 'telegram', open: true, messages: outputs('b', 8) },
    ...chain({ id: 'old-part1', messages: 60 }, { id: 'old-part2', messages: 60 }),
  ];
  const files = Object.fromEntries(
    ['old-0', 'old-1', 'old-big', 'old-part1'].map((id) => [`sessions/${id}.jsonl`, output(id, 9000)]),
  );
  const folder = writeFiles(scratch(), files);
  buildStore(folder, { sessions, ...options });
  return { folder, files };
}

const conversationOf = (session) => session.replace(/part\d/, 'part');
const messageKey = ({ id, session_id, content }) => `${conversationOf(session_id)} ${id} ${content}`;
const messagesIn = (path) =>
  withStore(path, (db) =>
    db.prepare("SELECT id, session_id, content FROM messages WHERE session_id <> 'live'").all().map(messageKey),
  );

/** Reads the copies as a user would, with none of our code. A file may end in a torn part. */
function linesInCopies(root) {
  const keeper = join(root, 'keeper');
  const files = existsSync(keeper)
    ? readdirSync(keeper, { recursive: true }).filter((name) => name.endsWith('.gz'))
    : [];
  return files.flatMap((name) => {
    const { stdout } = spawnSync('zcat', [join(keeper, name)], { encoding: 'utf8', maxBuffer: 1 << 28 });
    return stdout.split('\n').slice(0, -1).map(JSON.parse);
  });
}

/** A live writer runs throughout. With `alone` there is none, and a delete rebuilds the indexes and rewrites the file. */
export async function crashScene({ type = 'ext4', alone = false, ...options } = {}) {
  const template = buildTemplate({ ...options, ...(alone && { sql: `${PADDING}; ${UNUSED_PAGES}` }) });
  const point = mountFilesystem(type, type === 'xfs' || alone ? 320 : 96);
  const [root, path] = [join(point, 'root'), join(point, 'root', 'state.db')];
  const original = messagesIn(join(template.folder, 'state.db'));
  const layout = layoutOf(join(template.folder, 'state.db'));
  const goLive = () => (alone ? undefined : startWriter(path, { everyMs: 50 }));
  const withoutLive = (store) => {
    const isLive = (row) => row.includes(`=${Buffer.from('live').toString('hex').toUpperCase()} `);
    return Object.values(dump(store, ['pinned']))
      .flat()
      .filter((row) => !isLive(row));
  };
  const liveIds = () => query(path, "SELECT id FROM messages WHERE session_id = 'live'");
  let writer;
  let [forGood, imports] = [false, false];

  function launch(name, strike = {}) {
    const [module, exported, input] = JOBS[name];
    const order = { job: [module, exported], context: contextAt(root, { jobId: '0123abcd', ...input }), ...strike };
    const job = start(process.execPath, ['--input-type=module', '-e', RUN, JSON.stringify(order)]);
    job.closed = new Promise((resolve) => job.child.on('close', resolve));
    forGood ||= name === 'delete';
    return job;
  }

  function replyOf(job) {
    ok(job.child.exitCode === 0, job.output);
    const reply = JSON.parse(job.output.trimEnd().split('\n').at(-1));
    ok((reply.outcome ?? 'done') === 'done', JSON.stringify(reply.blocks));
    return reply;
  }

  /** Every message is in the store or in a copy, unless all of its conversation was deleted for good. */
  function checkNothingLost() {
    const [stored, lines] = [messagesIn(path), linesInCopies(root)];
    const held = new Set([
      ...stored,
      ...lines.filter(({ table }) => table === 'messages').map(({ row }) => messageKey(row)),
    ]);
    const begun = new Set(stored.map((key) => key.split(' ')[0]));
    const mayBeGone = (key) => forGood && key.startsWith('old-') && !begun.has(key.split(' ')[0]);
    const lost = original.filter((key) => !held.has(key) && !mayBeGone(key));
    deepEqual(
      lost.map((key) => key.split(' ', 2).join(' ')),
      [],
      'messages were lost',
    );
    for (const [name, content] of forGood ? [] : Object.entries(template.files)) {
      const inFolder = existsSync(join(root, name)) && readFileSync(join(root, name), 'utf8') === content;
      ok(inFolder || lines.some(({ text }) => text === content), `${name} was lost`);
    }
    deepEqual(layoutOf(path), layout, 'the schema or an index setting changed');
    deepEqual(integrityProblems(path), []);
  }

  /** Each conversation has all of its messages in the store, or none. */
  function checkWhole() {
    const counts = (keys) =>
      keys.map((key) => key.split(' ')[0]).reduce((all, id) => all.set(id, (all.get(id) ?? 0) + 1), new Map());
    const full = counts(original);
    for (const [id, count] of counts(messagesIn(path))) ok(count === full.get(id), `${id} has only ${count} messages`);
  }

  return {
    root,
    path,
    checkWhole,

    /** Starts again from the same store. */
    async reset() {
      await writer?.stop();
      rmSync(root, { recursive: true, force: true });
      cpSync(template.folder, root, { recursive: true });
      execFileSync('sync', ['-f', root]);
      [writer, forGood, imports] = [await goLive(), false, false];
      // A file that changed within a clock tick of its copy is left where it is.
      await sleep(30);
    },

    /** Leaves every old conversation in the store and in the trash too, so that deleting for good has copies to erase. */
    async withEarlierCopies() {
      await this.run('trash');
      await this.run('restore');
      execute(path, 'UPDATE sessions SET pinned = 0');
      execFileSync('sync', ['-f', root]);
    },

    /** Leaves the old conversations only in a snapshot, for `import`. */
    async withSnapshot() {
      await this.run('delete');
      cpSync(join(template.folder, 'state.db'), join(root, 'state-snapshots/one/state.db'));
      execFileSync('sync', ['-f', root]);
      imports = true;
    },

    /** Stops the writer, until the next `reset`. */
    leave: () => writer?.stop(),

    async run(name) {
      const job = launch(name);
      await job.closed;
      return replyOf(job);
    },

    /**
     * Strikes a job at its `nth` arrival at a step (or at `any`), or `lateMs` after that. Gives the step, or undefined
     * if the job ended first.
     */
    async strike(name, how, { step, nth, lateMs }) {
      const seen = liveIds();
      const job = launch(name, { step, nth, freeze: lateMs === undefined });
      const reached = new Promise((resolve) =>
        job.child.stdout.on('data', () => /reached \w+\n/.test(job.output) && resolve()),
      );
      await Promise.race([reached, job.closed]);
      if (lateMs) await sleep(lateMs);
      const cut = how === 'power cut' && job.child.exitCode === null && job.output.includes('reached');
      // Frozen, the job cannot see the cut and react to it.
      if (cut) job.child.kill('SIGSTOP');
      if (cut) execFileSync('python3', ['-c', POWER_CUT, point]);
      const [, signal] = await job.stop();
      await job.closed;
      if (cut) {
        await writer?.stop();
        execFileSync('umount', [point]);
        // A mount namespace made meanwhile holds the dead filesystem, and mounting the image would only join that.
        const image = join(dirname(point), 'image');
        await until(() => execFileSync('losetup', ['-j', image]).length === 0, 200_000);
        execFileSync('mount', ['-o', 'loop', image, point]);
        writer = await goLive();
      }
      if (signal !== 'SIGKILL') replyOf(job);
      checkNothingLost();
      deepEqual(liveIds().slice(0, seen.length), seen, "the owner's writes were lost");
      return signal === 'SIGKILL' ? /reached (\w+)/.exec(job.output)[1] : undefined;
    },

    /** How many of the 150 messages of `old-big` are in the store. */
    bigLeft: () => query(path, BIG_LEFT)[0],

    /** Starts again, and kills a job just after its first commit that takes messages from `old-big`. */
    async killMidway(name) {
      await this.reset();
      await this.strike(name, 'kill', { step: 'midway', nth: 1 });
      ok(this.bigLeft() > 0 && this.bigLeft() < 150, `The kill left ${this.bigLeft()} of old-big's 150 messages`);
    },

    /** Lets the jobs finish, and checks the end: all gone after deleting for good, or else all back as it was. */
    async finish() {
      await this.run(imports ? 'import' : forGood ? 'delete' : 'restore');
      const { written, failures } = (await writer?.finish()) ?? { written: [], failures: 0 };
      deepEqual(failures, 0);
      deepEqual(
        liveIds().filter((id) => written.includes(id)),
        written,
      );
      deepEqual(integrityProblems(path), []);
      if (forGood && !imports) {
        deepEqual(query(path, "SELECT id FROM sessions WHERE id GLOB 'old-*'"), []);
        deepEqual(linesInCopies(root), [], 'a copy was left behind');
        deepEqual(readdirSync(join(root, 'sessions')), [], 'transcripts were left behind');
        return;
      }
      deepEqual(withoutLive(path), withoutLive(join(template.folder, 'state.db')));
      for (const [name, content] of imports ? [] : Object.entries(template.files))
        ok(readFileSync(join(root, name), 'utf8') === content, name);
    },
  };
}
