import type { Platform } from '../commands/command.js';
import type { Adapter, AdapterOptions } from './adapter.js';
import { chatAdapter } from './chat/adapter.js';

const SERVICES = {
  slack: () => import('./slack/service.js'),
  discord: () => import('./discord/service.js'),
  telegram: () => import('./telegram/service.js'),
};

/** Imports this platform's SDK and no other: each one costs tens of megabytes. */
export async function loadAdapter(platform: Platform, options: AdapterOptions): Promise<Adapter> {
  const { openService } = await SERVICES[platform]();
  return chatAdapter(options, openService);
}
