/**
 * Whether a branch's work is in the trunk by content, as after a squash or a rebase. It compares diffs from the fork
 * point and merges nothing, so it writes no object, runs no merge driver, and works on a full disk.
 */
import type { Raw } from '../system/folder.js';
import { type Git, records } from './git.js';

/** How far to look for the commit that brought a change in, when the trunk has since rewritten the same lines. */
const MAX_TRUNK_COMMITS = 100;
const MAX_VERSIONS_COMPARED = 10;

/** A mode and an object id, or nothing where the file does not exist. */
type Version = string;
const ABSENT: Version = '';

interface Change {
  path: Raw;
  before: Version;
  after: Version;
}

interface Hunk {
  /** The lines of the old file that it replaces. */
  start: number;
  end: number;
  text: Raw;
}

/** `undone` means that the trunk still, or again, has what the branch changed. */
type Finding = 'present' | 'undone' | 'rewritten';

const DIFF_TREE = 'diff-tree --stdin -r -m -z --raw --no-abbrev --no-renames --ignore-submodules=none';
const DIFF = 'diff --unified=0 --inter-hunk-context=0 --text --no-color --no-ext-diff --no-textconv';

/** `ours` is what the branch changed since it forked, and `range` holds the trunk's commits since then. */
export async function isContentMerged(
  git: Git,
  ours: Change[],
  trunk: Map<Raw, Version>,
  range: string,
): Promise<boolean> {
  const inTrunk = ({ path }: Change): Version => trunk.get(path) ?? ABSENT;
  // Commits that cancel out leave nothing to find, and that is no proof that anyone took them.
  if (ours.length === 0 || ours.some((change) => inTrunk(change) === change.before)) return false;

  const rewritten: Change[] = [];
  for (const change of ours) {
    const finding = await lookFor(git, change, inTrunk(change));
    if (finding === 'undone') return false;
    if (finding === 'rewritten') rewritten.push(change);
  }
  return rewritten.length === 0 || wereOnceIn(git, rewritten, range);
}

async function wereOnceIn(git: Git, wanted: Change[], range: string): Promise<boolean> {
  // A name with a line break cannot be given on standard input. Without any name, every commit is listed.
  const paths = wanted.some(({ path }) => /[\r\n]/.test(path)) ? [] : wanted.map(({ path }) => `:(literal)${path}\n`);
  const commits = records(
    await git(['rev-list', '--reverse', '--stdin'], { input: `${range}\n--\n${paths.join('')}` }),
  );
  const history = [...(await changesIn(git, commits.slice(0, MAX_TRUNK_COMMITS))).values()].flat();
  for (const change of wanted) {
    const versions = new Set(history.filter(({ path }) => path === change.path).map(({ after }) => after));
    let found = versions.has(change.after);
    for (const version of [...versions].slice(0, MAX_VERSIONS_COMPARED)) {
      found ||= (await lookFor(git, change, version)) === 'present';
    }
    if (!found) return false;
  }
  return true;
}

export async function versionsIn(git: Git, commit: string): Promise<Map<Raw, Version>> {
  const listing = await git(['ls-tree', '-r', '-z', '--full-tree', commit]);
  return new Map(
    [...listing.matchAll(/(\d+) \w+ (\w+)\t([^\0]+)\0/g)].map(([, mode, id, path = '']) => [path, `${mode} ${id}`]),
  );
}

/** What each commit changed, by its id. Each line is a commit, and then what to compare it with if not its parents. */
export async function changesIn(git: Git, lines: string[]): Promise<Map<string, Change[]>> {
  const changes = new Map<string, Change[]>();
  if (lines.length === 0) return changes;
  const fields = records(await git(DIFF_TREE.split(' '), { input: `${lines.join('\n')}\n` }), '\0').values();
  const version = (mode?: string, id?: string): Version => (mode === '000000' ? ABSENT : `${mode} ${id}`);
  let current: Change[] = [];
  for (const field of fields) {
    if (field.startsWith(':')) {
      const [oldMode, newMode, oldId, newId] = field.slice(1).split(' ');
      current.push({
        path: fields.next().value ?? '',
        before: version(oldMode, oldId),
        after: version(newMode, newId),
      });
    } else {
      current = changes.get(field) ?? [];
      changes.set(field, current);
    }
  }
  return changes;
}

/** Both diffs start from the same file, so an equal hunk is the same bytes in the same place, whitespace and all. */
async function lookFor(git: Git, { before, after }: Change, version: Version): Promise<Finding> {
  if (version === after) return 'present';
  if (![before, after, version].every((file) => file.startsWith('100'))) return 'rewritten';
  if (modeOf(after) !== modeOf(before) && modeOf(version) !== modeOf(after)) return 'undone';
  const theirs = await hunks(git, before, version);
  const missing = (await hunks(git, before, after)).filter(
    (ours) => !theirs.some(({ start, end, text }) => start === ours.start && end === ours.end && text === ours.text),
  );
  if (missing.length === 0) return 'present';
  const touched = (ours: Hunk): boolean => theirs.some(({ start, end }) => start <= ours.end && ours.start <= end);
  return missing.every(touched) ? 'rewritten' : 'undone';
}

const modeOf = (version: Version): string => version.slice(0, 6);
const idOf = (version: Version): string => version.slice(7);

async function hunks(git: Git, from: Version, to: Version): Promise<Hunk[]> {
  if (idOf(from) === idOf(to)) return [];
  const [, ...parts] = (await git([...DIFF.split(' '), idOf(from), idOf(to), '--'])).slice(0, -1).split('\n@@ -');
  if (parts.length === 0) throw new Error('git diff showed nothing for files that differ');
  return parts.map((part) => {
    const [line = 0, length = 1] = part.slice(0, part.indexOf(' ')).split(',').map(Number);
    // An insertion is numbered by the line before it.
    const start = length === 0 ? line + 1 : line;
    return { start, end: start + length, text: part.slice(part.indexOf('\n')) };
  });
}
