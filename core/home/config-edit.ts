import { codeOf, isDiskFull, messageOf, Refusal } from '../errors.js';
import { saveText } from '../system/save.js';
import type { RootSettings } from '../work.js';
import { configPath } from './config.js';
import { withAutoPrune } from './config-splice.js';
import { readPolicy } from './policy.js';
import type { Profile } from './profiles.js';
import { spendReserve } from './reserve.js';
import { MAX_CONFIG_BYTES, readYamlText } from './yaml.js';

const CAUSES: Record<string, string> = {
  ENOSPC: 'the disk is full; "reclaim" can make room',
  EROFS: 'its filesystem is read-only',
  EACCES: "the data root's owner may not write to it",
};

/** Checks that `sessions.auto_prune` can be set, and returns the step that saves it. */
export function prepareAutoPrune(settings: RootSettings, profile: Profile, value: boolean): () => void {
  const policy = readPolicy(settings, profile);
  if (policy.origin === 'managed') {
    throw new Refusal(
      `sessions.auto_prune is managed (it is ${policy.autoPrune}) and cannot be changed here. It is set in ${settings.managedDir}/config.yaml.`,
    );
  }
  const path = configPath(profile);
  const text = readYamlText(path);
  const edited = withAutoPrune(text, value, path);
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
