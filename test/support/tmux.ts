import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { onCleanup } from './cleanup.js';
import { BIN, envFor } from './cli.js';
import { until } from './processes.js';
import { scratch } from './root.js';

/** Runs the built program in a tmux server of the test's own. When it ends, the pane shows `exit CODE`. */
export function inTerminal(root, args, env = {}) {
  const socket = `${scratch()}/tmux`;
  const options = { env: envFor(root, { LANG: 'C.UTF-8', ...env }), encoding: 'utf8' };
  const tmux = (...words) => execFileSync('tmux', ['-S', socket, '-f', '/dev/null', ...words], options);
  const script = 'trap : INT; "$@"; echo "exit $?"; read -r _';
  tmux('new-session', '-d', '-x', '100', '-y', '40', 'sh', '-c', script, 'sh', process.execPath, BIN, ...args);
  onCleanup(() => tmux('kill-server'));
  const text = () => tmux('capture-pane', '-p', '-J', '-S', '-').replace(/ +$/gm, '').trim();
  return {
    /** All that was printed and not erased, scrollback included. */
    text,
    press: (...keys) => tmux('send-keys', ...keys),
    type: (typed) => tmux('send-keys', '-l', typed),
    enter: (typed) => tmux('send-keys', '-l', `${typed}\r`),
    signal(name) {
      const shell = tmux('display-message', '-p', '#{pane_pid}').trim();
      process.kill(Number(readFileSync(`/proc/${shell}/task/${shell}/children`, 'utf8')), name);
    },
    shows: (pattern) =>
      until(() => pattern.test(text()) && text()).catch(() => {
        throw new Error(`${pattern} never showed in:\n${text()}`);
      }),
  };
}
