import { totalBytes } from '../../core/cleaner.js';
import { type Profile, storePath } from '../../core/home/profiles.js';
import type { SpaceReceipt } from '../../core/sessions/optimize.js';
import type { Obstacle, Outlook } from '../../core/sessions/outlook.js';
import type { Hold } from '../../core/sessions/rule.js';
import type { Survey, Tally } from '../../core/sessions/survey.js';
import { type Size, slackBytes } from '../../core/sqlite/size.js';
import { count, DAY, formatBytes, HOUR, MiB } from '../../core/units.js';
import { type Block, code, command, type Line, line, type Reply, type Span, strong } from '../reply.js';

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

/** `withFiles` if files outside the database were removed too. */
export function spaceLines({ freedBytes, before, after, outlook }: SpaceReceipt, withFiles = false): Line[] {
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
  else if (!withFiles && freedBytes + grownBytes >= Math.max(MiB, freedBytes / 10))
    lines.push(`About ${formatBytes(freedBytes + grownBytes)} of that came from elsewhere on the disk.`);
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

const SHORTER_AGES_DAYS = [30, 14, 7, 1];

/** Why sessions older than `ageMs` stay, and what to do if most of the store is out of reach. */
export function keptLines({ kept, all }: Survey, ageMs: number): Line[] {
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
    const days = SHORTER_AGES_DAYS.find((each) => each * DAY < ageMs - HOUR);
    const further = days ? line` To go further: ${command(`sessions prune --older-than ${days}d`)}.` : [];
    lines.push([`${share}% of the history is too recent.`, ...further]);
  }
  return lines;
}

const SOURCES_SHOWN = 8;

/** The largest sources first, and the rest in one row, so that the table adds up. */
export function sourceTable(sources: Survey['sources'], which: 'all' | 'going'): Block[] {
  // Sources are Hermes's words, and may be anything.
  const tallies = sources
    .map((each): Tally & { name: string } => ({ name: each.source.replace(/\s+/g, ' ').slice(0, 14), ...each[which] }))
    .filter(({ sessions }) => sessions > 0)
    .sort((a, b) => b.bytes - a.bytes);
  if (tallies.length > SOURCES_SHOWN) {
    const rest = tallies.splice(SOURCES_SHOWN - 1);
    const sessions = rest.reduce((sum, each) => sum + each.sessions, 0);
    tallies.push({ name: count(rest.length, 'other'), sessions, bytes: totalBytes(rest) });
  }
  const rows = tallies.map(({ name, sessions, bytes }) => [name, number(sessions), formatBytes(bytes)]);
  return rows.length > 0 ? [{ rows: [['Source', 'Sessions', 'About'], ...rows], right: [1, 2] }] : [];
}
