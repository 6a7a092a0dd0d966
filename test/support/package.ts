import { execFile, execFileSync } from 'node:child_process';
import { chmodSync, cpSync, existsSync, readFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';
import { commit, git } from './git.js';
import { scratch } from './root.js';

/** A scratch folder that another user can enter. */
export function openScratch() {
  const folder = scratch();
  chmodSync(folder, 0o755);
  return folder;
}

/** A repository of the working tree as it is now, with nothing installed or built. */
export function freshCheckout() {
  const folder = scratch();
  for (const file of git('.', 'ls-files', '--cached', '--others', '--exclude-standard').split('\n').filter(existsSync))
    cpSync(file, join(folder, file));
  git(folder, 'init', '-q');
  commit(folder);
  return folder;
}

/**
 * SQLite is not compiled again: the binary that this checkout's own install made is offered as the ready-made one.
 * better-sqlite3's install script still has to run to put it in place, so a blocked script is noticed.
 */
function prebuilds() {
  const [folder, from] = [scratch(), 'node_modules/better-sqlite3'];
  const { version } = JSON.parse(readFileSync(`${from}/package.json`, 'utf8'));
  const name = `better-sqlite3-v${version}-node-v${process.versions.modules}-${process.platform}-${process.arch}.tar.gz`;
  if (existsSync(`${from}/build/Release/better_sqlite3.node`))
    execFileSync('tar', ['-C', from, '-czf', join(folder, name), 'build/Release/better_sqlite3.node']);
  return folder;
}

/** Runs commands as a user would, without this checkout's tools on the PATH, and gives all they printed. */
export async function shell(commands, cwd, extra = {}) {
  const env = {
    ...process.env,
    PATH: process.env.PATH.split(delimiter)
      .filter((folder) => !folder.endsWith('node_modules/.bin'))
      .join(delimiter),
    npm_config_better_sqlite3_local_prebuilds: prebuilds(),
    npm_config_prefer_offline: 'true',
    npm_config_loglevel: 'warn',
    ...extra,
  };
  return (
    await promisify(execFile)('sh', ['-ec', `exec 2>&1\n${commands}`], { cwd, env }).catch((error) => {
      throw new Error(`${error.message}${error.stdout}`);
    })
  ).stdout;
}
