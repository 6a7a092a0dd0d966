import type { Command, Option } from '../command.js';

const PROFILE: Option = { name: 'profile', value: 'NAME', summary: 'A Hermes profile, several with commas, or all' };
const HOST: Option = { name: 'host', value: 'NAME', summary: 'A host in the fleet, or all' };
export const DRY_RUN: Option = { name: 'dry-run', summary: 'Show the plan and change nothing' };

/** For the commands that remove history. */
export const COPY_OPTIONS: Option[] = [
  { name: 'for-good', summary: 'Keep no copy in the trash' },
  { name: 'trash', summary: 'Keep a copy even though the trash is off' },
];

export const LIMIT_OPTIONS: Option[] = [
  { name: 'log-size', value: 'SIZE', summary: 'Cut logs larger than this (100MB, less on a small disk)' },
  { name: 'log-tail', value: 'SIZE', summary: 'Keep this much of each log that is cut (5MB)' },
  { name: 'older-than', value: 'AGE', summary: 'Clear what you include at this age, in place of its usual one' },
];

export const RECLAIM_OPTIONS: Option[] = [
  { name: 'target', value: 'SIZE', summary: 'Stop once this much would be freed, such as 2GB', filter: true },
  { name: 'include', value: 'KIND', repeats: true, summary: 'Also clear this kind, such as logs or media, or all' },
  { name: 'only', value: 'KIND', repeats: true, summary: 'Clear this kind and no other', filter: true },
  { name: 'path', value: 'PATH', summary: 'Clear only at or under this path in the data root', filter: true },
  ...LIMIT_OPTIONS.map((option) => ({ ...option, filter: true })),
  { name: 'assume-idle', summary: 'Go ahead although a process that cannot be seen may be using it' },
  { name: 'all', summary: 'Show every detail. It clears nothing more' },
];

export const TERMINAL_OPTIONS: Option[] = [
  { name: 'home', value: 'DIR', summary: 'The Hermes home, in place of HERMES_HOME', terminalOnly: true },
  { name: 'settings', value: 'FILE', summary: 'Read settings from this file', terminalOnly: true },
  { name: 'json', summary: 'Print the answer as JSON', terminalOnly: true },
  { name: 'yes', summary: 'Confirm the plan without being asked', terminalOnly: true },
];

/** The declaration with the common options that its scope and kind give it. */
export function withCommonOptions<C extends Command>(command: C): C {
  const common = [
    ...(command.kind === 'job' ? [DRY_RUN] : []),
    ...(command.scope === 'profile' ? [PROFILE] : []),
    ...(command.scope === 'service' ? [] : [HOST]),
  ];
  return { ...command, options: [...(command.options ?? []), ...common] };
}
