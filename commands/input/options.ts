import type { Command, Option } from '../command.js';

const PROFILE: Option = { name: 'profile', value: 'NAME', summary: 'A Hermes profile, several with commas, or all' };
const HOST: Option = { name: 'host', value: 'NAME', summary: 'A host in the fleet, or all' };
export const DRY_RUN: Option = { name: 'dry-run', summary: 'Show the plan and change nothing' };

/** For the commands that remove history. */
export const COPY_OPTIONS: Option[] = [
  { name: 'for-good', summary: 'Keep no copy in the trash' },
  { name: 'trash', summary: 'Keep a copy even though the trash is off' },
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
