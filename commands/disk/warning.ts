import type { Notice } from '../../core/advisor/warning.js';
import type { Disk } from '../../core/system/disk.js';
import { DAY } from '../../core/units.js';
import { HISTORY } from '../../core/usage/kinds.js';
import type { Usage } from '../../core/usage/survey.js';
import { command, type Line, line, type Reply, strong } from '../reply.js';
import { crowder, hog, lookOutside } from './culprit.js';
import { freeInodes, freeSpace, within } from './words.js';

/** The words of a notice. With no `usage` (the scan failed, or is of another filesystem) it names no culprit. */
export function warningReply(notice: Notice, disk: Disk, usage?: Usage): Reply {
  if (notice.level === 'recovered') {
    const blocks = [line`${strong('The disk has recovered:')} ${left(notice, disk)}. Nothing more to do.`];
    return { blocks, data: notice };
  }
  const blocks = warningFacts(notice, disk, usage);
  blocks.push('', line`${command('reclaim')} shows what is safe to free, and asks before it removes anything.`);
  if (notice.level === 'warning') blocks.push(line`${command('disk mute 3d')} quiets all but critical warnings.`);
  return { blocks, data: notice };
}

/** How bad it is, and whose fault. The auto-prune question opens with these when a warning is due as well. */
export function warningFacts(notice: Notice, disk: Disk, usage?: Usage): Line[] {
  const end = notice.resource === 'bytes' ? 'it is full' : 'they run out';
  return [
    [strong(title(notice, disk))],
    `${left(notice, disk)}.`,
    ...(notice.resource === 'inodes' ? ['Each file needs one, however much space is free.'] : []),
    ...(notice.fullInMs ? [`At this rate ${end} ${within(notice.fullInMs)}.`] : []),
    ...(usage ? blame(notice, usage) : [line`What fills it was not measured: try ${command('disk')}.`]),
  ];
}

function left(notice: Notice, disk: Disk): string {
  return notice.resource === 'bytes' ? freeSpace(disk) : freeInodes(disk);
}

function isFilling({ fullInMs = Infinity }: Notice): boolean {
  return fullInMs <= DAY;
}

function title(notice: Notice, disk: Disk): string {
  const critical = notice.level === 'critical';
  if (notice.resource === 'inodes')
    return critical ? 'Critical: the disk is running out of inodes' : 'The disk is running low on inodes';
  if (disk.freeBytes === 0) return 'Critical: the disk is full';
  if (isFilling(notice)) return critical ? 'Critical: the disk is filling fast' : 'The disk is filling up';
  return critical ? 'Critical: the disk is almost full' : 'The disk is low on space';
}

function blame(notice: Notice, usage: Usage): Line[] {
  const { row, lines } = notice.resource === 'bytes' ? hog(usage, isFilling(notice)) : crowder(usage);
  if (row === usage.outside) return [...lines, lookOutside(usage, notice.resource)];
  if (row.name === HISTORY)
    return [...lines, line`${command('sessions stats')} shows what pruning old chats would free.`];
  return lines;
}
