import type { Resource } from '../../core/advisor/warning.js';
import { shellWord } from '../../core/system/shell.js';
import { count, formatBytes } from '../../core/units.js';
import type { Row, Usage } from '../../core/usage/survey.js';
import { code, type Line, line } from '../reply.js';
import { isMostlyOutside, mainFile, since } from './words.js';

export interface Culprit {
  row: Row;
  lines: Line[];
}

/** What is taking the bytes. On a disk that is filling, that is what grows, however small it still is. */
export function hog(usage: Usage, filling: boolean): Culprit {
  const { consumers, outside, disk } = usage;
  const [fastest = outside] = [...consumers, outside].sort((a, b) => (b.grewBytes ?? 0) - (a.grewBytes ?? 0));
  const grewBytes = fastest.grewBytes ?? 0;
  if (grewBytes > 0 && grewBytes >= (filling ? disk.freeBytes / 50 : Math.max(disk.freeBytes, disk.usedBytes / 20))) {
    const sizes = `up ${formatBytes(grewBytes)} ${since(usage)}, to ${formatBytes(fastest.bytes)}`;
    return { row: fastest, lines: [line`Growing fastest: ${code(fastest.name)}, ${sizes}.`, ...mainFile(fastest)] };
  }
  const [largest = outside] = consumers;
  const inside = line`Largest in Hermes: ${code(largest.name)}, ${formatBytes(largest.bytes)}.`;
  if (!isMostlyOutside(usage)) return { row: largest, lines: [inside, ...mainFile(largest)] };
  return { row: outside, lines: [`Most of the used space is outside Hermes: ${formatBytes(outside.bytes)}.`, inside] };
}

/** What is taking the inodes. */
export function crowder({ consumers, outside, disk }: Usage): Culprit {
  const [most = outside] = consumers.toSorted((a, b) => b.files - a.files);
  const inside = line`Most files in Hermes: ${code(most.name)}, with ${count(most.files, 'file')}.`;
  if (outside.files <= (disk.totalInodes - disk.freeInodes) / 2) return { row: most, lines: [inside] };
  return { row: outside, lines: [`Most files are outside Hermes: ${count(outside.files, 'file')}.`, inside] };
}

export function lookOutside({ mountPoint }: Usage, resource: Resource): Line {
  const du = `du -xh${resource === 'inodes' ? ' --inodes' : ''} -d2 ${shellWord(mountPoint)} | sort -h | tail`;
  return line`To see what is outside, run ${code(du)} as root.`;
}
