import { execFileSync } from 'node:child_process';
import { chmodSync, existsSync, mkdirSync, readdirSync, symlinkSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { example } from '../support/deploy.js';
import { addInstall, environment } from '../support/installs.js';
import { fill, freeBytes, mountFilesystem } from '../support/mount.js';
import { describeWith } from '../support/needs.js';
import { freshCheckout, shell } from '../support/package.js';
import { lowRoot } from '../support/service.js';
import { integrityProblems, sessionIds } from '../support/store.js';

describeWith(['mount'], 'the recipe for a full disk', () => {
  test("frees space on another user's root at 0 bytes free, and installs nothing on that disk", async () => {
    const root = lowRoot({ old: 60, recent: 2 });
    const [disk, shm] = [dirname(root), mountFilesystem('tmpfs', 240)];
    for (const point of [disk, shm]) chmodSync(dirname(point), 0o755);
    const orphan = addInstall(root, join(root, 'gone'), environment('b'.repeat(32), 12 << 20));
    execFileSync('chown', ['-R', '12345:12345', root]);
    // A full tmpfs still takes empty files and folders, so even a write that failed would show in here.
    const home = join(disk, 'home');
    mkdirSync(home);
    symlinkSync(join(homedir(), '.npmrc'), join(home, '.npmrc'));
    fill(disk);
    expect(freeBytes(disk)).toBe(0);

    const recipe = example('deploy/rescue')
      .replace('URL', `file://${freshCheckout()}`)
      .replaceAll('/dev/shm', shm)
      .replace(/sudo (.*)~hermes\/\.hermes(.*)/, `$1${root}$2 --yes`);
    const env = { HOME: home, TMPDIR: home, npm_config_cache: undefined, HERMES_MANAGED_DIR: join(root, 'none') };
    await shell(`umask 077\n${recipe}`, home, env);
    expect(existsSync(orphan)).toBe(false);
    await shell(`${shm}/keeper/hermes-keeper sessions prune --home ${root} --yes`, home, env);

    expect(freeBytes(disk)).toBeGreaterThan(16 << 20);
    expect(readdirSync(home)).toEqual(['.npmrc']);
    expect(execFileSync('find', [root, '!', '-uid', '12345'], { encoding: 'utf8' })).toBe('');
    expect(sessionIds(join(root, 'state.db'))).toEqual(['new-0', 'new-1']);
    expect(integrityProblems(join(root, 'state.db'))).toEqual([]);
  }, 600_000);
});
