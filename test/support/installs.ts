import { createHash, randomBytes } from 'node:crypto';
import { lstatSync, lutimesSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { writeFiles } from './root.js';

export const SELECTED = 'a'.repeat(32);

/** The files of one environment, as Hermes lays it out. */
export function environment(name, bytes = 40_000) {
  return {
    [`environments/${name}/.lease-managed`]: '',
    [`environments/${name}/.leases/stale`]: '',
    [`environments/${name}/venv/pyvenv.cfg`]: 'home = /usr/bin\n',
    [`environments/${name}/venv/lib/package.so`]: randomBytes(bytes),
  };
}

/** Builds `installs/<key>` for a checkout and returns its path. In `files`, undefined leaves a file out. */
export function addInstall(root, checkout, files = {}) {
  const install = join(root, 'installs', createHash('sha256').update(checkout).digest('hex').slice(0, 16));
  const all = {
    '.install.lock': '',
    'inputs/.project-root': checkout,
    'facts.json': JSON.stringify({ packages: { venv: { environment: `${install}/environments/${SELECTED}/venv` } } }),
    ...environment(SELECTED),
    ...files,
  };
  return writeFiles(install, Object.fromEntries(Object.entries(all).filter(([, content]) => content !== undefined)));
}

function pathsIn(path) {
  return [
    path,
    ...(lstatSync(path).isDirectory() ? readdirSync(path).flatMap((name) => pathsIn(join(path, name))) : []),
  ];
}

/** Makes a file, or a whole tree, look last changed `ms` ago. */
export function age(path, ms) {
  const then = new Date(Date.now() - ms);
  for (const inner of pathsIn(path)) lutimesSync(inner, then, then);
  return path;
}

/** Every path in a tree with its size and mtime, to show that nothing changed. */
export function fingerprint(folder) {
  return pathsIn(folder).map((path) => [path, lstatSync(path).size, lstatSync(path).mtimeMs].join(' '));
}
