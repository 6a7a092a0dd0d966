import { readDisk } from '../../core/system/disk.js';
import { count, formatBytes } from '../../core/units.js';
import { lookInside } from '../../core/usage/inside.js';
import type { Context, ReadHandler } from '../command.js';
import { joinWords } from '../input/words.js';
import { code, command, line, type Reply, strong } from '../reply.js';
import { repeatedLine, report } from './report.js';
import { shorten } from './words.js';

const SHOWN = { brief: 8, all: 40, buttons: 3 };

export const disk: ReadHandler = {
  async run(context) {
    const { freeBytes, totalBytes } = readDisk(context.settings.root);
    // Every step starts with the free space, so that whichever of them is shown is an answer.
    const free = `${formatBytes(freeBytes)} free of ${formatBytes(totalBytes)}`;
    const progress: Context['progress'] = (now) => context.progress({ ...now, step: `${free}. ${now.step}` });
    progress({ step: 'Counting files' });
    const { path } = context.values;
    return path === undefined ? report({ ...context, progress }) : inside(path, context);
  },
};

async function inside(typed: string, context: Context): Promise<Reply> {
  const most = context.flags.includes('all') ? SHOWN.all : SHOWN.brief;
  const { path, bytes, files, isFolder, largest } = await lookInside(context, typed, most);
  const nameOf = (inner: string): string => inner.slice(inner.lastIndexOf('/') + 1);
  const offers = largest
    .filter((each) => each.isFolder && each.bytes > bytes / 10)
    .slice(0, SHOWN.buttons)
    .map((each) => ({ label: `Open ${shorten(nameOf(each.path), 20)}`, argv: ['disk', `--path=${each.path}`] }));
  const rows = largest.map((each) => [
    formatBytes(each.bytes),
    shorten(nameOf(each.path), 24) + (each.isFolder ? '/' : ''),
  ]);
  return {
    blocks: [
      line`${code(shorten(path || '.', 100))} is ${strong(formatBytes(bytes))}${isFolder ? `, in ${count(files, 'file')}` : ''}.`,
      { rows, right: [0] },
      ...repeatedLine(path, context),
    ],
    footer: offers.slice(0, 1).map(({ argv }) => line`Further in: ${command(joinWords(argv))}`),
    offers,
    data: {
      path,
      bytes,
      files,
      largest: largest.map((each) => ({ path: each.path, bytes: each.bytes, files: each.files })),
    },
  };
}
