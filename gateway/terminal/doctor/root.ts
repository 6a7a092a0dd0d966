/** Doctor's checks of the data root: its owner, each profile, and what must be in reach outside it. */

import { accessSync, constants, existsSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { lookAtHermes } from '../../../commands/autoprune/status.js';
import { freeSpace } from '../../../commands/disk/words.js';
import { findingJson, findingsOf } from '../../../commands/findings.js';
import { joinWords } from '../../../commands/input/words.js';
import { checkoutOf } from '../../../core/cleaners/installs/checkout.js';
import { listInstalls } from '../../../core/cleaners/installs/layout.js';
import { codeOf, messageOf, attempt as orNothing } from '../../../core/errors.js';
import { NEWEST_KNOWN_VERSION } from '../../../core/history/store/schema.js';
import { hasStore, loadTokenizer, readStore, type Store, unfamiliar } from '../../../core/history/store/store.js';
import { blockedPath } from '../../../core/home/owner.js';
import { readPolicy } from '../../../core/home/policy.js';
import { listProfiles, type Profile, storePath } from '../../../core/home/profiles.js';
import { activeProfileName } from '../../../core/home/root.js';
import { readDisk } from '../../../core/system/disk.js';
import { filesystemType, isSharedFilesystem, SHARED_MOUNT_FIX } from '../../../core/system/mounts.js';
import { holesFreeSpace } from '../../../core/system/punch.js';
import { count, formatTime } from '../../../core/units.js';
import type { RootSettings } from '../../../core/work.js';
import { configuredPrograms, gitIn } from '../../../core/worktrees/git.js';
import { knownRepositories } from '../../../core/worktrees/known.js';
import { enterRoot, hasRoot, isRootless } from '../../enter-root.js';
import { HostState } from '../../host-state.js';
import { Journal } from '../../journal.js';
import type { Settings } from '../../settings.js';
import { checkAgentEntry } from '../setup/agent.js';
import { attempt, type Check, fail, ok, warn } from './check.js';

/** What a run under sudo leaves behind as root's. */
const WRITTEN_FILES = ['', 'config.yaml', 'state.db', 'state.db-wal', 'state.db-shm', 'keeper', 'keeper/journal.db'];
const FOLDERS_SHOWN = 10;
const READABLE = 'Let the owner of the data root read that path.';

export async function checkRoot(settings: Settings): Promise<Check[]> {
  if (isRootless(settings)) return [ok('data root', 'None here, so this host can only be the gateway of a fleet.')];
  if (!hasRoot(settings))
    return [
      fail(
        'data root',
        `There is none at ${settings.root}.`,
        'Set HERMES_HOME, or pass --home. In a container, mount it.',
      ),
    ];

  const found = ok('data root', settings.root);
  const blocked = blockedPath(settings.root);
  if (blocked) {
    const detail = `User ${blocked.uid} owns the root, but cannot enter ${blocked.folders.join(', ')}.`;
    return [found, fail('owner', detail, `Run: sudo ${blocked.fixLine}`)];
  }
  // Looking into a store makes its side files, and Hermes could not use ones that another user had made.
  const entered = await attempt('owner', 'Do as that says: nothing inside the root was checked.', () => {
    enterRoot(settings);
    return [];
  });
  if (entered.length > 0) return [found, ...entered];

  const profiles = listProfiles(settings.root);
  const host = new HostState(settings, new Journal(settings.stateDir));
  const checks = [
    found,
    ...(await attempt('owner', READABLE, () => [checkOwner(profiles)])),
    ...(await attempt('profiles', READABLE, () => [checkProfiles(settings, profiles)])),
    ok('disk', `${freeSpace(readDisk(settings.root))}.`),
    ok('service', 'It is running.'),
    checkStateDir(settings.stateDir),
  ];
  for (const profile of profiles) {
    const named = (check: string): string => (profiles.length > 1 ? `${check} (${profile.name})` : check);
    checks.push(
      ...describeConfig(named('config'), settings, profile),
      ...checkAgentEntry(named('agent tools'), settings, profile),
      ...(await checkStore(named('schema'), profile)),
      ...(await describeHermesPruner(named("Hermes's pruning"), host, settings, profile)),
      ...(await attempt(named('filesystem'), READABLE, () => [
        checkFilesystem(named('filesystem'), settings, profile),
      ])),
    );
  }
  checks.push(await checkGit(), ...(await attempt('mounts', READABLE, () => checkMounts(settings))));
  const findings = await attempt('findings', READABLE, async () =>
    (await findingsOf(settings, host, Date.now())).map(findingJson),
  );
  // No line says that a subject is well if there is a finding about it.
  const stands = ({ check, status }: Check): boolean =>
    status !== 'ok' || !findings.some((each) => each.check === check);
  return [...checks.filter(stands), ...findings];
}

function obstacleToWriting(path: string): string | undefined {
  try {
    accessSync(path, constants.R_OK | constants.W_OK);
    return undefined;
  } catch (error) {
    return codeOf(error);
  }
}

function checkOwner(profiles: Profile[]): Check {
  const uid = process.getuid?.();
  const paths = profiles.flatMap(({ home }) => WRITTEN_FILES.map((name) => join(home, name))).filter(existsSync);
  const blocked = paths.filter(obstacleToWriting);
  if (blocked.length === 0) return ok('owner', `Acting as user ${uid}, who owns the root and can write to it.`);
  const foreign = blocked.filter((path) => statSync(path).uid !== uid);
  const fix = blocked.some((path) => obstacleToWriting(path) === 'EROFS')
    ? 'It is mounted read-only. Mount it read-write.'
    : `Run: ${joinWords(foreign.length > 0 ? ['sudo', 'chown', `${uid}`, ...foreign] : ['chmod', 'u+rw', ...blocked])}`;
  return fail('owner', `User ${uid} owns the root, but cannot write ${blocked.join(', ')}.`, fix);
}

function checkProfiles({ home }: Settings, profiles: Profile[]): Check {
  const names = profiles.map(({ name }) => name);
  const active = activeProfileName(home);
  if (names.includes(active.toLowerCase())) return ok('profiles', names.join(', '));
  const source = home.profile ? 'HERMES_HOME' : join(home.root, 'active_profile');
  return fail(
    'profiles',
    `The active profile, "${active}", does not exist.`,
    `Name one of these in ${source}: ${names.join(', ')}.`,
  );
}

function checkStateDir(stateDir: string): Check {
  const obstacle = obstacleToWriting(existsSync(stateDir) ? stateDir : dirname(stateDir));
  if (!obstacle) return ok('journal', `Kept in ${stateDir}.`);
  return warn(
    'journal',
    `${stateDir} cannot be written (${obstacle}), so job history and disk trends are lost at each restart.`,
    "Create that folder for the root's owner, or set KEEPER_STATE_DIR to another.",
  );
}

function describeConfig(check: string, settings: RootSettings, profile: Profile): Check[] {
  const policy = orNothing(() => readPolicy(settings, profile));
  if (!policy) return [];
  const { autoPrune, origin, retentionDays = 0 } = policy;
  const setting = `${autoPrune === 'unset' ? 'not set' : autoPrune}${origin === 'managed' ? ' (managed)' : ''}`;
  return [ok(check, `Auto-prune is ${setting}, and retention is ${count(retentionDays, 'day')}.`)];
}

function checkStore(check: string, profile: Profile): Promise<Check[]> {
  const fix = 'Do as that says. Until then conversations cannot be pruned, though the other cleaners still work.';
  const missing = warn(check, `There is no ${storePath(profile)}.`, 'If Hermes has been used here, check HERMES_HOME.');
  return attempt(check, fix, async () => [(await readStore(profile, (store) => judge(check, store))) ?? missing]);
}

function judge(check: string, store: Store): Check {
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

async function describeHermesPruner(
  check: string,
  host: HostState,
  settings: RootSettings,
  profile: Profile,
): Promise<Check[]> {
  const [pruner, policy] = [await lookAtHermes(host, profile), orNothing(() => readPolicy(settings, profile))];
  // The checks of the config and the store say why.
  if (!pruner || !policy) return [];
  const last = pruner.lastPrunedAt ? ` It last did on ${formatTime(pruner.lastPrunedAt)}.` : '';
  if (policy.hermesPrunes) return [ok(check, `Hermes itself is pruning.${last}`)];
  return [
    ok(
      check,
      policy.autoPrune === 'unset' ? 'Hermes has never pruned this store.' : `Hermes is told not to prune.${last}`,
    ),
  ];
}

function checkFilesystem(check: string, settings: RootSettings, profile: Profile): Check {
  const path = hasStore(profile) ? storePath(profile) : profile.home;
  const type = filesystemType(path);
  if (isSharedFilesystem(type)) {
    const detail = `${type} is a shared mount, where locks cannot be trusted. Alerts work, but nothing is cleaned.`;
    return fail(check, detail, `${SHARED_MOUNT_FIX} To clean up while Hermes runs, move the data root off the share.`);
  }
  if (settings.releaseInPlace && holesFreeSpace(path)) return ok(check, `${type}: space comes back while Hermes runs.`);
  const detail = `${settings.releaseInPlace ? type : 'KEEPER_RELEASE_IN_PLACE is off'}: pruned space comes back only when the database is rewritten.`;
  return warn(
    check,
    detail,
    'Stop Hermes before a prune, or stop it afterwards and run "hermes-keeper sessions optimize". On a low disk only the first works.',
  );
}

async function checkGit(): Promise<Check> {
  try {
    const git = gitIn('/');
    await configuredPrograms(git);
    return ok('git', (await git(['--version'])).trim());
  } catch (error) {
    return warn('git', `${messageOf(error)}, so every worktree is kept.`, 'Install git 2.31 or newer.');
  }
}

function checkMounts(settings: RootSettings): Check[] {
  const { problems } = knownRepositories(settings);
  const unseen = listInstalls(settings.root)
    .map((install) => checkoutOf(install, settings))
    .flatMap(({ state, path }) => (path && (state === 'unseen' || state === 'denied') ? path : []));
  const unreadable = problems.filter(({ path }) => existsSync(path));
  const absent = problems.filter((problem) => !unreadable.includes(problem)).map(({ path }) => path);
  const checks = unreadable.map(({ path, reason }) =>
    warn(
      'mounts',
      `${path} ${reason}, so its worktrees are kept.`,
      'Mend it, or take it off the list of repositories.',
    ),
  );

  // A worktree is judged from its repository, so that is the folder to mount.
  const folders = [...new Set([...absent, ...unseen.map((path) => path.replace(/\/\.worktrees\/[^/]+$/, ''))])].sort();
  if (folders.length > 0) {
    const more = folders.length > FOLDERS_SHOWN ? `, and ${folders.length - FOLDERS_SHOWN} more` : '';
    const what = `${count(unseen.length, 'checkout')} and ${count(absent.length, 'repository', 'repositories')}`;
    const fix =
      `Mount these at the same paths, readable by this user: ${folders.slice(0, FOLDERS_SHOWN).join(', ')}${more}. ` +
      'If one lies in the data root under another path, add that path of the root to KEEPER_ROOT_ALIASES.';
    checks.push(warn('mounts', `${what} cannot be seen from here, so their installs and worktrees are kept.`, fix));
  }
  return checks.length > 0 ? checks : [ok('mounts', 'Every recorded checkout and repository can be judged.')];
}
