import { UsageError } from '../core/errors.js';
import { DEFAULTS, readConfig, setting } from '../core/home/config.js';
import type { InlineCommand } from './command.js';
import { didYouMean } from './input/words.js';
import { code } from './reply.js';

const KNOWN_KEYS = Object.entries(DEFAULTS).flatMap(([section, keys]) =>
  Object.keys(keys).map((key) => `${section}.${key}`),
);
const ORIGINS = { config: 'Set in config.yaml.', managed: 'Managed.', default: "Not set: this is Hermes's default." };

export const configGet: InlineCommand = {
  name: 'config get',
  summary: "Read a sessions.* or worktrees.* setting from Hermes's config",
  argument: { name: 'KEY', summary: 'a key such as sessions.auto_prune', required: true },
  kind: 'inline',
  scope: 'profile',
  role: 'viewer',
  async run({ args, settings, profile }) {
    const key = (args[0] ?? '').toLowerCase();
    // The rest of the config holds secrets.
    if (!/^(sessions|worktrees)\.\w+$/.test(key)) {
      throw new UsageError(`Only sessions.* and worktrees.* keys can be read.${didYouMean(key, KNOWN_KEYS)}`);
    }
    const { value, origin } = setting(readConfig(settings, profile), key);
    if (value === undefined) throw new UsageError(`There is no setting "${key}".${didYouMean(key, KNOWN_KEYS)}`);
    // As JSON, so that the text "false" cannot be mistaken for the boolean.
    const json = JSON.stringify(value, (_, inner) => (typeof inner === 'bigint' ? plainInteger(inner) : inner));
    return { reply: { blocks: [[code(json)], ORIGINS[origin]], data: { key, value: JSON.parse(json), origin } } };
  },
};

function plainInteger(value: bigint): number | string {
  return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
}
