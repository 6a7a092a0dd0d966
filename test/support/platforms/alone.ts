import { start } from '../processes.js';
import { COMMANDS } from './bot.js';

const SCRIPT = `
import { loadAdapter } from '${new URL('../../../dist/adapters/load.js', import.meta.url)}';
const { platforms, commands } = JSON.parse(process.argv[1]);
const log = { debug() {}, info() {}, warn: console.log };
const image = { pngBase64: 'iVBORw0KGgo=', alt: 'A chart' };
const receive = ({ input }, responder) => responder.reply({ blocks: ['Heard.'], image: /disk/.test(input.text ?? input.argv) ? image : undefined });
const adapters = [];
for (const [platform, options] of platforms) {
  adapters.push(await loadAdapter(platform, { ...options, receive: true, slashCommand: '/hermes', commands, log }));
  adapters.at(-1).start({ admits: () => true, receive });
}
process.stdin.on('end', () => adapters.forEach((adapter) => adapter.stop())).resume();`;

/** The built adapters in a process of their own. It answers every command, and stops them when its input ends. */
export function adaptersAlone(chats, nodeFlags = [], env = {}) {
  const settings = { platforms: chats.map(({ platform, options }) => [platform, options]), commands: COMMANDS };
  return start(process.execPath, [...nodeFlags, '--input-type=module', '-e', SCRIPT, JSON.stringify(settings)], {
    env,
  });
}
