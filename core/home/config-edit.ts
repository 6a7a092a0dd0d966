import { codeOf, isDiskFull, messageOf, Refusal } from '../errors.js';
import { saveText } from '../system/save.js';
import type { RootSettings } from '../work.js';
import { configPath, readConfig, setting } from './config.js';
import { withKey } from './config-splice.js';
import { OWN_KEY, readPolicy } from './policy.js';
import type { Profile } from './profiles.js';
import { spendReserve } from './reserve.js';
import { dig, isMap, MAX_CONFIG_BYTES, readYaml, readYamlText, type YamlMap } from './yaml.js';

const CAUSES: Record<string, string> = {
  ENOSPC: 'the disk is full; "reclaim" can make room',
  EROFS: 'its filesystem is read-only',
  EACCES: "the data root's owner may not write to it",
};

/** Who prunes daily. Hermes never does so alone. */
export type Pruners = 'nobody' | 'keeper' | 'both';

/** Checks that the config can be made to say so, and returns the step that saves it. */
export function prepareAutoPrune(settings: RootSettings, profile: Profile, pruners: Pruners): () => void {
  const policy = readPolicy(settings, profile);
  if (policy.origin === 'managed') {
    throw new Refusal(
      `sessions.auto_prune is managed (it is ${policy.autoPrune}) and cannot be changed here. It is set in ${settings.managedDir}/config.yaml.`,
    );
  }
  const path = configPath(profile);
  const text = readYamlText(path);
  // `false` is written out because some releases prune with no key set, and ask about it.
  let edited = withKey(text, ['sessions', 'auto_prune'], pruners === 'both', path);
  if (pruners === 'keeper' || setting(readConfig(settings, profile), `sessions.${OWN_KEY}`).value === true)
    edited = withKey(edited, ['sessions', OWN_KEY], pruners === 'keeper', path);
  return () => {
    if (edited !== text) save(settings, path, edited);
  };
}

/** How Hermes starts us for its agent. */
export interface McpEntry {
  command: string;
  args: string[];
  env: Record<string, string>;
}

const MCP_KEY: [string, string] = ['mcp_servers', 'hermes-keeper'];

/** As it was saved, so any part may be missing or wrong. */
export function readMcpEntry(profile: Profile): YamlMap | undefined {
  const entry = dig(readYaml(configPath(profile)), ...MCP_KEY);
  return isMap(entry) ? entry : undefined;
}

/** With no entry, it removes ours. Keys that a person has added to it stay, unless it is removed. */
export function saveMcpEntry(settings: RootSettings, profile: Profile, entry: McpEntry | undefined): void {
  const path = configPath(profile);
  const text = readYamlText(path);
  const edited = withKey(text, MCP_KEY, entry && { ...readMcpEntry(profile), ...entry }, path);
  if (edited !== text) save(settings, path, edited);
}

function save(settings: RootSettings, path: string, text: string): void {
  try {
    // With room the save is atomic. Without it, the file is overwritten in place.
    spendReserve(settings.root, MAX_CONFIG_BYTES);
    saveText(path, text);
  } catch (error) {
    const cause = isDiskFull(error) ? CAUSES.ENOSPC : (CAUSES[codeOf(error) ?? ''] ?? messageOf(error));
    throw new Refusal(`Could not save ${path} (${cause}). The setting is unchanged.`, { cause: error });
  }
}
