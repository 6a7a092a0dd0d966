/** A short list of the copies that have left the trash, so that a restore can say what became of one. It has only ids. */
import { appendFileSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { constants, gunzipSync, gzipSync } from 'node:zlib';
import { attempt } from '../../errors.js';
import type { Profile } from '../../home/profiles.js';
import type { RootSettings } from '../../work.js';
import type { TrashFile } from './files.js';
import { ownFolders } from './folders.js';
import { scanFile } from './list.js';

/** A gzipped line of JSON for each file. */
interface Expiry {
  version: 1;
  at: number;
  job: string;
  ids: string[];
}

const listIn = (folder: string): string => join(folder, '.expired.gz');

/** Reads a file that is about to go. Call what it gives once that has made room. It never fails. */
export function prepareExpiry(file: TrashFile, at: number): () => void {
  const ids = new Set<string>();
  scanFile(file, (piece) => {
    for (const id of piece.ids) ids.add(id);
  });
  const expiry: Expiry = { version: 1, at, job: file.job, ids: [...ids] };
  return () =>
    attempt(() => appendFileSync(listIn(dirname(file.path)), gzipSync(`${JSON.stringify(expiry)}\n`), { mode: 0o600 }));
}

/** `id` may be the beginning of one. */
export function whenExpired(
  settings: RootSettings,
  profile: Profile,
  wanted: { id: string } | { job: string },
): number | undefined {
  const prefix = 'id' in wanted && wanted.id.trim().toLowerCase();
  const read = (folder: string): string =>
    gunzipSync(readFileSync(listIn(folder)), { finishFlush: constants.Z_SYNC_FLUSH }).toString();
  return ownFolders(settings, profile)
    .flatMap((folder) => attempt(() => read(folder))?.split('\n') ?? [])
    .flatMap((line) => attempt((): Expiry => JSON.parse(line)) ?? [])
    .findLast(({ job, ids }) =>
      'job' in wanted ? job === wanted.job : prefix && ids.some((id) => id.toLowerCase().startsWith(prefix)),
    )?.at;
}
