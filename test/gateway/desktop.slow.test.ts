import { existsSync } from 'node:fs';
import { dirname } from 'node:path';
import { Journal } from '../../gateway/journal.js';
import { keeper } from '../support/cli.js';
import { DESKTOP_PROGRAMS, desktop } from '../support/desktop.js';
import { fill } from '../support/mount.js';
import { describeWith } from '../support/needs.js';
import { until } from '../support/processes.js';
import { launch, lowRoot, snoozeFile } from '../support/service.js';

/** Each check saves its reading of the disk, and the next begins only when it has ended. */
async function twoWholeChecks(root) {
  const readAt = () => new Journal(`${root}/keeper`).get('samples', 'default')?.at(-1).at ?? 0;
  for (let readings = 0; readings < 3; readings++) {
    const since = Date.now();
    await until(() => readAt() > since);
  }
}

describeWith(['mount', ...DESKTOP_PROGRAMS], 'KEEPER_DESKTOP, through the built service', () => {
  test('shows the question once across restarts, snoozes nothing, and withdraws it when answered', async () => {
    const { env, daemon, open } = await desktop();
    const root = lowRoot({ old: 3, recent: 1 });
    const serve = () => launch('serve', root, { ...env, KEEPER_DESKTOP: 'on' });
    const first = await serve();
    await until(() => daemon.output.includes('remove 3 of 4 conversations'));
    await twoWholeChecks(root);
    await first.stop('SIGTERM');

    await serve();
    await twoWholeChecks(root);
    expect(daemon.output.match(/appname: 'hermes-keeper'/g)).toHaveLength(1);
    expect([open(), existsSync(snoozeFile(root))]).toEqual([1, false]);

    await keeper(root, ['autoprune', 'off']);
    await until(() => open() === 0);
  });

  test('shows a warning where there is no question to ask, and only if it is switched on', async () => {
    const { env, daemon, open } = await desktop();
    const root = lowRoot({ old: 1, recent: 0, config: 'sessions:\n  auto_prune: false\n' });
    fill(dirname(root), 4 << 20);
    const silent = await launch('serve', root, env);
    await twoWholeChecks(root);
    await silent.stop('SIGTERM');
    expect(open()).toBe(0);

    await launch('serve', root, { ...env, KEEPER_DESKTOP: 'on' });
    await until(() => daemon.output.includes('% full'));
    expect(open()).toBe(1);
  });
});
