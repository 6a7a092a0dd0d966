/** The systemd service. It runs as whoever ran setup; started as root, the program becomes the data root's owner. */
import { existsSync } from 'node:fs';
import { userInfo } from 'node:os';
import { dirname } from 'node:path';
import { attempt } from '../../../core/errors.js';
import { asRoot, inPackage, outputOf, PROGRAM, type ServiceManager, type Step } from './service.js';

const UNITS = '/etc/systemd/system';
const TEMPLATE = 'hermes-keeper@.service';

/** In a unit, `%` starts a specifier. */
const unitWord = (word: string): string => `"${word.replace(/[\\"]/g, '\\$&').replaceAll('%', '%%')}"`;

export function systemd(): ServiceManager | undefined {
  if (!existsSync('/run/systemd/system')) return undefined;
  // A user with no account goes by number.
  const name = `hermes-keeper@${attempt(() => userInfo().username) ?? process.getuid?.()}.service`;
  const dropIn = `${UNITS}/${name}.d/setup.conf`;
  const [reload, restart]: [Step, Step] = [
    { argv: ['systemctl', 'daemon-reload'] },
    { argv: ['systemctl', 'restart', name] },
  ];
  const started = (): string[] =>
    outputOf(['systemctl', 'list-units', '--plain', '--no-legend', 'hermes-keeper@*']).match(/^\S+/gm) ?? [];
  return {
    name,
    needsRoot: true,
    started,
    restart: [restart],
    isRunning: () => outputOf(['systemctl', 'is-active', name]) === 'active',
    logEnd: () => outputOf(asRoot(['journalctl', '-u', name, '-n', '6', '-o', 'cat'], false)),

    /** The shipped unit, unless one is there that its owner may have edited, and a drop-in with this host's paths. */
    install(settingsFile) {
      const [node = '', ...args] = [...PROGRAM, 'serve', '--settings', settingsFile].map(unitWord);
      const { NODE_EXTRA_CA_CERTS: certificates } = process.env;
      const input = [
        '[Service]',
        'ExecStart=',
        // In an argument, `$` starts a variable too.
        `ExecStart=${node} ${args.join(' ').split('$').join('$$')}`,
        ...(certificates ? [`Environment=${unitWord(`NODE_EXTRA_CA_CERTS=${certificates}`)}`] : []),
      ];
      const template = { argv: ['install', '-m', '644', inPackage(`deploy/${TEMPLATE}`), UNITS] };
      return [
        ...(existsSync(`${UNITS}/${TEMPLATE}`) ? [] : [template]),
        { argv: ['mkdir', '-p', dirname(dropIn)] },
        { argv: ['tee', dropIn], input },
        reload,
        { argv: ['systemctl', 'enable', name] },
        restart,
      ];
    },

    /** The unit's file stays while another user's instance needs it. */
    remove() {
      if (!existsSync(dropIn) && !started().includes(name)) return [];
      const isLast = started().every((unit) => unit === name);
      return [
        { argv: ['systemctl', 'disable', '--now', name] },
        { argv: ['rm', '-rf', dirname(dropIn), ...(isLast ? [`${UNITS}/${TEMPLATE}`] : [])] },
        reload,
      ];
    },
  };
}
