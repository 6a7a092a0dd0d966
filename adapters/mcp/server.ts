/** The Model Context Protocol on standard input and output. */
import { Server } from '@modelcontextprotocol/server';
import { serveStdio } from '@modelcontextprotocol/server/stdio';
import { newRequest, type Request } from '../../commands/command.js';
import { failure, gistOf, type Reply } from '../../commands/reply.js';
import { clip } from '../chat/fit.js';
import { describeTool, readCall, resultText, TOOLS } from './tools.js';

export function serveMcp(version: string, profile: string, run: (request: Request) => Promise<Reply>): void {
  async function call(name: string, given: Record<string, unknown>): Promise<[text: string, Reply]> {
    const asked = readCall(name, given, profile);
    // Its own profile's conversations are the agent's to read. Other commands would show paths outside Hermes.
    const asker = { surface: 'agent', userId: profile, private: asked.command.scope === 'profile' } as const;
    const reply = await run(newRequest(asked.argv, asker));
    return [resultText(asked, reply), reply];
  }
  serveStdio(() => {
    const server = new Server({ name: 'hermes-keeper', version }, { capabilities: { tools: {} } });
    server.setRequestHandler('tools/list', () => ({ tools: TOOLS.map(describeTool) }));
    server.setRequestHandler('tools/call', async ({ params }) => {
      const [text, { outcome }] = await call(params.name, params.arguments ?? {}).catch((error): [string, Reply] => [
        clip(gistOf(failure(error)), 1000),
        failure(error),
      ]);
      return { content: [{ type: 'text', text }], isError: outcome === 'failed' || outcome === 'usage' };
    });
    return server;
  });
}
