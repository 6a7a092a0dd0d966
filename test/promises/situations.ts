/**
 * What a script can rely on, as situations to play against a built program. `record.ts` plays them against a release,
 * and `commands.slow.test.ts` against this build. They know only the command line, so they outlive any redesign.
 */
import { chmodSync, mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { addMessages, output } from '../support/bulk.js';
import { commit, project } from '../support/git.js';
import { addInstall, age, environment } from '../support/installs.js';
import { standIn } from '../support/platforms/index.js';
import { until } from '../support/processes.js';
import { startRedis } from '../support/redis.js';
import { scratch, writeFiles } from '../support/root.js';
import { settingsFor } from '../support/service.js';
import { buildStore, deleteOld, oldAndNew } from '../support/store.js';
import { wastefulRoot } from '../support/waste.js';
import { keysOf, OF_DOCTOR, OF_HEALTH, run, startService } from './program.js';

const DAY = 86_400_000;

function home(store = { sessions: oldAndNew(6, 2) }, root = scratch()) {
  buildStore(root, store);
  return writeFiles(root, { 'config.yaml': 'model: test\n', 'sessions/old-0.jsonl': '{}\n' });
}

/** Each takes `play(command, root, env)`, which runs one command with `--json` and notes its answer. */
export const SITUATIONS = {
  async 'the question'(play) {
    const root = home();
    await play('autoprune status', root);
    await play('autoprune later --dry-run', root);
    await play('autoprune later', root);
    await play('autoprune on --dry-run', root);
    await play('autoprune on --yes', root);
    await play('autoprune status', root);
    await play('autoprune off --if-unanswered', root);
    await play('config get sessions.auto_prune', root);
    await play('autoprune off', root);
    await play('config get sessions.retention_days', root);
    await play('jobs history', root);
  },

  async 'typed autoprune on'(play) {
    await play('autoprune on', home());
  },

  async 'pruning and archiving'(play) {
    const root = home();
    await play('sessions stats', root);
    await play('sessions prune --dry-run', root);
    await play('sessions prune', root);
    await play('sessions prune --yes', root);
    await play('sessions prune --yes', root);
    await play('sessions archive --older-than 1h', root);
    await play('sessions archive --older-than 1h --yes', root);
  },

  async 'looking and keeping'(play) {
    const root = home();
    await play('status', root);
    await play('sessions list --source cli --sort oldest --limit 3', root);
    await play('sessions pin old-0', root);
    await play('sessions list --pinned', root);
    await play('sessions unpin old-0', root);
    await play('sessions pin old', root);
    await play('sessions archive --older-than 30d --yes', root);
    await play('sessions unarchive old-1', root);
    await play(['sessions export old-1 --output', join(root, 'one.jsonl')], root);
    await play(['sessions export old-1 --output', join(root, 'one.jsonl')], root);
    await play(['sessions export --source absent --output', join(root, 'none.jsonl')], root);
  },

  async 'the trash'(play) {
    const root = home();
    addMessages(join(root, 'state.db'), [{ session_id: 'new-0', role: 'tool', content: output(1, 200_000) }]);
    await play('sessions slim', root);
    await play('sessions slim --older-than 30d --dry-run', root);
    await play('sessions slim --older-than 30d --trash --yes', root);
    await play('sessions prune --trash --yes', root);
    await play('sessions list --trash', root);
    await play('sessions restore old-0 --yes', root);
    await play('sessions restore old-0 --yes', root);
    await play('sessions restore absent --yes', root);
    await play('reclaim --only trash --yes', root);
  },

  async rules(play) {
    const root = home();
    await play('rules', root);
    await play('rules set logs 100MB', root);
    for (const rule of ['logs 100MB', 'dumps 3d', 'sessions cli=7d', 'trash 30d', 'free 15%', 'summary weekly'])
      await play(`rules set ${rule} --yes`, root);
    await play('rules set dumps 6m --yes', root);
    await play('rules run --yes', root);
    await play('rules remove sessions cli', root);
    await play('clock confirm', root);
  },

  async 'giving space back'(play) {
    const root = home();
    deleteOld(join(root, 'state.db'));
    await play('sessions optimize --dry-run', root);
    await play('sessions optimize', root, { KEEPER_RELEASE_IN_PLACE: 'off' });
    await play('sessions optimize --vacuum', root);
  },

  async 'a legacy index'(play) {
    const root = home({ sessions: oldAndNew(3, 3), layout: 'legacy' });
    const compact = buildStore(scratch(), { sessions: oldAndNew(3, 3) });
    const script = `#!/bin/sh\ncase "$*" in *--help*) echo optimize-storage ;; *) cat ${compact} > ${root}/state.db ;; esac\n`;
    const env = { KEEPER_HERMES_BIN: join(writeFiles(scratch(), { hermes: script }), 'hermes') };
    chmodSync(env.KEEPER_HERMES_BIN, 0o755);
    await play('sessions stats', root, env);
    await play('sessions optimize-storage --dry-run', root, env);
    await play('sessions optimize-storage --yes', root, env);
  },

  async 'several profiles'(play) {
    const root = home();
    home(undefined, join(root, 'profiles/work'));
    await play('sessions stats --profile all', root);
    await play('sessions prune --profile all --dry-run', root);
    await play('sessions prune --profile work --yes', root);
    await play('sessions prune --profile all --yes', root);
    await play('sessions stats --profile absent', root);
  },

  async files(play) {
    const root = home();
    wastefulRoot(root);
    await play('disk', root);
    await play('disk mute 3d', root);
    await play('disk mute off', root);
    await play('reclaim --target 100KB --dry-run', root);
    await play('reclaim', root);
    await play('reclaim --yes', root);
    for (const kind of ['logs', 'dumps', 'damaged', 'backups', 'worktrees'])
      await play(`reclaim --include ${kind} --dry-run`, root);
    await play('reclaim --include all --log-size 100KB --log-tail 10KB --older-than 7d --yes', root);
  },

  async 'dependency state'(play) {
    const root = home();
    addInstall(root, join(root, 'gone'));
    age(addInstall(root, root, environment('old')), 30 * DAY);
    await play('pm gc --dry-run', root);
    await play('pm gc', root);
    await play('pm gc --unused-for 90d --yes', root);
  },

  async worktrees(play) {
    const { root, repo, tree } = project();
    tree('finished');
    tree('spared');
    commit(tree('unpushed'), { 'new.txt': 'work\n' });
    age(repo, 10 * DAY);
    rmSync(join(root, 'worktree_repos.json'));
    const env = { KEEPER_REPOS: repo };
    await play('worktree list', root, env);
    await play('worktree list finished --keep spared --older-than 2d --repo repo', root, env);
    await play('worktree prune --dry-run', root, env);
    await play('worktree prune --keep spared --older-than 2d --repo repo --yes', root, env);
  },

  async 'refusals and the rest'(play) {
    const root = home();
    for (const command of ['jobs', 'jobs cancel all', 'jobs cancel absent', 'hosts', 'hosts forget absent'])
      await play(command, root);
    for (const command of ['help', 'help reclaim', 'nonsense', 'disk --nonsense', 'sessions prune --older-than soon'])
      await play(command, root);
    await play('disk', root, { KEEPER_CHECK_INTERVAL: 'often' });
    mkdirSync(join(root, '.auto_prune_prompt.json'));
    await play('autoprune later', root);
    await play('sessions prune --yes', writeFiles(scratch(), { 'state.db': 'not a database'.repeat(400) }));
  },

  async 'where the settings come from'(play) {
    const root = home();
    const managed = writeFiles(scratch(), { 'config.yaml': 'sessions:\n  auto_prune: false\n' });
    const file = join(writeFiles(scratch(), { env: `HERMES_MANAGED_DIR=${managed}\n` }), 'env');
    const key = 'config get sessions.auto_prune';
    await play([`${key} --settings`, file], root, { HERMES_MANAGED_DIR: undefined });
    await play(['sessions stats --home', root], scratch());
    mkdirSync(join(root, 'no-home/.config/hermes-keeper'), { recursive: true });
    writeFiles(root, { 'no-home/.config/hermes-keeper/env': 'KEEPER_HOST=from-the-file\n' });
    await play(key, root, { KEEPER_HOST: undefined });
  },

  async 'setup and doctor'(play) {
    const chat = await standIn('telegram');
    const setup = `setup --yes --platform telegram --admin ${chat.admin} --rules recommended --service print`;
    const { KEEPER_TELEGRAM_BOT_TOKEN: token, KEEPER_TELEGRAM_API_URL: url } = settingsFor(chat);
    await play([`${setup} --test-alert off --token`, token, '--api-url', url], home());
    await play('doctor --test-post', home(), settingsFor(chat));
    await play('doctor', home(), { ...settingsFor(chat), KEEPER_TELEGRAM_BOT_TOKEN: '1:wrong' });
  },

  async 'a fleet'(play, bin) {
    const [redis, root] = [await startRedis(), home()];
    const env = { KEEPER_REDIS_URL: redis.url };
    const worker = await startService(bin, 'worker', home(), { ...env, KEEPER_HOST: 'far' });
    await until(async () => (await run(bin, ['hosts'], root, env)).stdout.includes('far'));
    await play('hosts', root, env);
    await play('sessions stats --host far', root, env);
    await play('sessions prune --host all --dry-run', root, env);
    await play('sessions prune --host far', root, env);
    await play('sessions prune --host far --yes', root, env);
    await play('jobs history --host far', root, env);
    await play('disk --host absent', root, env);
    await worker.stop('SIGTERM');
    await until(async () => (await run(bin, ['hosts', '--json'], root, env)).stdout.match(/"stale": ?true/));
    await play('hosts forget far', root, env);
  },
};

/** Plays a situation, and gives what each of its commands answered. */
export async function observe(bin, name) {
  const answers = [];
  await SITUATIONS[name](async (given, root, env) => {
    // A path differs from run to run, so it is passed apart from the words that name the step.
    const [command, ...paths] = [given].flat();
    const { code, stdout } = await run(bin, [...command.split(' '), ...paths, '--json'], root, env);
    const keys = keysOf(JSON.parse(stdout), command.startsWith('doctor') ? OF_DOCTOR : undefined);
    answers.push({ command, code, keys });
  }, bin);
  return answers;
}

/** What `serve` offers over HTTP, and how it ends. */
export async function observeRoutes(bin) {
  const [chat, redis] = await Promise.all([standIn('telegram'), startRedis()]);
  const env = { ...settingsFor(chat), KEEPER_REDIS_URL: redis.url };
  const service = await startService(bin, 'serve', home(), env);
  await service.checks(1);
  const routes = {};
  for (const path of ['/healthz', '/metrics', '/absent']) {
    const response = await fetch(service.url + path);
    routes[path] = `${response.status} ${response.headers.get('content-type').split(';')[0]}`;
  }
  const health = keysOf(await (await fetch(`${service.url}/healthz`)).json(), OF_HEALTH);
  const lines = (await service.metrics()).split('\n').filter((line) => line && !line.startsWith('# HELP'));
  const metrics = lines.map((line) => (line.startsWith('#') ? line : line.replace(/ \S+$|(?<=version=)"[^"]*"/g, '')));
  const [code] = await service.stop('SIGTERM');
  return { routes, health, metrics, code };
}
