import { accessSync, constants, type Dirent, lstatSync, readdirSync } from 'node:fs';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { KiB } from '../units.js';
import type { Checkout } from './checkout.js';
import { bytesOf, fromRaw, type Raw, toRaw } from './git.js';

const BLOCK_BYTES = 4 * KiB;

const REBUILDABLE = new Set([
  ...['node_modules', '.next', '.nuxt', '.svelte-kit', '.turbo', '.parcel-cache', '.gradle'],
  ...['.venv', '__pycache__', '.pytest_cache', '.mypy_cache', '.ruff_cache', '.tox', '.nox'],
]);
/** Names that people also give to folders of their own, each with the file that shows a tool made it. */
const REBUILDABLE_IF_HOLDING = new Map([
  ['venv', 'pyvenv.cfg'],
  ['env', 'pyvenv.cfg'],
  ['target', 'CACHEDIR.TAG'],
]);

/** A file or symlink that git could not bring back. */
export interface LooseFile {
  path: Raw;
  /** The room that a copy needs. */
  bytes: number;
  /** Differs once the file has been written or replaced. */
  version: string;
}

/** What is really in a tree. Paths are relative to it. */
export interface Contents {
  loose: LooseFile[];
  rebuildable: Raw[];
  /** The newest modification time, leaving out what is inside rebuildable folders. */
  touchedAt: number;
  /** `device:inode` of each of its own folders. */
  folderIds: Set<string>;
  nestedRepository?: string;
  /** A folder that this user could not empty. Removal would stop there, half done. */
  readOnly?: string;
}

/**
 * Goes by the disk and the index, not by git's list of untracked files, which leaves out what is ignored, what lies in
 * an unused submodule's folder, and a name that differs from a tracked one only in case.
 */
export async function readContents(tree: string, checkout: Checkout): Promise<Contents> {
  const contents: Contents = { loose: [], rebuildable: [], touchedAt: 0, folderIds: new Set() };
  const top = toRaw(tree);
  const at = (path: Raw): Buffer => bytesOf(`${top}/${path}`);
  const notIgnored = foldersAbove([...checkout.tracked, ...checkout.untracked]);

  const noteFile = (path: Raw): void => {
    const stat = lstatSync(at(path));
    contents.touchedAt = Math.max(contents.touchedAt, stat.mtimeMs);
    const inGit = checkout.tracked.has(path) && !checkout.filtered.has(path);
    // Sockets and pipes hold nothing.
    if (inGit || !(stat.isFile() || stat.isSymbolicLink())) return;
    const bytes = Math.max(1, Math.ceil(stat.size / BLOCK_BYTES)) * BLOCK_BYTES;
    contents.loose.push({ path, bytes, version: `${stat.ino} ${stat.size} ${stat.mtimeMs} ${stat.ctimeMs}` });
  };

  // Each folder's path ends in a slash, but for the tree's own, which is empty.
  const pending = [{ folder: '', disposable: false }];
  let visited = 0;
  for (let next = pending.pop(); next; next = pending.pop()) {
    let { folder, disposable } = next;
    const entries = readdirSync(at(folder), { withFileTypes: true, encoding: 'latin1' });
    if (entries.length > 0 && !isWritable(at(folder))) contents.readOnly ??= fromRaw(folder) || './';
    if (folder && isRepository(folder, entries, checkout)) contents.nestedRepository ??= fromRaw(folder);
    if (!disposable) {
      const stat = lstatSync(at(folder));
      contents.touchedAt = Math.max(contents.touchedAt, stat.mtimeMs);
      contents.folderIds.add(`${stat.dev}:${stat.ino}`);
      disposable = !notIgnored.has(folder) && isRebuildable(folder, entries);
      if (disposable) contents.rebuildable.push(folder.slice(0, -1));
    }
    for (const entry of entries) {
      if (entry.name === '.git') continue;
      if (entry.isDirectory()) pending.push({ folder: `${folder}${entry.name}/`, disposable });
      else if (!disposable) noteFile(folder + entry.name);
    }
    if (++visited % 1024 === 0) await nextTurn();
  }
  return contents;
}

function foldersAbove(paths: Raw[]): Set<Raw> {
  const folders = new Set<Raw>();
  for (const path of paths) {
    for (let end = path.indexOf('/'); end !== -1; end = path.indexOf('/', end + 1)) folders.add(path.slice(0, end + 1));
  }
  return folders;
}

function isRebuildable(folder: Raw, entries: Dirent[]): boolean {
  const name = folder.split('/').at(-2) ?? '';
  const proof = REBUILDABLE_IF_HOLDING.get(name);
  return REBUILDABLE.has(name) || entries.some((entry) => entry.name === proof);
}

/** A bare repository counts too, unless it is a committed fixture. */
function isRepository(folder: Raw, entries: Dirent[], checkout: Checkout): boolean {
  const has = (name: string): boolean => entries.some((entry) => entry.name === name);
  return has('.git') || (has('HEAD') && has('objects') && has('refs') && !checkout.tracked.has(`${folder}HEAD`));
}

function isWritable(folder: Buffer): boolean {
  try {
    accessSync(folder, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}
