import { BIN, envFor } from './cli.js';
import { start } from './processes.js';

/** `hermes-keeper mcp` for a profile's home, past its handshake. Every line that it prints must be JSON. */
export async function startMcp(home, env = {}) {
  const server = start(process.execPath, [BIN, 'mcp'], { env: envFor(home, env) });
  const streams = { stdout: '', stderr: '' };
  const waiting = new Map();
  server.child.stderr.on('data', (text) => {
    streams.stderr += text;
  });
  server.child.stdout.on('data', (text) => {
    const lines = (streams.stdout + text).split('\n');
    streams.stdout = lines.pop();
    for (const message of lines.map((line) => JSON.parse(line))) waiting.get(message.id)(message);
  });
  const send = (message) => server.child.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);
  async function ask(method, params) {
    const id = waiting.size + 1;
    const answer = new Promise((resolve) => waiting.set(id, resolve));
    send({ id, method, params });
    const { result, error } = await Promise.race([answer, server.exited.then(() => ({ error: server.output }))]);
    if (error) throw new Error(JSON.stringify(error));
    return result;
  }
  await ask('initialize', {
    protocolVersion: '2025-06-18',
    capabilities: {},
    clientInfo: { name: 'test', version: '1' },
  });
  send({ method: 'notifications/initialized' });
  return {
    ...server,
    streams,
    tools: async () => (await ask('tools/list', {})).tools,
    async call(name, given = {}) {
      const { content, isError } = await ask('tools/call', { name, arguments: given });
      return { text: content[0].text, isError };
    },
  };
}
