import { existsSync, readFileSync } from 'node:fs';
import { keeper } from '../../support/cli.js';
import { fill, mountFilesystem } from '../../support/mount.js';
import { describeWith } from '../../support/needs.js';
import { scratch, writeFiles } from '../../support/root.js';
import { configOf, lowRoot, snoozeFile } from '../../support/service.js';
import { buildStore, sessionIds } from '../../support/store.js';
import { inTerminal } from '../../support/tmux.js';

const PROMPT = /Enter = later:$/;
const small = (config) => lowRoot({ old: 3, recent: 1, config });

describeWith(['mount', 'tmux'], 'ask', () => {
  async function answer(root, keys, env) {
    const terminal = inTerminal(root, ['ask'], env);
    expect(await terminal.shows(PROMPT)).toMatch(/Turn on auto-prune.*remove 3 of 4 conversations/s);
    terminal.press(...keys);
    return terminal.shows(/exit 0$/);
  }

  test('y turns auto-prune on, and prunes', async () => {
    const root = small();
    expect(await answer(root, ['Y', 'Enter'])).toContain('Pruned 3 conversations');
    expect(sessionIds(`${root}/state.db`)).toEqual(['new-0']);
  });

  test('n turns it off, even with no byte free', async () => {
    const root = small();
    fill(root.replace(/\/hermes$/, ''));
    await answer(root, ['n', 'Enter']);
    expect(configOf(root)).toContain('auto_prune: false');
  });

  test('Enter snoozes, in a root that only the settings file names', async () => {
    const root = small();
    const HOME = writeFiles(scratch(), { '.config/hermes-keeper/env': `HERMES_HOME=${root}\r\n` });
    await answer(root, ['Enter'], { HOME, HERMES_HOME: undefined });
    expect(JSON.parse(readFileSync(snoozeFile(root), 'utf8')).snoozed_until * 1000).toBeGreaterThan(Date.now());
  });

  test.each([[['C-c']], [['C-d']], [['yarn', 'Enter']]])('%j changes nothing', async (keys) => {
    const root = small();
    await answer(root, keys);
    expect([configOf(root), existsSync(snoozeFile(root)), existsSync(`${root}/keeper`)]).toEqual([
      'model: test\n',
      false,
      false,
    ]);
  });

  test('y still has to be confirmed where it would take everything', async () => {
    const root = small('sessions:\n  retention_days: 0\n');
    const terminal = inTerminal(root, ['ask']);
    await terminal.shows(PROMPT);
    terminal.enter('y');
    await terminal.shows(/Go ahead\? \[y\/N\]$/);
    terminal.enter('');
    await terminal.shows(/exit 0$/);
    expect(sessionIds(`${root}/state.db`)).toHaveLength(4);
  });

  const roomy = () => buildStore(mountFilesystem('tmpfs', 8192)).replace('/state.db', '');
  test.each([
    ['the disk is not low', roomy],
    [
      'it is snoozed',
      () => writeFiles(small(), { '.auto_prune_prompt.json': `{"snoozed_until": ${Date.now() / 1000 + 3600}}` }),
    ],
    ['it is decided', () => small('sessions:\n  auto_prune: false\n')],
    ['it is decided in flow style', () => small('sessions: {auto_prune: no}\n')],
    ['the config is broken', () => small('a: [\n')],
    ['a setting is broken', small, { KEEPER_DESKTOP: 'maybe' }],
    ['there is no root', () => `${scratch()}/gone`],
  ])('says nothing when %s', async (_, build, env = {}) => {
    expect(await inTerminal(build(), ['ask'], env).shows(/exit \d+$|later:$/)).toBe('exit 0');
  });

  test.each([[[]], [['--yes']]])('says nothing without a terminal, given %j', async (options) => {
    expect(await keeper(small(), ['ask', ...options])).toMatchObject({ code: 0, stdout: '', stderr: '' });
  });
});
