import { type APIApplication, PermissionFlagsBits as Permission, Routes } from 'discord.js';
import type { AdapterOptions } from '../adapter.js';
import { Failed, refused } from '../chat/failure.js';
import type { Service } from '../chat/service.js';
import { Client } from './client.js';
import { explain } from './errors.js';
import { receiver } from './receive.js';

/** Enough to post a warning and its chart. Answers to commands need none. */
const PERMISSIONS =
  Permission.ViewChannel | Permission.SendMessages | Permission.SendMessagesInThreads | Permission.AttachFiles;

export function openService(options: AdapterOptions, stopped: AbortSignal): Service {
  const client = new Client(options, stopped);
  return {
    name: 'Discord',
    to: (target) => client.to(target),
    removeButtons: (target, id) => client.removeButtons(target, id),
    listen: receiver(client),
    async identify() {
      const { id, name, interactions_endpoint_url } = await client.call<APIApplication>(
        'get',
        Routes.currentApplication(),
      );
      if (options.receive && interactions_endpoint_url) {
        const fix = "Clear Interactions Endpoint URL on the application's General Information page.";
        throw new Failed(refused("Discord sends this application's commands to a web address instead.", fix));
      }
      const query = `client_id=${id}&scope=bot+applications.commands&permissions=${PERMISSIONS}`;
      return { name, inviteUrl: `https://discord.com/oauth2/authorize?${query}` };
    },
    explain,
  };
}
