import { readDisk } from '../../core/system/disk.js';
import { formatBytes } from '../../core/units.js';
import type { Context, ReadHandler } from '../command.js';
import type { Reply } from '../reply.js';
import { report } from './report.js';

export const disk: ReadHandler = {
  run,
};

async function run(context: Context): Promise<Reply> {
  const { freeBytes, totalBytes } = readDisk(context.settings.root);
  // Every step starts with the free space, so that whichever of them is shown is an answer.
  const free = `${formatBytes(freeBytes)} free of ${formatBytes(totalBytes)}`;
  const progress: Context['progress'] = (now) => context.progress({ ...now, step: `${free}. ${now.step}` });
  progress({ step: 'Counting files' });

  return report({ ...context, progress });
}
