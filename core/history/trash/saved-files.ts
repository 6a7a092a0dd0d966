/** The transcript files and the spilled tool output in a copy, and writing them back. */
import {
  closeSync,
  constants,
  existsSync,
  fsyncSync,
  futimesSync,
  mkdirSync,
  openSync,
  readSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { Refusal } from '../../errors.js';
import { syncPath } from '../../system/save.js';
import { SECOND } from '../../units.js';
import type { Maintenance } from '../space/maintenance.js';
import { placeFor, type TranscriptFolder } from '../store/transcripts.js';
import type { TrashFile } from './files.js';
import { eachLine, lineReader } from './format.js';
import type { TrashEntry } from './list.js';

interface FileChunk {
  file: string;
  modifiedAt: number;
  size: number;
  offset: number;
  text?: string;
  base64?: string;
}

/** The size of each transcript file that an entry has all of, by its name. */
export function savedFiles({ file, pieces }: TrashEntry): Map<string, number> {
  const [read, sizes] = [lineReader(file.path), new Map<string, number>()];
  for (const piece of pieces.filter(({ files }) => files)) {
    const lines = read(piece.place);
    if (!lines) return new Map();
    for (const line of eachLine(lines, piece.lines)) {
      const chunk = JSON.parse(line.toString()) as FileChunk;
      if (chunk.offset + bytesIn(chunk).length >= chunk.size) sizes.set(chunk.file, chunk.size);
    }
  }
  return sizes;
}

const bytesIn = ({ text, base64 = '' }: FileChunk): Buffer =>
  text === undefined ? Buffer.from(base64, 'base64') : Buffer.from(text);

/** Whether a file has these bytes at this offset. */
function hasBytes(path: string, offset: number, bytes: Buffer): boolean {
  const fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  try {
    const found = Buffer.alloc(bytes.length);
    return readSync(fd, found, 0, found.length, offset) === found.length && found.equals(bytes);
  } finally {
    closeSync(fd);
  }
}

/** A file that is there already stays. Unless that begins with all of the saved one, the saved one gets another name. */
export function writeTranscripts(
  { work, profile }: Maintenance,
  { job }: TrashFile,
  lines: Generator<Buffer>,
  tally: { files: number; renamed: number },
  onlyMissing: boolean,
): void {
  const folders = new Set<string>();
  /** The file that is being written, and the names that it may take. */
  let open: { fd: number; temporary: string; paths: string[] } | undefined;
  /** The names that are taken by a file which has matched so far. */
  let alike: string[] = [];
  const close = (): void => {
    if (!open) return;
    closeSync(open.fd);
    rmSync(open.temporary, { force: true });
    open = undefined;
  };
  const begin = (name: string): typeof open => {
    const place = placeFor(work.settings, profile, name);
    if (!place) return undefined;
    const { folder, leaf } = place;
    if (onlyMissing && existsSync(join(folder.path, leaf))) return undefined;
    if (!folders.has(folder.path)) makeFolder(folder);
    folders.add(folder.path);
    const temporary = join(folder.path, '.keeper-restore.tmp');
    rmSync(temporary, { force: true });
    const paths = [leaf, `${leaf}.restored-${job}`].map((each) => join(folder.path, each));
    alike = paths.filter((path) => existsSync(path));
    return { fd: openSync(temporary, 'wx', 0o600), temporary, paths };
  };
  try {
    for (const line of lines) {
      const chunk = JSON.parse(line.toString()) as FileChunk;
      const { file, modifiedAt, size, offset } = chunk;
      if (offset === 0) {
        close();
        open = begin(file);
      }
      if (!open) continue;
      const { fd, temporary, paths } = open;
      const bytes = bytesIn(chunk);
      writeFileSync(fd, bytes);
      alike = alike.filter((path) => hasBytes(path, offset, bytes));
      if (offset + bytes.length < size || alike.length > 0) continue;
      futimesSync(fd, modifiedAt / SECOND, modifiedAt / SECOND);
      fsyncSync(fd);
      const free = paths.find((path) => !existsSync(path));
      if (!free) throw new Refusal('other files have their names');
      renameSync(temporary, free);
      tally.files++;
      if (free !== paths[0]) tally.renamed++;
    }
    for (const folder of folders) syncPath(folder);
  } finally {
    close();
  }
}

function makeFolder({ path, obstacle }: TranscriptFolder): void {
  let reason = obstacle();
  // A symlink on the way to it shows only once the folder is there.
  if (!reason && mkdirSync(path, { recursive: true, mode: 0o700 })) reason = obstacle();
  if (reason) throw new Refusal(`their folder was left alone, because ${reason}`);
}
