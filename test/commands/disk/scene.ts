import { mkdirSync, readdirSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { plainText } from '../../../adapters/text.js';
import { DAY, MiB } from '../../../core/units.js';
import { mountFilesystem } from '../../support/mount.js';
import { start, until } from '../../support/processes.js';
import { writeFiles } from '../../support/root.js';

export const mib = (size) => Buffer.alloc(Math.round(size * MiB), 1);

/** A root on a filesystem of its own, from `{ path: MiB }`. Its files were written three days ago. */
export function rootWith(files, megabytes = 256) {
  const point = mountFilesystem('tmpfs', megabytes);
  const root = join(point, 'hermes');
  mkdirSync(root);
  writeFiles(root, Object.fromEntries(Object.entries(files).map(([path, size]) => [path, mib(size)])));
  const then = new Date(Date.now() - 3 * DAY);
  for (const name of readdirSync(point, { recursive: true })) utimesSync(join(point, name), then, then);
  return { point, root };
}

/** `count` files of `size` MiB, for `rootWith`. */
export const many = (count, size, nameOf) =>
  Object.fromEntries(Array.from({ length: count }, (_, n) => [nameOf(n), size]));

export const withText = (reply) => ({ ...reply, text: plainText(reply, (command) => `/${command}`) });

/** Another process that writes `size` MiB to a file, deletes it and keeps it open. Gives its pid. */
export async function deleteWhileOpen(path, size) {
  const script = 'exec 3>"$0"; head -c "$1" /dev/zero >&3; rm "$0"; echo held; read end';
  const holder = start('sh', ['-c', script, path, `${size * MiB}`]);
  await until(() => holder.output.includes('held'));
  return holder.child.pid;
}

/** Another process that appends about 2 MiB a second to a file. */
export async function keepWriting(path) {
  const script = `setInterval(() => { fs.appendFileSync(process.argv[1], Buffer.alloc(100000, 1)); console.log('w'); }, 50)`;
  const writer = start(process.execPath, ['-e', script, path]);
  await until(() => writer.output.includes('w'));
  return writer;
}
