/** The files in a zip, each read as a stream and checked against its checksum. Nothing is unpacked to the disk. */
import { createReadStream } from 'node:fs';
import { open } from 'node:fs/promises';
import { pipeline } from 'node:stream';
import { crc32, createInflateRaw } from 'node:zlib';
import type { Entry } from 'yauzl';
import { KiB } from '../units.js';

export interface Zipped {
  name: string;
  bytes: number;
  /** It throws at the end if the bytes fail their checksum. */
  read(): AsyncIterable<Buffer>;
}

const LOCAL_HEADER = { mark: 0x04034b50, bytes: 30 };

/** From the directory at a zip's end. It throws an error with no `code` if that is missing or broken. */
export async function listZip(path: string, signal: AbortSignal): Promise<Zipped[]> {
  const { default: yauzl } = await import('yauzl');
  // Left to decode the names, it would refuse a whole zip for one that has a backslash.
  const zip = await yauzl.openPromise(path, { decodeStrings: false, validateEntrySizes: false });
  const files: Zipped[] = [];
  for await (const entry of zip.eachEntry()) {
    signal.throwIfAborted();
    const [name, bytes] = [entry.fileNameRaw.toString(), entry.uncompressedSize];
    if (!name.endsWith('/')) files.push({ name, bytes, read: () => unzip(path, entry, signal) });
  }
  return files;
}

/** It opens the zip anew, so that a listing holds no descriptor. */
async function* unzip(path: string, entry: Entry, signal: AbortSignal): AsyncGenerator<Buffer> {
  const { relativeOffsetOfLocalHeader: offset, compressedSize, compressionMethod } = entry;
  const [file, header] = [await open(path), Buffer.alloc(LOCAL_HEADER.bytes)];
  await file.read(header, 0, header.length, offset).finally(() => file.close());
  let [crc, bytes] = [0, 0];
  if (compressedSize > 0) {
    const start = offset + header.length + header.readUInt16LE(26) + header.readUInt16LE(28);
    const packed = createReadStream(path, { start, end: start + compressedSize - 1, signal });
    // An error reaches the loop through the last stream.
    const unpacked =
      compressionMethod === 8 ? pipeline(packed, createInflateRaw({ chunkSize: 64 * KiB }), () => {}) : packed;
    for await (const chunk of unpacked) {
      [crc, bytes] = [crc32(chunk, crc), bytes + chunk.length];
      yield chunk;
    }
  }
  if (header.readUInt32LE(0) !== LOCAL_HEADER.mark || crc !== entry.crc32 || bytes !== entry.uncompressedSize) {
    throw new Error('a file in it fails its checksum');
  }
}
