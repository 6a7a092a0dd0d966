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
  program('start', 'Run "serve" if a chat platform is set up, and "console" otherwise'),
  program('console', 'Chat with the bot in this terminal, with no token'),
  program('ask', 'For a shell profile: ask about auto-prune if the disk is low, and otherwise say nothing'),
  program('doctor', 'Check the set-up, and say how to fix what is wrong', [
    { name: 'test-post', summary: 'Also post a test message to each home channel' },
  ]),
  program('slack-manifest', 'Print the manifest to paste into a new Slack app'),
  {
    ...program('completion', 'Print a completion script for a shell'),
    argument: { name: 'SHELL', summary: 'bash, zsh or fish', choices: ['bash', 'zsh', 'fish'], required: true },
  },
  program('demo', 'Show the main job on a scratch data root, with no token, Redis or Hermes'),
];
