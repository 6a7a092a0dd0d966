import { readDisk } from '../../core/system/disk.js';
import { formatBytes } from '../../core/units.js';
import type { Context, ReadCommand } from '../command.js';
import type { Reply } from '../reply.js';

export const disk: ReadCommand = {
  name: 'disk',
  summary: 'Show what fills the disk, and how long until it is full',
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

  const { samplesUpTo, survey } = await import('../../core/usage/survey.js');
  const { usageReply } = await import('./report.js');
  const cleaners = context.unattended ? undefined : (await import('../../core/reclaim/cleaners.js')).CLEANERS;
  const usage = await survey({ ...context, progress }, context.history, cleaners);
  const reply = usageReply(usage, { bars: context.surface === 'terminal' });
  if (context.surface === 'terminal') return reply;

  try {
    const { drawChart } = await import('./chart.js');
    return { ...reply, image: await drawChart(usage, samplesUpTo(context.history, usage.disk, usage.at)) };
  } catch {
    // The words are the answer, and a host short of memory may be unable to add the picture.
    return { ...reply, blocks: [...reply.blocks, 'The chart could not be drawn.'] };
  }
}
