import { accessSync, constants, type Dirent, lstatSync, readdirSync } from 'node:fs';
import { basename } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { bytesOf, fromRaw, type Raw, toRaw } from '../system/folder.js';
import { KiB } from '../units.js';
import type { Checkout } from './checkout.js';

const BLOCK_BYTES = 4 * KiB;

const REBUILDABLE = new Set([
  ...['node_modules', '.next', '.nuxt', '.svelte-kit', '.turbo', '.parcel-cache', '.gradle'],
  ...['__pycache__', '.pytest_cache', '.mypy_cache', '.ruff_cache', '.tox', '.nox'],
]);
/** What Python's tools put in a virtual environment. It can be made in a folder that holds other things. */
const VENV_PARTS = new Set([
  ...['bin', 'etc', 'include', 'lib', 'lib64', 'man', 'share'],
  ...['pyvenv.cfg', 'CACHEDIR.TAG', '.gitignore', '.lock'],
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
  /** A file that would have to be archived, and that this user cannot read. */
  unreadable?: string;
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
    if (stat.isFile() && !isPermitted(at(path), constants.R_OK)) contents.unreadable ??= fromRaw(path);
    const bytes = Math.max(1, Math.ceil(stat.size / BLOCK_BYTES)) * BLOCK_BYTES;
    contents.loose.push({ path, bytes, version: `${stat.ino} ${stat.size} ${stat.mtimeMs} ${stat.ctimeMs}` });
  };

  // Each folder's path ends in a slash, but for the tree's own, which is empty.
  const pending = [{ folder: '', disposable: false, venvPart: false }];
  let visited = 0;
  for (let next = pending.pop(); next; next = pending.pop()) {
    let { folder, disposable } = next;
    const entries = readdirSync(at(folder), { withFileTypes: true, encoding: 'latin1' });
    if (entries.length > 0 && !isPermitted(at(folder), constants.W_OK)) contents.readOnly ??= fromRaw(folder) || './';
    if (folder && isRepository(folder, entries, checkout)) contents.nestedRepository ??= fromRaw(folder);
    if (!disposable) {
      const stat = lstatSync(at(folder));
      contents.touchedAt = Math.max(contents.touchedAt, stat.mtimeMs);
      contents.folderIds.add(`${stat.dev}:${stat.ino}`);
      disposable = !notIgnored.has(folder) && (next.venvPart || isRebuildable(folder, entries));
      if (disposable) contents.rebuildable.push(folder.slice(0, -1));
    }
    const inVenv = !notIgnored.has(folder) && isVenv(folder, entries);
    for (const entry of entries) {
      if (entry.name === '.git') continue;
      const venvPart = inVenv && VENV_PARTS.has(entry.name);
      if (entry.isDirectory()) pending.push({ folder: `${folder}${entry.name}/`, disposable, venvPart });
      else if (!disposable && !venvPart) noteFile(folder + entry.name);
    }
    if (++visited % 1024 === 0) await nextTurn();
  }
  return contents;
}

/** Each ends in a slash, and comes after those that hold it. */
export function foldersAbove(paths: Raw[]): Set<Raw> {
  const folders = new Set<Raw>();
  for (const path of paths) {
    for (let end = path.indexOf('/'); end !== -1; end = path.indexOf('/', end + 1)) folders.add(path.slice(0, end + 1));
  }
  return folders;
}

const holds = (entries: Dirent[], name: string): boolean => entries.some((entry) => entry.name === name);

// People call folders of their own `target`, `venv` and `env` too, so those need the file that shows a tool made them.
function isRebuildable(folder: Raw, entries: Dirent[]): boolean {
  const name = basename(folder);
  return REBUILDABLE.has(name) || (name === 'target' && holds(entries, 'CACHEDIR.TAG'));
}

function isVenv(folder: Raw, entries: Dirent[]): boolean {
  const name = basename(folder);
  return name === '.venv' || (['venv', 'env'].includes(name) && holds(entries, 'pyvenv.cfg'));
}

/** A bare repository counts too, unless it is a committed fixture. */
function isRepository(folder: Raw, entries: Dirent[], checkout: Checkout): boolean {
  const has = (name: string): boolean => holds(entries, name);
  return has('.git') || (has('HEAD') && has('objects') && has('refs') && !checkout.tracked.has(`${folder}HEAD`));
}

export function isPermitted(path: Buffer | string, mode: number): boolean {
  try {
    accessSync(path, mode);
    return true;
  } catch {
    return false;
  }
}
