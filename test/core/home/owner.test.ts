import { execFileSync } from 'node:child_process';
import { chmodSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { keeper } from '../../support/cli.js';
import { describeWith } from '../../support/needs.js';
import { scratch, writeFiles } from '../../support/root.js';

/** A data root as Hermes's Docker image leaves it. */
function dockerRoot(home) {
  const root = writeFiles(join(home, '.hermes'), { 'config.yaml': 'sessions: {retention_days: 7}\n' });
  execFileSync('chown', ['-R', '10000:10000', root]);
  return root;
}
const askRetention = (root) => keeper(root, ['config', 'get', 'sessions.retention_days', '--json'], { cwd: '/' });

describeWith(['mount', 'setfacl'], 'started as root', () => {
  test('under homes that the owner cannot enter, it gives the one command that mends them', async () => {
    const outer = scratch();
    const home = join(outer, 'open', 'my home');
    const root = dockerRoot(home);
    chmodSync(home, 0o750);
    const refused = await askRetention(root);
    expect(refused.code).toBe(1);
    const [, fix] = /sudo (setfacl [^\\\n]*)/.exec(refused.stdout + refused.stderr);
    expect(fix).toBe(`setfacl -m u:10000:x ${outer} '${home}'`);

    execFileSync('sh', ['-c', fix]);
    expect((await askRetention(root)).json()).toMatchObject({ value: 7 });
  });

  test('a profile that the owner cannot read stops no command', async () => {
    const home = scratch();
    chmodSync(home, 0o755);
    const root = dockerRoot(home);
    mkdirSync(join(root, 'profiles'));
    mkdirSync(join(root, 'profiles/closed'), { mode: 0o700 });
    const all = await keeper(root, ['config', 'get', 'sessions.retention_days', '--profile', 'all'], { cwd: '/' });
    expect(all).toMatchObject({ code: 0, stdout: expect.stringContaining('7') });
  });
});
