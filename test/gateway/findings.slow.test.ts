import { join } from 'node:path';
import { Journal } from '../../gateway/journal.js';
import { keeper } from '../support/cli.js';
import { monitor } from '../support/monitor.js';
import { fill, mountFilesystem } from '../support/mount.js';
import { describeWith } from '../support/needs.js';
import { standIn } from '../support/platforms/index.js';
import { until } from '../support/processes.js';
import { writeFiles } from '../support/root.js';
import { launch, serveOn } from '../support/service.js';

const OFF = { 'config.yaml': 'sessions:\n  auto_prune: false\n' };
const smallRoot = (files = {}) => writeFiles(join(mountFilesystem('tmpfs', 64), 'hermes'), { ...OFF, ...files });
const details = async (root) => (await keeper(root, ['status', '--json'])).json().findings.map(({ detail }) => detail);

describeWith(['mount'], 'the findings', () => {
  test('name a service that never ran, one that has stopped checking, and one that was killed', async () => {
    const root = smallRoot();
    expect((await keeper(root, ['status'])).stdout).toMatch(/service has never run.*hermes-keeper setup/);
    expect((await keeper(root, ['doctor'])).stdout).toMatch(/warn {2}service: The service has never run/);

    const service = await launch('serve', root, { KEEPER_CHECK_INTERVAL: '1h' });
    const journal = new Journal(join(root, 'keeper'));
    await until(() => journal.get('service') && journal.get('samples', 'default'));
    expect((await keeper(root, ['status'])).stdout).toContain('Nothing needs you');
    expect((await keeper(root, ['doctor'])).stdout).toContain('ok    service');

    const [sample] = journal.get('samples', 'default');
    journal.put('samples', 'default', [{ ...sample, at: sample.at - 3 * 3_600_000 }]);
    expect(await details(root)).toEqual(['The disk checks have stopped.']);

    await service.stop('SIGKILL');
    expect(await details(root)).toEqual([expect.stringContaining('has not run since')]);
  });

  test('are the same in status, doctor and /healthz, and a small disk is low only when it is nearly full', async () => {
    const [chat, http] = await Promise.all([standIn('telegram'), monitor()]);
    const root = smallRoot();
    await serveOn(chat, root, { ...http.env, KEEPER_DISK_WARNINGS: 'off' });
    await until(async () => (await http.health()).status === 'ok');
    expect(await http.value('keeper_disk_low{profile="default"}')).toBe(0);

    writeFiles(root, { 'keeper/rules.yaml': 'logs: plenty\n' });
    chat.outage(true);
    chat.drop();
    fill(join(root, '..'), 4 << 20);
    const expected = ['The disk is low.', 'The bot is not connected to telegram.', expect.stringContaining('Line 1')];
    await until(async () => (await details(root)).includes(expected[1]));
    const listed = await details(root);
    expect(listed.slice(0, 3)).toEqual(expected);
    expect((await http.health()).problems).toEqual(expect.arrayContaining(listed));
    const { findings } = (await keeper(root, ['doctor', '--json'])).json();
    expect(findings.map(({ detail }) => detail)).toEqual(expect.arrayContaining(listed));
    expect(await http.value('keeper_disk_low{profile="default"}')).toBe(1);
  });
});
