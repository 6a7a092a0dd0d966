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
