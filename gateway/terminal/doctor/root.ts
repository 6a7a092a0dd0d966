/** Doctor's checks of the data root: its owner, each profile, and what must be in reach outside it. */
import { accessSync, constants, existsSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { freeSpace } from '../../../commands/disk/words.js';
import { joinWords } from '../../../commands/input/words.js';
import { isShort } from '../../../core/advisor/warning.js';
import { checkoutOf } from '../../../core/cleaners/installs/checkout.js';
import { listInstalls } from '../../../core/cleaners/installs/layout.js';
import { codeOf, messageOf } from '../../../core/errors.js';
import { type HermesPruner, readHermesPruner } from '../../../core/history/store/hermes-pruner.js';
import { NEWEST_KNOWN_VERSION } from '../../../core/history/store/schema.js';
import { hasStore, loadTokenizer, readStore, type Store, unfamiliar } from '../../../core/history/store/store.js';
import { configPath } from '../../../core/home/config.js';
import { blockedPath } from '../../../core/home/owner.js';
import { type Policy, readPolicy } from '../../../core/home/policy.js';
import { listProfiles, type Profile, storePath, unreadableProfiles } from '../../../core/home/profiles.js';
import { activeProfileName } from '../../../core/home/root.js';
import { readDisk } from '../../../core/system/disk.js';
import { filesystemType, isSharedFilesystem, SHARED_MOUNT_FIX } from '../../../core/system/mounts.js';
import { holesFreeSpace } from '../../../core/system/punch.js';
import { count, formatTime } from '../../../core/units.js';
import type { RootSettings } from '../../../core/work.js';
import { configuredPrograms, gitIn } from '../../../core/worktrees/git.js';
import { knownRepositories } from '../../../core/worktrees/known.js';
import { enterRoot, hasRoot, isRootless } from '../../enter-root.js';
import type { Settings } from '../../settings.js';
import { attempt, type Finding, fail, ok, warn } from './finding.js';

/** What a run under sudo leaves behind as root's. */
const WRITTEN_FILES = ['', 'config.yaml', 'state.db', 'state.db-wal', 'state.db-shm', 'keeper', 'keeper/journal.db'];
const FOLDERS_SHOWN = 10;
const READABLE = 'Let the owner of the data root read that path.';

export async function checkRoot(settings: Settings): Promise<Finding[]> {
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
  const findings = [
    found,
    ...(await attempt('owner', READABLE, () => [checkOwner(profiles)])),
    ...(await attempt('profiles', READABLE, () => [checkProfiles(settings, profiles)])),
    ...unreadableProfiles(settings.root).map(({ path, reason }) =>
      warn(
        'profiles',
        `${path} ${reason}, so it is not watched or cleaned.`,
        "Mend it for the root's owner, or remove it.",
      ),
    ),
    checkDisk(settings.root),
    checkStateDir(settings.stateDir),
  ];
  for (const profile of profiles) {
    const named = (check: string): string => (profiles.length > 1 ? `${check} (${profile.name})` : check);
    findings.push(
      ...(await checkConfig(named('config'), settings, profile)),
      ...(await checkStore(named('schema'), profile)),
      ...(await checkHermesPruner(named("Hermes's pruning"), settings, profile)),
      ...(await attempt(named('filesystem'), READABLE, () => [
        checkFilesystem(named('filesystem'), settings, profile),
      ])),
    );
  }
  return [...findings, await checkGit(), ...(await attempt('mounts', READABLE, () => checkMounts(settings)))];
}

function obstacleToWriting(path: string): string | undefined {
  try {
    accessSync(path, constants.R_OK | constants.W_OK);
    return undefined;
  } catch (error) {
    return codeOf(error);
  }
}

function checkOwner(profiles: Profile[]): Finding {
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

function checkProfiles({ home }: Settings, profiles: Profile[]): Finding {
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

function checkDisk(root: string): Finding {
  const disk = readDisk(root);
  if (!isShort(disk)) return ok('disk', `${freeSpace(disk)}.`);
  return warn(
    'disk',
    `${freeSpace(disk)}, which is low.`,
    'Run "hermes-keeper disk" to see why, and "hermes-keeper reclaim" to free space.',
  );
}

function checkStateDir(stateDir: string): Finding {
  const obstacle = obstacleToWriting(existsSync(stateDir) ? stateDir : dirname(stateDir));
  if (!obstacle) return ok('journal', `Kept in ${stateDir}.`);
  return warn(
    'journal',
    `${stateDir} cannot be written (${obstacle}), so job history and disk trends are lost at each restart.`,
    "Create that folder for the root's owner, or set KEEPER_STATE_DIR to another.",
  );
}

function checkConfig(check: string, settings: RootSettings, profile: Profile): Promise<Finding[]> {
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

function checkStore(check: string, profile: Profile): Promise<Finding[]> {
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

/** Some releases prune with no key set, and only the mark that they leave in the store shows it. */
async function checkHermesPruner(check: string, settings: RootSettings, profile: Profile): Promise<Finding[]> {
  let pruner: HermesPruner | undefined;
  let policy: Policy;
  try {
    const work = { settings, now: Date.now, signal: new AbortController().signal, progress() {}, unattended: false };
    pruner = await readHermesPruner(work, profile);
    policy = readPolicy(settings, profile);
  } catch {
    // The checks of the config and the store have said why.
    return [];
  }
  if (!pruner) return [];
  const last = pruner.lastPrunedAt ? ` It last did on ${formatTime(pruner.lastPrunedAt)}.` : '';
  const { autoPrune, hermesPrunes } = policy;
  if (!hermesPrunes && ['on', 'off'].includes(autoPrune)) return [ok(check, `Hermes is told not to prune.${last}`)];
  if (!hermesPrunes && !last) return [ok(check, 'Hermes has never pruned this store.')];

  const detail = `Hermes itself is pruning${autoPrune === 'unset' ? ', with no key set' : ''}, and keeps no copy.${last}`;
  if (autoPrune === 'on' && !pruner.takesMore) return [ok(check, detail)];
  const more = pruner.takesMore ? ' This release can also delete conversations that hermes-keeper would keep.' : '';
  const which = listProfiles(settings.root).length > 1 ? ` --profile ${profile.name}` : '';
  const fix =
    autoPrune === 'on'
      ? `Run "hermes-keeper autoprune on${which}": hermes-keeper then prunes, and Hermes does not.`
      : `To stop it, run "hermes-keeper autoprune off${which}".`;
  return [warn(check, `${detail}${more}`, fix)];
}

function checkFilesystem(check: string, settings: RootSettings, profile: Profile): Finding {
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

async function checkGit(): Promise<Finding> {
  try {
    const git = gitIn('/');
    await configuredPrograms(git);
    return ok('git', (await git(['--version'])).trim());
  } catch (error) {
    return warn('git', `${messageOf(error)}, so every worktree is kept.`, 'Install git 2.31 or newer.');
  }
}

function checkMounts(settings: RootSettings): Finding[] {
  const { problems } = knownRepositories(settings);
  const unseen = listInstalls(settings.root)
    .map((install) => checkoutOf(install, settings))
    .flatMap(({ state, path }) => (path && (state === 'unseen' || state === 'denied') ? path : []));
  const unreadable = problems.filter(({ path }) => existsSync(path));
  const absent = problems.filter((problem) => !unreadable.includes(problem)).map(({ path }) => path);
  const findings = unreadable.map(({ path, reason }) =>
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
    findings.push(warn('mounts', `${what} cannot be seen from here, so their installs and worktrees are kept.`, fix));
  }
  return findings.length > 0 ? findings : [ok('mounts', 'Every recorded checkout and repository can be judged.')];
}
