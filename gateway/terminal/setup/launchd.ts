/** The LaunchAgent on macOS. It runs as the user who ran setup, while that user is logged in. */
import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { entities } from '../../../adapters/text.js';
import { outputOf, PROGRAM, type ServiceManager } from './service.js';

const LABEL = 'hermes-keeper';

export function launchd(home = homedir()): ServiceManager {
  const [plist, log] = [join(home, `Library/LaunchAgents/${LABEL}.plist`), join(home, `Library/Logs/${LABEL}.log`)];
  const domain = `gui/${process.getuid?.()}`;
  const target = `${domain}/${LABEL}`;
  const state = (): string | undefined => /^\s*state = (.*)$/m.exec(outputOf(['launchctl', 'print', target]))?.[1];
  const own = (...argv: string[]) => ({ argv, asUser: true });
  const unload = () => (state() ? [own('launchctl', 'bootout', target)] : []);
  return {
    name: LABEL,
    needsRoot: false,
    started: () => (state() ? [LABEL] : []),
    restart: [own('launchctl', 'kickstart', '-k', target)],
    isRunning: () => state() === 'running',
    logEnd: () => outputOf(['tail', '-n', '6', log]),
    install: (settingsFile) => [
      ...unload(),
      own('mkdir', '-p', dirname(plist), dirname(log)),
      { ...own('tee', plist), input: plistLines([...PROGRAM, 'serve', '--settings', settingsFile], log) },
      own('launchctl', 'bootstrap', domain, plist),
    ],
    remove: () => [...unload(), ...(existsSync(plist) ? [own('rm', plist)] : [])],
  };
}

/** launchd gives a program almost no environment, and git may be in Homebrew's folder. */
function plistLines(argv: string[], log: string): string[] {
  const text = (value: string): string => `<string>${entities(value)}</string>`;
  const { PATH, NODE_EXTRA_CA_CERTS } = process.env;
  const variables = Object.entries({ PATH, NODE_EXTRA_CA_CERTS, LANG: 'en_US.UTF-8' });
  return [
    '<?xml version="1.0" encoding="UTF-8"?>',
    '<plist version="1.0"><dict>',
    `<key>Label</key>${text(LABEL)}`,
    `<key>ProgramArguments</key><array>${argv.map(text).join('')}</array>`,
    `<key>EnvironmentVariables</key><dict>${variables.flatMap(([key, value]) => (value ? `<key>${key}</key>${text(value)}` : [])).join('')}</dict>`,
    '<key>RunAtLoad</key><true/>',
    '<key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>',
    '<key>ThrottleInterval</key><integer>60</integer>',
    '<key>ExitTimeOut</key><integer>30</integer>',
    `<key>StandardErrorPath</key>${text(log)}`,
    '</dict></plist>',
  ];
}
