import { existsSync, rmSync } from 'node:fs';
import { keeper } from '../../support/cli.js';
import { describeWith } from '../../support/needs.js';
import { standIn } from '../../support/platforms/index.js';
import { holdLock, until } from '../../support/processes.js';
import { scratch } from '../../support/root.js';
import { ask, launch, lowRoot, settingsFor, snoozeFile } from '../../support/service.js';
import { buildStore, oldAndNew, sessionIds } from '../../support/store.js';
import { inTerminal } from '../../support/tmux.js';

const small = (config) => lowRoot({ old: 3, recent: 1, config });
const DECIDED = 'sessions:\n  auto_prune: false\n';

async function consoleOn(root) {
  const terminal = inTerminal(root, ['start']);
  await terminal.shows(/keeper>$/);
  return terminal;
}

describeWith(['mount', 'tmux'], 'the console, which start opens when there is no platform', () => {
  test('pins the question under the replies until it is answered elsewhere, and asks only once', async () => {
    const root = small();
    const terminal = await consoleOn(root);
    terminal.type('/Autoprune sta');
    await terminal.shows(/remove 3 of 4 conversations.*! Low disk.*\nkeeper> \/Autoprune sta$/s);
    // Pasted, and long enough to wrap.
    terminal.enter(`tus${' '.repeat(100)}--profile default`);
    const text = await terminal.shows(/Auto-prune: not set.*! Low disk[^\n]*\nkeeper>$/s);
    expect(text.match(/! Low disk/g)).toHaveLength(1);
    expect(existsSync(snoozeFile(root))).toBe(false);

    await keeper(root, ['autoprune', 'later']);
    await until(() => !terminal.text().includes('! Low disk'));
    rmSync(snoozeFile(root));
    // Another profile's question shows that a later check has looked at this one too.
    buildStore(`${root}/profiles/work`, { sessions: oldAndNew(1, 0) });
    const later = await terminal.shows(/work: 1 conversation.*--profile work\nkeeper>$/s);
    expect(later.match(/! Low disk/g)).toHaveLength(1);
    expect(later.match(/Turn on auto-prune/g)).toHaveLength(2);
    terminal.enter('exit');
    await terminal.shows(/exit 0$/);
  });

  test('changes nothing until a plan is confirmed', async () => {
    const root = small(DECIDED);
    const terminal = await consoleOn(root);
    terminal.enter('sessions prune');
    await terminal.shows(/Go ahead\? \[y\/N\]$/);
    terminal.enter('config get sessions.retention_days');
    await terminal.shows(/(?=.*Nothing was changed)retention_days\n.*90.*keeper>$/s);
    expect(sessionIds(`${root}/state.db`)).toHaveLength(4);

    terminal.enter('hermes-keeper sessions prune');
    await terminal.shows(/Go ahead\? \[y\/N\]$/);
    terminal.enter('y');
    await terminal.shows(/Pruned 3 conversations.*keeper>$/s);
    expect(sessionIds(`${root}/state.db`)).toEqual(['new-0']);
  });

  test("SIGTERM at a single command's question ends it, and changes nothing", async () => {
    const root = small(DECIDED);
    const terminal = inTerminal(root, ['sessions', 'prune']);
    await terminal.shows(/Go ahead\? \[y\/N\]$/);
    terminal.signal('SIGTERM');
    await terminal.shows(/Nothing was changed.*exit 2$/s);
    expect(sessionIds(`${root}/state.db`)).toHaveLength(4);
  });

  test('takes commands while a job shows its progress, and Ctrl-C cancels the job before it leaves', async () => {
    const root = small(DECIDED);
    await holdLock(root);
    const terminal = await consoleOn(root);
    terminal.enter('sessions prune --yes');
    await terminal.shows(/Waiting for another job on this data root\nkeeper>$/);
    terminal.enter('autoprune status');
    await terminal.shows(/Auto-prune: off.*Waiting for another job on this data root\nkeeper>$/s);
    terminal.press('C-c');
    expect(await terminal.shows(/Cancelled.*keeper>$/s)).not.toContain('Waiting');
    terminal.press('C-c');
    await terminal.shows(/exit 0$/);
    expect(sessionIds(`${root}/state.db`)).toHaveLength(4);
  });

  test('refuses a typo, a program and another root, and goes on', async () => {
    const terminal = await consoleOn(small(DECIDED));
    for (const typed of ['dsk', 'serve', `pm gc --home ${scratch()}`]) terminal.enter(typed);
    await terminal.shows(/Did you mean "disk".*serve is for a shell.*--home is for a shell.*keeper>$/s);
    terminal.press('C-d');
    await terminal.shows(/exit 0$/);
  });
});

test('without a terminal or a platform, start says what to run instead', async () => {
  const { code, stderr } = await keeper(scratch(), ['start']);
  expect([code, stderr]).toEqual([2, expect.stringContaining('hermes-keeper serve')]);
});

test('with a platform, start serves it', async () => {
  const chat = await standIn('telegram');
  await launch('start', scratch(), settingsFor(chat));
  await chat.connected();
  expect((await ask(chat, 'autoprune status', 'Auto-prune')).text).toContain('not set');
});
