import { accessSync, constants, existsSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { freeSpace } from '../../../commands/disk/words.js';
import { joinWords } from '../../../commands/input/words.js';
import { isLow } from '../../../core/advisor/low-disk.js';
import { codeOf } from '../../../core/errors.js';
import { listProfiles, type Profile } from '../../../core/home/profiles.js';
import { activeProfileName } from '../../../core/home/root.js';
import { readDisk } from '../../../core/system/disk.js';
import { enterRoot, hasRoot, isRootless } from '../../enter-root.js';
import type { Settings } from '../../settings.js';
import { attempt, type Finding, fail, ok, warn } from './finding.js';
import { checkConfig, checkFilesystem, checkStore } from './profile.js';
import { checkGit, checkMounts } from './reach.js';

/** What a run under sudo leaves behind as root's. */
const WRITTEN_FILES = ['', 'config.yaml', 'state.db', 'state.db-wal', 'state.db-shm', 'keeper', 'keeper/journal.db'];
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
  // Looking into a store makes its side files, and Hermes could not use ones that another user had made.
  const entered = await attempt('owner', 'Run doctor as the owner: nothing inside the root was checked.', () => {
    enterRoot(settings);
    return [];
  });
  if (entered.length > 0) return [found, ...entered];

  const profiles = listProfiles(settings.root);
  const findings = [
    found,
    ...(await attempt('owner', READABLE, () => [checkOwner(profiles)])),
    ...(await attempt('profiles', READABLE, () => [checkProfiles(settings, profiles)])),
    checkDisk(settings.root),
    checkStateDir(settings.stateDir),
  ];
  for (const profile of profiles) {
    const named = (check: string): string => (profiles.length > 1 ? `${check} (${profile.name})` : check);
    findings.push(
      ...(await checkConfig(named('config'), settings, profile)),
      ...(await checkStore(named('schema'), profile)),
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
  if (!isLow(disk)) return ok('disk', `${freeSpace(disk)}.`);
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
