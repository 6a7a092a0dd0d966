import type { Declaration } from './command.js';
import { DRY_RUN } from './input/options.js';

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
  program('setup', 'Set up the bot and its service, or change that set-up', [
    { name: 'platform', value: 'NAME', summary: 'telegram, discord, slack, hermes (alerts with no token) or none' },
    { name: 'token', value: 'TOKEN', summary: "The bot's token. Other users of this host can see a command line" },
    { name: 'token-file', value: 'FILE', summary: "Read the bot's token from this file" },
    { name: 'app-token', value: 'TOKEN', summary: "Slack's app-level token" },
    { name: 'app-token-file', value: 'FILE', summary: "Read Slack's app-level token from this file" },
    { name: 'slack-command', value: 'NAME', summary: 'The slash command of the Slack app, such as /keeper' },
    { name: 'api-url', value: 'URL', summary: 'A self-hosted API server' },
    { name: 'admin', value: 'ID', summary: 'Add this user as an admin, with no one-time code', repeats: true },
    { name: 'channel', value: 'ID', summary: 'Where alerts go. "hermes" means Hermes\'s home channel' },
    { name: 'test-alert', value: 'WORD', summary: 'on or off. Usually one is sent for a new bot or channel' },
    { name: 'alias', value: 'DIR', summary: "The data root's path in Hermes's container", repeats: true },
    { name: 'rules', value: 'WORD', summary: 'recommended or none' },
    { name: 'trash', value: 'WORD', summary: 'forever keeps old conversations for ever, and usual for 30 days' },
    { name: 'mcp', value: 'WORD', summary: "add lets Hermes's agent search old history, and remove ends that" },
    { name: 'service', value: 'WORD', summary: 'install, or print the steps' },
  ]),
  program('uninstall', 'Remove the service, the reserve and the tools of the agent. The trash stays', [DRY_RUN]),
  program('serve', 'Run the bot: watch the disk, answer in chat, and run jobs'),
  program('worker', "Serve this host's data root for a bot on another host"),
  program('start', 'Run "serve" if a chat platform is set up, and "console" otherwise'),
  program('console', 'Chat with the bot in this terminal, with no token'),
  program('ask', 'For a shell profile: ask about auto-prune if the disk is low, and otherwise say nothing'),
  program('doctor', 'Check the set-up, and say how to fix what is wrong', [
    { name: 'test-post', summary: 'Also post a test message to each home channel' },
  ]),
  program('mcp', "For Hermes to start: serve a profile's history and disk to its agent, over MCP"),
  program('slack-manifest', 'Print the manifest to paste into a new Slack app'),
  {
    ...program('completion', 'Print a completion script for a shell'),
    argument: { name: 'SHELL', summary: 'bash, zsh or fish', choices: ['bash', 'zsh', 'fish'], required: true },
  },
  program('demo', 'Show the main job on a scratch data root, with no token, Redis or Hermes'),
];
