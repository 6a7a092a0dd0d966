import { execFileSync } from 'node:child_process';
import { fromLsof, listProcessUses } from '../../../core/system/processes.js';
import { describeWith } from '../../support/needs.js';
import { start, until } from '../../support/processes.js';
import { scratch } from '../../support/root.js';

describeWith(['lsof'], 'listing processes', () => {
  test.each([
    ['the default way', listProcessUses],
    ['lsof', fromLsof],
  ])("%s finds a process's working directory and open files", async (_, list) => {
    const folder = scratch();
    const shell = start('sh', ['-c', 'exec 3>"open file"; echo ready; read line'], { cwd: folder });
    await until(() => shell.output.includes('ready'));
    expect(list().find(({ pid }) => pid === shell.child.pid)).toMatchObject({
      name: 'sh',
      paths: expect.arrayContaining([folder, `${folder}/open file`]),
    });
  });
});

describeWith(['mount', 'setpriv'], 'whether every process can be seen', () => {
  const ask = "console.log((await import('./dist/core/system/processes.js')).seesAllProcesses())";
  test.each([
    ['a PID namespace', 'unshare --pid --fork --mount-proc'],
    ['a user namespace', 'unshare --user --map-root-user'],
    ['root without the right to inspect', 'setpriv --bounding-set=-sys_ptrace'],
  ])('is false under %s', (_, wrapper) => {
    const [program, ...args] = [...wrapper.split(' '), process.execPath, '--input-type=module', '-e', ask];
    expect(execFileSync(program, args, { encoding: 'utf8' })).toBe('false\n');
  });
});
