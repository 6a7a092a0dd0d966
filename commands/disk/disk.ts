import { Refusal, UsageError } from '../../core/errors.js';
import { readDisk } from '../../core/system/disk.js';
import { DAY, formatBytes, formatTime, parseDuration } from '../../core/units.js';
import type { Context, InlineCommand, ReadCommand } from '../command.js';
import type { Reply } from '../reply.js';
import { command, line } from '../reply.js';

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

const MAX_MUTE_DAYS = 365;

export const diskMute: InlineCommand = {
  name: 'disk mute',
  summary: 'Quiet all but critical disk warnings for a while',
  argument: { name: 'AGE', summary: 'how long, such as 3d (1d if left out), or off', repeats: true },
  kind: 'inline',
  scope: 'root',
  role: 'admin',
  changes: () => true,
  async run({ args, service, now, surface }) {
    const text = args.join(' ') || '1d';
    const ms = text.toLowerCase() === 'off' ? 0 : parseDuration(text, 'disk mute');
    if (ms > MAX_MUTE_DAYS * DAY) {
      throw new UsageError(
        `Warnings can be muted for at most ${MAX_MUTE_DAYS} days. KEEPER_DISK_WARNINGS=off ends them.`,
      );
    }
    const until = now() + ms;
    const saved = service.muteWarnings(until);
    if (!saved && surface === 'terminal')
      throw new Refusal('The journal cannot be written, so the mute was not saved.');
    const blocks = [
      ms === 0
        ? 'Disk warnings are no longer muted.'
        : line`Disk warnings are muted until ${formatTime(until)}, except critical ones. ${command('disk mute off')} ends that.`,
      ...(saved ? [] : ['The journal cannot be written, so a restart would forget this.']),
    ];
    return { reply: { blocks, data: { mutedUntil: until } } };
  },
};
