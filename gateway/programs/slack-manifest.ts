import { slackManifest } from '../../adapters/slack/manifest.js';
import type { Input } from '../../commands/command.js';
import { COMMANDS } from '../../commands/registry.js';
import { slashCommandOf } from '../platforms.js';
import { loadSettings } from '../settings.js';

export async function run(input: Input): Promise<number> {
  const manifest = slackManifest(slashCommandOf(loadSettings(input.values)), COMMANDS);
  process.stdout.write(`${JSON.stringify(manifest, null, 2)}\n`);
  return 0;
}
