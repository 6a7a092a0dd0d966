import { type APIApplication, Routes } from 'discord.js';
import { pause } from '../../core/async.js';
import { MINUTE } from '../../core/units.js';
import type { Session } from '../chat/service.js';
import type { Client } from './client.js';
import { type Definition, definitions } from './commands.js';
import { explain } from './errors.js';

interface Shape {
  name: string;
  description: string;
  type?: number;
  required?: boolean;
  options?: Shape[];
}

/** Discord adds ids and defaults to what it stores, so only these parts can be compared. */
function essence({ name, description, type = 1, required = false, options = [] }: Shape): unknown[] {
  return [name, description, type, required, options.map(essence)];
}

/** One by one, because the bulk call deletes every other program's commands. Unchanged ones cost no request. */
async function registerChanged(client: Client): Promise<void> {
  const { id } = await client.call<APIApplication>('get', Routes.currentApplication());
  const route = Routes.applicationCommands(id);
  const known = new Set((await client.call<Definition[]>('get', route)).map((shape) => JSON.stringify(essence(shape))));
  for (const body of definitions(client.entries)) {
    if (!known.has(JSON.stringify(essence(body)))) await client.call('post', route, { body });
  }
}

/** Returns after one try, and goes on trying in the background: commands that Discord already knows work meanwhile. */
export async function register(client: Client, session: Session): Promise<void> {
  try {
    await registerChanged(client);
  } catch (error) {
    if (session.signal.aborted) return;
    const retryAfterMs = explain(error)?.retryAfterMs;
    if (retryAfterMs === undefined) session.warn("register Discord's slash commands", error);
    void pause(retryAfterMs ?? 5 * MINUTE, session.signal).then(() => register(client, session));
  }
}
