import { type Outcome, totalBytes } from '../../core/cleaner.js';
import type { Survey } from '../../core/history/prune/survey.js';
import type { SpaceReceipt } from '../../core/history/space/optimize.js';
import type { Obstacle, Outlook } from '../../core/history/space/outlook.js';
import type { Hold } from '../../core/history/store/rule.js';
import { type Profile, storePath } from '../../core/home/profiles.js';
import { type Size, slackBytes } from '../../core/sqlite/size.js';
import { count, formatBytes, MiB } from '../../core/units.js';
import { percentFull } from '../disk/words.js';
import { type Block, code, command, type Line, line, type Reply, type Span, strong } from '../reply.js';

/** What the `sessions` commands all have to say. */

export const number = (n: number): string => n.toLocaleString('en-US');

/** Ends the words of a command with ids. After `--`, one that starts with a dash is not read as an option. */
export function withIds(words: string[], ids: string[]): string[] {
  return [...words, ...(ids.some((id) => /^\p{Pd}/u.test(id)) ? ['--'] : []), ...ids];
}

export function noStore(profile: Profile): Reply {
  return {
    blocks: [line`There are no conversations here: ${code(storePath(profile))} does not exist.`],
    data: { estimatedBytes: 0 },
  };
}

const LITESTREAM = 'Litestream copies this database, and would upload all of it again after a rewrite.';

/** Finishes a sentence that begins with an amount. */
function whenItReturns(obstacle: Obstacle): Span[] {
  const optimize = command('sessions optimize');
  switch (obstacle.kind) {
    case 'running':
      return line`after stopping Hermes and running ${optimize}. In use by ${code(obstacle.who)}.`;
    case 'unseen':
      return line`after stopping Hermes and running ${command('sessions optimize --vacuum')}.`;
    case 'replicated':
      return line`after stopping Hermes and running ${command('sessions optimize --vacuum')}. ${LITESTREAM}`;
    case 'room':
      return line`after freeing ${formatBytes(obstacle.shortBytes)} more and running ${optimize}, which has to copy the database.`;
    case 'snapshot':
      return line`is held by a snapshot or a reflinked copy. Once that is removed, run ${optimize}.`;
    case 'setting':
      return line`after running ${optimize}, since ${code('sessions.vacuum_after_prune')} is off.`;
    case 'no-need':
      return line`stays inside the database, for Hermes to reuse.`;
  }
}

/**
 * `storeBytes` come from the database, and `fileBytes` from files, which come back at once unless a snapshot holds them.
 * `copyBytes` is what the copy in the trash takes of the same disk.
 */
export function promise(outlook: Outlook, storeBytes: number, fileBytes = 0, copyBytes = 0): Line {
  if (outlook.route !== 'none') {
    const warning = outlook.replicated
      ? ` ${outlook.route === 'vacuum' ? 'Warning:' : 'It is not rewritten:'} ${LITESTREAM}`
      : '';
    return line`Frees about ${strong(formatBytes(Math.max(0, storeBytes + fileBytes - copyBytes)))}.${warning}`;
  }
  if (outlook.obstacle.kind === 'snapshot') [storeBytes, fileBytes] = [storeBytes + fileBytes, 0];
  const now = fileBytes > copyBytes ? `about ${formatBytes(fileBytes - copyBytes)}` : '0';
  return [...line`Frees ${strong(now)} now; about ${formatBytes(storeBytes)} `, ...whenItReturns(outlook.obstacle)];
}

/** Why a copy needs so much room, if that is because the database gives nothing back. */
export function whyNoRoom(outlook: Outlook): Line[] {
  if (outlook.route !== 'none') return [];
  const { kind } = outlook.obstacle;
  if (kind === 'snapshot') return ['A snapshot holds the database, so no space would come back.'];
  return kind === 'running'
    ? ['No space comes back here while Hermes runs. Stop Hermes and try again.']
    : ['No space would come back now, so the copy would only fill the disk.'];
}

export function sizeLine({ diskBytes, fileBytes, logBytes }: Size, before?: Size): string {
  const sparse = fileBytes - (diskBytes - logBytes) >= MiB;
  const length = sparse ? ` Its length, which ls shows, is still ${formatBytes(fileBytes)}.` : '';
  const change = before && before.diskBytes - diskBytes >= MiB ? `, down from ${formatBytes(before.diskBytes)}` : '';
  return `state.db takes ${formatBytes(diskBytes)} on disk${change}.${length}`;
}

