import { readDisk } from '../../core/system/disk.js';
import { formatBytes } from '../../core/units.js';
import type { Context, ReadCommand } from '../command.js';
import type { Reply } from '../reply.js';

export const disk: ReadCommand = {
  name: 'disk',
  summary: 'Show what fills the disk, and how long until it is full',
  options: [{ name: 'all', summary: 'Show every row with its path, and look outside Hermes in any case' }],
  kind: 'read',
  scope: 'root',
  role: 'viewer',
  usesHistory: true,
  run,
};

async function run(context: Context): Promise<Reply> {
  const { freeBytes, totalBytes } = readDisk(context.settings.root);
  // Every step starts with the free space, so that whichever of them is shown is an answer.
  const free = `${formatBytes(freeBytes)} free of ${formatBytes(totalBytes)}`;
  const progress: Context['progress'] = (now) => context.progress({ ...now, step: `${free}. ${now.step}` });
  progress({ step: 'Counting files' });

  // Loaded late, because every start of the program loads this file.
  const { report } = await import('./report.js');
  return report({ ...context, progress });
}
