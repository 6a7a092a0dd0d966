import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { PROGRAMS } from '../../../commands/programs.js';
import { COMMANDS } from '../../../commands/registry.js';
import { completionScript } from '../../../gateway/terminal/completion.js';
import { onCleanup } from '../../support/cleanup.js';
import { keeper } from '../../support/cli.js';
import { describeWith } from '../../support/needs.js';
import { until } from '../../support/processes.js';
import { scratch } from '../../support/root.js';

/** How each is started with none of the user's files, and how it then loads `_hermes-keeper`. */
const SHELLS = [
  ['bash', 'bash --norc', 'source _hermes-keeper'],
  ['zsh', 'zsh -f', 'autoload compinit; compinit -D -u; source ./_hermes-keeper'],
  ['zsh', 'zsh -f', 'fpath+=($PWD); autoload compinit; compinit -D -u'],
  ['fish', 'fish --no-config --private', 'set fish_autosuggestion_enabled 0; source _hermes-keeper'],
];

/** Gives a function that types the words and Tab, runs the line, and gives the words that the program got. */
function openShell(script, program, load) {
  const folder = scratch();
  mkdirSync(`${folder}/bin`);
  writeFileSync(`${folder}/bin/hermes-keeper`, '#!/bin/sh\necho "got<$*>"\n', { mode: 0o755 });
  writeFileSync(`${folder}/_hermes-keeper`, script);
  writeFileSync(`${folder}/my-settings`, '');
  const env = { PATH: `${folder}/bin:${process.env.PATH}`, HOME: folder, HISTFILE: '', LANG: 'C.UTF-8' };
  const tmux = (...words) =>
    execFileSync('tmux', ['-S', `${folder}/tmux`, '-f', '/dev/null', ...words], { env, cwd: folder, encoding: 'utf8' });
  tmux('new-session', '-d', '-x', '150', program);
  onCleanup(() => tmux('kill-server'));
  const answers = () => [...tmux('capture-pane', '-p', '-J', '-S', '-').matchAll(/got<(.*)>/g)].map(([, got]) => got);
  const enter = (text) => {
    const before = answers().length;
    tmux('send-keys', '-l', `${text}\r`);
    return until(() => answers()[before]);
  };
  const loaded = enter(`${load}; hermes-keeper loaded`);
  return (typed) => loaded.then(() => enter(`hermes-keeper ${typed}\t`));
}

describeWith(['tmux', 'bash', 'zsh', 'fish'], 'Tab in a real shell', () => {
  test.each(SHELLS)('%s (%s; %s)', async (shell, program, load) => {
    const complete = openShell(completionScript(shell, [...COMMANDS, ...PROGRAMS]), program, load);
    for (const [typed, completed] of [
      ['recl', 'reclaim'],
      ['doct', 'doctor'],
      ['sessions pru', 'sessions prune'],
      ['sessions prune --older-t', 'sessions prune --older-than'],
      ['sessions prune --older-than 30d --dry', 'sessions prune --older-than 30d --dry-run'],
      ['-p disk autoprune lat', '-p disk autoprune later'],
      ['help sessions pru', 'help sessions prune'],
      ['disk --settings my-s', 'disk --settings my-settings'],
      ['completion fi', 'completion fish'],
      // Neither another command's option, nor a file or a command where a value goes.
      ['disk --older-t', 'disk --older-t'],
      ['sessions prune --title my-s', 'sessions prune --title my-s'],
      ['--profile recl', '--profile recl'],
    ]) {
      expect(await complete(typed)).toBe(completed);
    }
  });

  test.each(SHELLS)('%s takes any summary as text (%s; %s)', async (shell, program, load) => {
    const summary = `it's "a": $(exit) \`exit\` \\`;
    const script = completionScript(shell, [{ name: 'odd', summary, options: [{ name: 'flag', summary }] }]);
    expect(await openShell(script, program, load)('od\t--fl')).toBe('odd --flag');
  });
});

test('takes the path of a shell, and names the choices for one that it does not know', async () => {
  expect(completionScript('/bin/ZSH', [])).toMatch(/^#compdef/);
  expect(await keeper(scratch(), ['completion', 'bash'])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('complete -F'),
  });
  expect(await keeper(scratch(), ['completion', 'csh'])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('Choose bash, zsh or fish'),
  });
});
