import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { onCleanup } from './cleanup.js';

export function scratch() {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), 'keeper-')));
  onCleanup(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** Writes `{ 'relative/path': content }` under a folder, and returns the folder. */
export function writeFiles(folder, files) {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return folder;
}

export function settingsAt(root, overrides = {}) {
  return {
    host: 'testhost',
    root,
    aliases: [],
    managedDir: join(root, 'no-managed-dir'),
    hermesBin: 'hermes-is-not-installed',
    releaseInPlace: true,
    repos: [],
    ...overrides,
  };
}

/** What core functions and command handlers take, for calling them directly. */
export function contextAt(root, { settings, ...overrides } = {}) {
  return {
    settings: settingsAt(root, settings),
    now: Date.now,
    signal: new AbortController().signal,
    progress() {},
    unattended: false,
    surface: 'terminal',
    private: true,
    jobId: '0000aaaa',
    profile: { name: 'default', home: root },
    args: [],
    flags: [],
    values: {},
    lists: {},
    history: { samples: [], snapshots: [] },
    ...overrides,
  };
}
