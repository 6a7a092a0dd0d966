import { configPath } from '../../../core/home/config.js';
import { readPolicy } from '../../../core/home/policy.js';
import { type Profile, storePath } from '../../../core/home/profiles.js';
import { NEWEST_KNOWN_VERSION } from '../../../core/sessions/schema.js';
import { hasStore, loadTokenizer, readStore, type Store, unfamiliar } from '../../../core/sessions/store.js';
import { filesystemType, isSharedFilesystem } from '../../../core/system/mounts.js';
import { holesFreeSpace } from '../../../core/system/punch.js';
import { count } from '../../../core/units.js';
import type { RootSettings } from '../../../core/work.js';
import { attempt, type Finding, fail, ok, warn } from './finding.js';

export function checkConfig(check: string, settings: RootSettings, profile: Profile): Promise<Finding[]> {
  return attempt(check, 'Mend that. Until then this profile is neither asked about nor pruned.', () => {
    const { autoPrune, origin, autoPruneProblem, retentionDays = 0, retentionProblem } = readPolicy(settings, profile);
    const path = configPath(profile);
    const problems = [
      ...(autoPruneProblem ? [fail(check, autoPruneProblem, 'Write true or false there, with no quotes.')] : []),
      ...(retentionProblem ? [fail(check, retentionProblem, `Edit ${path}.`)] : []),
    ];
    if (problems.length > 0) return problems;
    const setting = `${autoPrune === 'unset' ? 'not set' : autoPrune}${origin === 'managed' ? ' (managed)' : ''}`;
    return [ok(check, `Auto-prune is ${setting}, and retention is ${count(retentionDays, 'day')}.`)];
  });
}

export function checkStore(check: string, profile: Profile): Promise<Finding[]> {
  const fix = 'Do as that says. Until then sessions cannot be pruned, though the other cleaners still work.';
  const missing = warn(check, `There is no ${storePath(profile)}.`, 'If Hermes has been used here, check HERMES_HOME.');
  return attempt(check, fix, async () => [(await readStore(profile, (store) => judge(check, store))) ?? missing]);
}

function judge(check: string, store: Store): Finding {
  const { version, blockers, concerns } = store.schema;
  if (blockers.length > 0)
    return fail(check, unfamiliar(store.profile, blockers), "Update hermes-keeper, or use Hermes's own commands.");
  loadTokenizer(store);
  if (concerns.length > 0) {
    const fix = 'Auto-prune is paused. Update hermes-keeper, or review the plan from "hermes-keeper sessions prune".';
    return warn(check, unfamiliar(store.profile, concerns), fix);
  }
  if (version <= NEWEST_KNOWN_VERSION) return ok(check, `Version ${version}, laid out as expected.`);
  const detail = `Version ${version} is newer than ${NEWEST_KNOWN_VERSION}, the newest known, but is laid out as expected.`;
  return warn(check, detail, 'Update hermes-keeper when you can.');
}

export function checkFilesystem(check: string, settings: RootSettings, profile: Profile): Finding {
  const path = hasStore(profile) ? storePath(profile) : profile.home;
  const type = filesystemType(path);
  if (isSharedFilesystem(type)) {
    const detail = `${type} is a shared mount, where locks cannot be trusted. Alerts work, but nothing is cleaned.`;
    return fail(check, detail, 'Run hermes-keeper on the host that has the disk.');
  }
  if (settings.releaseInPlace && holesFreeSpace(path)) return ok(check, `${type}: space comes back while Hermes runs.`);
  const detail = `${settings.releaseInPlace ? type : 'KEEPER_RELEASE_IN_PLACE is off'}: pruned space comes back only when the database is rewritten.`;
  return warn(check, detail, 'After a prune, stop Hermes and run "hermes-keeper sessions optimize".');
}
