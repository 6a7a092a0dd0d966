import { WebClient } from '@slack/web-api';
import type { AdapterOptions } from '../adapter.js';
import type { Service } from '../chat/service.js';
import { Client } from './client.js';
import { blameAppToken, explain, requireAppToken } from './errors.js';

export function openService(options: AdapterOptions, stopped: AbortSignal): Service {
  const client = new Client(options, stopped);
  return {
    name: 'Slack',
    to: (target) => client.to(target),
    // Bolt is needed only to receive.
    listen: async (session) => (await import('./receive.js')).listen(client, session),
    async identify() {
      const { user, team } = await client.web.auth.test();
      if (options.receive) {
        // This only hands out an address. Slack sends nothing to it unless it is opened.
        const web = new WebClient(requireAppToken(options.appToken), client.webOptions());
        await web.apps.connections.open().catch(blameAppToken);
      }
      return { name: `@${user} in ${team}` };
    },
    explain,
  };
}
