/** The entry in each profile's `config.yaml` that gives Hermes's agent our tools. */
import { existsSync } from 'node:fs';
import { attempt } from '../../../core/errors.js';
import { type McpEntry, readMcpEntry, saveMcpEntry } from '../../../core/home/config-edit.js';
import { listProfiles, type Profile } from '../../../core/home/profiles.js';
import { findHome } from '../../../core/home/root.js';
import { dig } from '../../../core/home/yaml.js';
import type { Settings } from '../../settings.js';
import { type Check, fail, ok } from '../doctor/check.js';
import type { Dialog } from './dialog.js';
import { isContainerRoot } from './find-root.js';
import { PROGRAM } from './service.js';

export const WHO_CAN_READ = "Whoever may talk to that Hermes can then read its profile's trash, and restore from it.";

/** Hermes passes on little of its environment, and its user may not be able to read our settings file. */
function entryFor({ trashDir, stateDir, stateDirIsExplicit }: Settings, profile: Profile): McpEntry {
  const [command = '', ...args] = PROGRAM;
  const env = {
    HERMES_HOME: profile.home,
    ...(trashDir && { KEEPER_TRASH_DIR: trashDir }),
    ...(stateDirIsExplicit && { KEEPER_STATE_DIR: stateDir }),
  };
  return { command, args: [...args, 'mcp'], env };
}

/** The profiles that are to get the entry. It shows old text to more people, so each takes a yes. */
export async function offerAgent({ root }: Settings, dialog: Dialog): Promise<Profile[]> {
  // A Hermes in a container cannot start a program of the host.
  if (!dialog.interactive || isContainerRoot(root)) return [];
  dialog.say('info', "Hermes's agent forgets what is pruned, unless it can search the trash.", WHO_CAN_READ);
  const [all, chosen] = [listProfiles(root), [] as Profile[]];
  for (const profile of all) {
    const which = all.length > 1 ? ` of profile ${profile.name}` : '';
    if (await dialog.confirm(`Let the agent${which} search old history?`, false)) chosen.push(profile);
  }
  return chosen;
}

export function addAgentEntry(settings: Settings, profile: Profile): void {
  saveMcpEntry(settings, profile, entryFor(settings, profile));
}

export function checkAgentEntry(check: string, { root }: Settings, profile: Profile): Check[] {
  const entry = attempt(() => readMcpEntry(profile));
  if (!entry) return [];
  const fix = 'Run "hermes-keeper setup --mcp add" to write the entry again, and restart Hermes.';
  const paths = [entry.command, ...[entry.args].flat()].filter((word) => `${word}`.startsWith('/'));
  const missing = paths.find((path) => !existsSync(`${path}`));
  if (missing) return [fail(check, `Hermes is to start ${missing}, which is not there.`, fix)];
  const HERMES_HOME = dig(entry, 'env', 'HERMES_HOME');
  const served = typeof HERMES_HOME === 'string' ? attempt(() => findHome({ ...process.env, HERMES_HOME })) : undefined;
  // As after a profile is cloned or renamed.
  if (served?.root !== root || (served.profile ?? 'default') !== profile.name)
    return [
      fail(check, `Its HERMES_HOME is not ${profile.home}, so the agent may read another profile's history.`, fix),
    ];
  return [ok(check, "The agent can search this profile's history and its trash.")];
}
