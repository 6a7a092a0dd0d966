import type { Input } from '../../commands/command.js';
import { loadSettings } from '../settings.js';

export async function run(input: Input): Promise<number> {
  const hasPlatform = loadSettings(input.values).platforms.length > 0;
  return (await (hasPlatform ? import('./serve.js') : import('./console.js'))).run(input);
}
