import { createHash } from 'node:crypto';
import { createReadStream, lstatSync, readlinkSync } from 'node:fs';
import { unlessMissing } from '../errors.js';
import { bytesOf, fromRaw, type Raw, toRaw } from '../system/folder.js';
import { type Git, records } from './git.js';

/** What git knows of a tree's files. Paths are relative to the tree. */
export interface Checkout {
  /** Undefined on a branch with no commit yet. */
  head?: string;
  /** Undefined on a detached HEAD. */
  branch?: string;
  /** Whether a tracked file has an uncommitted change. */
  changed: boolean;
  tracked: Set<Raw>;
  /** Neither tracked nor ignored. */
  untracked: Raw[];
  /** Tracked and unchanged, but git stores something else: a filter may have stripped a notebook's output or a secret. */
  filtered: Set<Raw>;
}

interface IndexEntry {
  /** `H` is ordinary, `S` is skip-worktree, and lower case is assume-unchanged. */
  tag: string;
  id: string;
  path: Raw;
}

// With `dirty`, git starts no status inside a submodule, whose own filters are not switched off.
const STATUS =
  'status --porcelain=v2 -z --branch --no-ahead-behind --no-renames --untracked-files=all --ignore-submodules=dirty';
// Git LFS keeps the whole file in the repository, so its filter loses nothing.
const WITH_FILTER = ['ls-files', '-z', '--', ':(exclude,attr:!filter)', ':(exclude,attr:filter=lfs)'];

export async function readCheckout(git: Git, tree: string, hasFilters: boolean): Promise<Checkout> {
  const status = records(await git(STATUS.split(' ')), '\0');
  const index = records(await git(['ls-files', '-z', '-v', '--stage']), '\0').map(parseIndexEntry);
  const after = (prefix: string): Raw[] =>
    status.filter((record) => record.startsWith(prefix)).map((record) => record.slice(prefix.length));
  const [[head], [branch]] = [after('# branch.oid '), after('# branch.head ')];
  if (!head || !branch) throw new Error('git status named no HEAD');

  // Status does not look at files that are marked skip-worktree or assume-unchanged.
  const unwatched = index.filter(({ tag }) => tag !== 'H');
  const changed = status.some((record) => !/^[#?] /.test(record)) || (await differing(tree, unwatched)).length > 0;
  const mayFilter = !changed && (hasFilters || index.some(({ path }) => path.endsWith('.gitattributes')));
  const withFilter = new Set(mayFilter ? records(await git(WITH_FILTER), '\0') : []);
  const filterable = index.filter(({ path }) => withFilter.has(path));
  return {
    head: head === '(initial)' ? undefined : head,
    branch: branch === '(detached)' ? undefined : fromRaw(branch),
    changed,
    tracked: new Set(index.map(({ path }) => path)),
    untracked: after('? '),
    filtered: new Set(await differing(tree, filterable)),
  };
}

function parseIndexEntry(record: Raw): IndexEntry {
  const tab = record.indexOf('\t');
  // The tag, a six-digit mode, the id and a one-digit stage.
  return { tag: record.charAt(0), id: record.slice(9, tab - 2), path: record.slice(tab + 1) };
}

/** Those whose bytes on disk are not the blob in the index. One that a sparse checkout leaves out is not among them. */
async function differing(tree: string, entries: IndexEntry[]): Promise<Raw[]> {
  const found: Raw[] = [];
  for (const { tag, id, path } of entries) {
    const actual = await blobId(bytesOf(`${toRaw(tree)}/${path}`), id.length === 40 ? 'sha1' : 'sha256');
    if (actual === undefined ? tag.toUpperCase() !== 'S' : actual !== id) found.push(path);
  }
  return found;
}

async function blobId(file: Buffer, algorithm: string): Promise<string | undefined> {
  const stat = unlessMissing(() => lstatSync(file));
  if (!stat) return undefined;
  const hash = createHash(algorithm).update(`blob ${stat.size}\0`);
  if (stat.isSymbolicLink()) hash.update(readlinkSync(file, 'buffer'));
  else if (stat.isFile()) for await (const chunk of createReadStream(file)) hash.update(chunk);
  else return 'not a file';
  return hash.digest('hex');
}
