import { codeOf, isDiskFull, messageOf, Refusal } from '../errors.js';
import { saveText } from '../system/save.js';
import type { RootSettings } from '../work.js';
import { configPath, readConfig, setting } from './config.js';
import { withSessionsKey } from './config-splice.js';
import { OWN_KEY, readPolicy } from './policy.js';
import type { Profile } from './profiles.js';
import { spendReserve } from './reserve.js';
import { MAX_CONFIG_BYTES, readYamlText } from './yaml.js';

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
  let edited = withSessionsKey(text, 'auto_prune', pruners === 'both', path);
  if (pruners === 'keeper' || setting(readConfig(settings, profile), `sessions.${OWN_KEY}`).value === true)
    edited = withSessionsKey(edited, OWN_KEY, pruners === 'keeper', path);
  return () => {
    if (edited === text) return;
    try {
      // With room the save is atomic. Without it, the file is overwritten in place.
      spendReserve(settings.root, MAX_CONFIG_BYTES);
      saveText(path, edited);
    } catch (error) {
      const cause = isDiskFull(error) ? CAUSES.ENOSPC : (CAUSES[codeOf(error) ?? ''] ?? messageOf(error));
      throw new Refusal(`Could not save ${path} (${cause}). The setting is unchanged.`, { cause: error });
    }
  };
}
