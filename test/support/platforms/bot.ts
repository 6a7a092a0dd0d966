import { loadAdapter } from '../../../adapters/load.js';
import { onCleanup } from '../cleanup.js';
import { until } from '../processes.js';
import { standIn } from './index.js';

const declare = (name, more) => ({ name, summary: `Does ${name}`, scope: 'root', role: 'admin', ...more });
const PROFILE = { name: 'profile', summary: 'which profile', value: 'NAME' };
const DRY_RUN = { name: 'dry-run', summary: 'change nothing' };

/** One of each shape that a declaration can have. */
export const COMMANDS = [
  declare('autoprune', {
    argument: { name: 'ANSWER', summary: 'the answer', choices: ['on', 'off', 'later', 'status'] },
    options: [PROFILE],
  }),
  declare('config get', { argument: { name: 'KEY', summary: 'the key', required: true }, options: [PROFILE] }),
  declare('sessions prune', { options: [{ name: 'older-than', summary: 'the age', value: 'AGE' }, DRY_RUN] }),
  declare('sessions optimize-storage'),
  declare('pm gc', { options: [{ name: 'unused-for', summary: 'the age', value: 'AGE', terminalOnly: true }] }),
  declare('disk'),
  declare('disk mute', { argument: { name: 'AGE', summary: 'how long' } }),
  declare('reclaim', { options: [{ name: 'include', summary: 'what else', value: 'KIND', repeats: true }] }),
  declare('help', { argument: { name: 'COMMAND', summary: 'the topic', repeats: true } }),
];

/** An adapter on its real SDK, pointed at a stand-in and not yet started. */
export async function botOn(platform, overrides = {}) {
  const chat = await standIn(platform);
  const logged = [];
  const note = (text) => logged.push(text);
  const log = { debug: note, info: note, warn: note };
  const options = {
    ...chat.options,
    receive: true,
    slashCommand: '/hermes',
    commands: COMMANDS,
    env: {},
    log,
    ...overrides,
  };
  const adapter = await loadAdapter(platform, options);
  onCleanup(() => adapter.stop());
  const received = [];
  let taken = 0;
  const inbox = {
    admits: (user) => user !== chat.stranger,
    receive: (request, responder) => received.push({ request, responder, acks: chat.acks.length }),
  };
  const bot = {
    chat,
    adapter,
    options,
    logged,
    received,
    start: () => adapter.start(inbox),
    linkIs: (state) => until(() => adapter.link().state === state && adapter.link()),
    post: (reply) => adapter.post({ channel: { id: chat.channel } }, reply),
    async nextRequest() {
      await until(() => received.length > taken);
      return received[taken++];
    },
    ask(text, event) {
      chat.say(text, event);
      return bot.nextRequest();
    },
  };
  return bot;
}

export async function runningBotOn(platform, overrides) {
  const bot = await botOn(platform, overrides);
  bot.start();
  await bot.linkIs('up');
  await bot.chat.connected();
  return bot;
}

export const words = (text) => ({ blocks: [text] });
