import type { AdapterOptions } from '../adapter.js';
import type { Service } from '../chat/service.js';
import { openClient } from './client.js';
import { explain } from './errors.js';
import { receiver } from './receive.js';

export function openService(options: AdapterOptions, stopped: AbortSignal): Service {
  const client = openClient(options, stopped);
  return {
    name: 'Telegram',
    to: client.to,
    removeButtons: (_, id) => client.removeButtons(id),
    listen: receiver(client, options.commands),
    identify: async () => ({ name: `@${(await client.api.getMe()).username}` }),
    explain,
  };
}
