/** The warning that the watcher posts: how bad it is, whose fault, and the one step that helps most. */
import { realpathSync } from 'node:fs';
import type { Notice } from '../../core/advisor/warning.js';
import { type Disk, readDisk } from '../../core/system/disk.js';
import { count } from '../../core/units.js';
import type { Culprit } from '../../core/usage/growth.js';
import type { Usage } from '../../core/usage/survey.js';
import type { Context } from '../command.js';
import { command, type Line, line, type Offer, type Reply, strong } from '../reply.js';
import { blame, freeSpace, howFull, nextStep } from './words.js';

const MUTE: Offer = { label: 'Mute for a day', argv: ['disk', 'mute', '1d'] };

/** Words a notice, for the filesystem of the profile. The culprit may be a path outside Hermes. */
export async function diskAlert(context: Context, notice: Notice): Promise<{ reply: Reply; culprit?: Culprit }> {
  const base = realpathSync(context.profile.home);
  if (notice.level === 'recovered') return { reply: warningReply(notice, readDisk(base)) };
  const { surveyDisk } = await import('../../core/usage/survey.js');
  const { usage, culprit } = await surveyDisk(context, context.history, {
    effort: 'alert',
    private: context.private,
    base,
    resource: notice.resource,
  });
  return { reply: warningReply(notice, usage.disk, usage, context.profile.name), culprit };
}

/** With no `usage`, as when the look failed or took too long, it names no culprit. */
export function warningReply(notice: Notice, disk: Disk, usage?: Usage, profile = 'default'): Reply {
  const { level, resource, fullInMs } = notice;
  if (level === 'recovered') {
    const left = resource === 'bytes' ? freeSpace(disk) : `room for ${count(disk.freeInodes, 'more file')}`;
    return { blocks: [line`${strong('The disk has recovered:')} ${left}.`] };
  }
  const step = usage && nextStep(usage, profile);
  const first = step ? [step.offer] : [];
  const blocks: Line[] = [
    [strong(`${level === 'critical' ? 'Critical: disk' : 'Disk'} ${howFull(disk, resource, fullInMs)}`)],
    ...(usage ? blame(usage) : [line`${command('disk')} shows what fills it.`]),
    step?.line ?? line`${command('reclaim')} shows what can go.`,
  ];
  const offers: Offer[] = [
    ...first,
    { label: first.length > 0 ? 'Other ways' : 'Free space', argv: ['reclaim'] },
    ...(first.length > 0 ? [] : [{ label: 'What fills it', argv: ['disk'] }]),
    MUTE,
  ];
  return { blocks, offers };
}
