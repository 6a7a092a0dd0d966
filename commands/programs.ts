import type { Declaration } from './command.js';

/** Commands that are programs of their own, and so exist only in a terminal. The gateway runs them. */
export interface Program extends Declaration {
  kind: 'program';
}

const program = (name: string, summary: string, options?: Declaration['options']): Program => ({
  name,
  summary,
  options,
  kind: 'program',
  scope: 'service',
  role: 'admin',
});

export const PROGRAMS = [
  program('serve', 'Run the bot: watch the disk, answer in chat, and run jobs'),
  program('worker', "Serve this host's data root for a bot on another host"),
  program('demo', 'Show the main job on a scratch data root, with no token, Redis or Hermes'),
];