/** What a job freed, first, and then what is still to do about the store's size. */
export function spaceLines({ releasedBytes, disk, after, outlook }: SpaceReceipt): Line[] {
  const freed = line`Freed ${strong(releasedBytes > 0 ? formatBytes(releasedBytes) : '0')}`;
  const free = `${formatBytes(disk.freeBytes)} is free (${percentFull(disk)}% full).`;
  const left = slackBytes(after);
  if (outlook?.route === 'none' && after.freeBytes > 0 && left > 0) {
    return [[...freed, ` now; ${formatBytes(left)} `, ...whenItReturns(outlook.obstacle), ` ${free}`]];
  }
  const lines: Line[] = [[...freed, `. ${free}`]];
  if (!outlook && left >= MiB) lines.push(line`${command('sessions optimize')} can return ${formatBytes(left)} more.`);
  // Hermes's snapshot copies the holes too, and fails if there is no room for them.
  if (outlook?.route === 'in-place' && after.fileBytes - (after.diskBytes - after.logBytes) >= MiB) {
    const needs = `Hermes's pre-update snapshot still needs the file's whole length, ${formatBytes(after.fileBytes)}.`;
    lines.push(line`${needs} To shorten it, stop Hermes and run ${command('sessions optimize --vacuum')}.`);
  }
  if (outlook && outlook.route !== 'none' && outlook.replicated) lines.push(LITESTREAM);
  return lines;
}

/** The `--json` keys of every receipt for a change to the store. */
export function spaceData(receipt: SpaceReceipt): object {
  return {
    releasedBytes: receipt.releasedBytes,
    freedBytes: receipt.freedBytes,
    storeBytes: receipt.after.diskBytes,
    route: receipt.outlook?.route,
    stopped: receipt.stopped,
  };
}

export function outcomeOf({ releasedBytes, freedBytes, stopped }: SpaceReceipt): Outcome {
  return { releasedBytes, freedBytes, problem: stopped };
}

const HOLDS: [Hold, string][] = [
  ['open', 'never ended'],
  ['pinned', 'pinned'],
  ['archived', 'archived'],
  ['busy', 'in the middle of a turn'],
  ['linked', 'linked to others that stay'],
  ['emptied', 'already emptied'],
];

/** Why old conversations stay. It suggests no shorter age: that would go against the age that the user chose. */
export function keptLines({ kept, all }: Survey): Line[] {
  const reasons = HOLDS.flatMap(([hold, words]) => {
    const conversations = kept[hold]?.conversations;
    return conversations ? [`${number(conversations)} ${words}`] : [];
  });
  const lines: Line[] = reasons.length > 0 ? [`Old but kept: ${reasons.join(', ')}.`] : [];
  if (kept.recent && kept.recent.bytes > 0.8 * all.bytes) {
    lines.push(`${Math.floor((100 * kept.recent.bytes) / all.bytes)}% of the history is too recent.`);
  }
  return lines;
}

const SOURCES_SHOWN = 8;

/** The largest sources first, and the rest in one row, so that the table adds up. */
export function sourceTable(sources: Survey['sources'], which: 'all' | 'going'): Block[] {
  // Sources are Hermes's words, and may be anything.
  const tallies = sources
    .filter((each) => each[which].sessions > 0)
    .map((each) => {
      const { conversations, bytes } = each[which];
      return { name: each.source.replace(/\s+/g, ' ').slice(0, 14), conversations, bytes };
    })
    .sort((a, b) => b.bytes - a.bytes);
  if (tallies.length > SOURCES_SHOWN) {
    const rest = tallies.splice(SOURCES_SHOWN - 1);
    const conversations = rest.reduce((sum, each) => sum + each.conversations, 0);
    tallies.push({ name: count(rest.length, 'other'), conversations, bytes: totalBytes(rest) });
  }
  const rows = tallies.map(({ name, conversations, bytes }) => [name, number(conversations), formatBytes(bytes)]);
  return rows.length > 0 ? [{ rows: [['Source', 'Count', 'About'], ...rows], right: [1, 2] }] : [];
}
