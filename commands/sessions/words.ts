import { type Profile, storePath } from '../../core/home/profiles.js';
import type { SpaceReceipt } from '../../core/sessions/optimize.js';
import type { Obstacle, Outlook } from '../../core/sessions/outlook.js';
import type { Hold } from '../../core/sessions/rule.js';
import type { Survey } from '../../core/sessions/survey.js';
import { type Size, slackBytes } from '../../core/sqlite/size.js';
import { formatBytes, MiB } from '../../core/units.js';
import { code, command, type Line, line, type Reply, type Span, strong } from '../reply.js';

/** What the `sessions` commands all have to say. */

export const number = (n: number): string => n.toLocaleString('en-US');

export function noStore(profile: Profile): Reply {
  return {
    blocks: [line`There are no sessions here: ${code(storePath(profile))} does not exist.`],
    data: { estimatedBytes: 0 },
  };
}

/** Finishes a sentence that begins with an amount. */
function whenItReturns(obstacle: Obstacle): Span[] {
  const optimize = command('sessions optimize');
  switch (obstacle.kind) {
    case 'running':
      return line`after stopping Hermes and running ${optimize}. In use by ${code(obstacle.who)}.`;
    case 'unseen':
      return line`after stopping Hermes and running ${command('sessions optimize --vacuum')}.`;
    case 'room':
      return line`after freeing ${formatBytes(obstacle.shortBytes)} more and running ${optimize}, which has to copy the database.`;
    case 'setting':
      return line`after running ${optimize}, since ${code('sessions.vacuum_after_prune')} is off.`;
    case 'no-need':
      return line`stays inside the database, for Hermes to reuse.`;
  }
}

/** `storeBytes` come from the database, and `fileBytes` from files, which always come back at once. */
export function promise(outlook: Outlook, storeBytes: number, fileBytes = 0): Line {
  if (outlook.route !== 'none') return line`Frees about ${strong(formatBytes(storeBytes + fileBytes))}.`;
  const now = fileBytes > 0 ? `about ${formatBytes(fileBytes)}` : '0';
  return [...line`Frees ${strong(now)} now; about ${formatBytes(storeBytes)} `, ...whenItReturns(outlook.obstacle)];
}

export function sizeLine({ diskBytes, fileBytes, logBytes }: Size, before?: Size): string {
  const sparse = fileBytes - (diskBytes - logBytes) >= MiB;
  const length = sparse ? ` Its length, which ls shows, is still ${formatBytes(fileBytes)}.` : '';
  const change = before && before.diskBytes - diskBytes >= MiB ? `, down from ${formatBytes(before.diskBytes)}` : '';
  return `state.db takes ${formatBytes(diskBytes)} on disk${change}.${length}`;
}

export function spaceLines({ freedBytes, before, after, outlook }: SpaceReceipt): Line[] {
  const freed = line`Freed ${strong(freedBytes > 0 ? formatBytes(freedBytes) : '0')}`;
  const left = slackBytes(after);
  const lines: Line[] = [];
  if (outlook?.route === 'none' && after.freeBytes > 0 && left > 0) {
    lines.push([...freed, ` now; ${formatBytes(left)} `, ...whenItReturns(outlook.obstacle)]);
  } else {
    lines.push([...freed, '.']);
    if (!outlook && left >= MiB)
      lines.push(line`${command('sessions optimize')} can return ${formatBytes(left)} more.`);
  }
  const grownBytes = after.diskBytes - before.diskBytes;
  if (grownBytes >= MiB) lines.push(`The database grew by ${formatBytes(grownBytes)} meanwhile.`);
  else if (freedBytes <= -MiB) lines.push(`Free space fell by ${formatBytes(-freedBytes)} meanwhile.`);
  return [...lines, sizeLine(after, before)];
}

const HOLDS: [Hold, string][] = [
  ['open', 'never ended'],
  ['pinned', 'pinned'],
  ['archived', 'archived'],
  ['busy', 'in the middle of a turn'],
  ['linked', 'in a conversation that is kept'],
  ['emptied', 'already emptied'],
];

/** Why sessions that are old enough stay, and what to do if most of the store is out of reach. */
export function keptLines({ kept, all }: Survey): Line[] {
  const reasons = HOLDS.flatMap(([hold, words]) => (kept[hold] ? `${number(kept[hold].sessions)} ${words}` : []));
  const lines: Line[] = reasons.length > 0 ? [`Old but kept: ${reasons.join(', ')}.`] : [];
  if (kept.open && kept.open.bytes > all.bytes / 10) {
    lines.push(
      `Those that never ended hold about ${formatBytes(kept.open.bytes)}. Only Hermes may end a session: ` +
        'with auto-prune on, recent releases end idle cron and CLI ones, which can go a retention period later.',
    );
  }
  if (kept.recent && kept.recent.bytes > 0.8 * all.bytes) {
    const share = Math.floor((100 * kept.recent.bytes) / all.bytes);
    lines.push(
      line`${share}% of the history is too recent. To go further: ${command('sessions prune --older-than 14d')}.`,
    );
  }
  return lines;
}

/** Sources are Hermes's words, and may be anything. */
export function sourceName(source: string): string {
  return source.replace(/\s+/g, ' ').slice(0, 14);
}
