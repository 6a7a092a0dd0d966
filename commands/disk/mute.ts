import { Refusal, UsageError } from '../../core/errors.js';
import { DAY, formatTime, parseDuration } from '../../core/units.js';
import { type InlineCommand, SURFACES } from '../command.js';
import { command, line } from '../reply.js';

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
    if (!saved && SURFACES[surface].shell)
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
