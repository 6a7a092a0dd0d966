/** What the report, the chart and the alert say in the same words. */

import { dirname } from 'node:path';
import type { Resource } from '../../core/advisor/warning.js';
import { totalBytes } from '../../core/cleaner.js';
import type { Disk } from '../../core/system/disk.js';
import { count, DAY, formatBytes, formatDuration, HOUR, MINUTE } from '../../core/units.js';
import type { Named } from '../../core/usage/culprit.js';
import { HISTORY, OUTSIDE } from '../../core/usage/rows.js';
import type { Consumer, Usage } from '../../core/usage/survey.js';
import { joinWords } from '../input/words.js';
import { code, command, type Line, line, type Offer, type Span } from '../reply.js';

const MAX_PATH_CHARACTERS = 100;

/** As `df` works it out: blocks held back for root count on neither side. */
export function percentFull({ usedBytes, freeBytes }: Disk): number {
  return Math.ceil((100 * usedBytes) / (usedBytes + freeBytes || 1));
}

export function freeSpace(disk: Disk): string {
  return `${formatBytes(disk.freeBytes)} free of ${formatBytes(disk.totalBytes)} (${percentFull(disk)}% full)`;
}

export function inAbout(ms: number): string {
  return ms < 2 * MINUTE ? 'within minutes' : `in about ${formatDuration(ms)}`;
}

export function since(then: number, now: number): string {
  if (Math.abs(now - then - DAY) <= 6 * HOUR) return 'since yesterday';
  return now - then < 2 * MINUTE ? 'just now' : `in the last ${formatDuration(now - then)}`;
}

/** Follows the word "Disk": `99% full: 361 MiB left, full in about 40 minutes.` */
export function howFull(disk: Disk, resource: Resource, fullInMs?: number): string {
  const outlook = (end: string, left: number): string =>
    fullInMs === undefined || left === 0 ? '' : `, ${end} ${inAbout(fullInMs)}`;
  return resource === 'bytes'
    ? `${percentFull(disk)}% full: ${formatBytes(disk.freeBytes)} left${outlook('full', disk.freeBytes)}.`
    : `low on inodes: room for ${count(disk.freeInodes, 'more file')}${outlook('none', disk.freeInodes)}.`;
}

/** A user's file can be named anything. A long name keeps its end, which says most. */
export function shorten(name: string, most: number): string {
  const characters = [...name.replace(/[\p{C}\p{Zl}\p{Zp}]/gu, '?')];
  if (characters.length > most) characters.splice(Math.floor(most / 3), characters.length - most + 1, '…');
  return characters.join('');
}

/** What a thing is called at the start of a line. */
export function nameOf({ path, count: alike, advice, heldBy }: Named): Span[] {
  const shown = path ? [code(shorten(path, MAX_PATH_CHARACTERS))] : [];
  const what = heldBy ? 'a deleted file' : (advice?.name ?? (path ? undefined : 'something outside Hermes'));
  if (!what) return [...shown, ...(alike ? [` (${alike.toLocaleString('en-US')})`] : [])];
  return [what.charAt(0).toUpperCase() + what.slice(1), ...shown.flatMap((span) => [' (', span, ')'])];
}

export function amountOf({ bytes, files }: Pick<Named, 'bytes' | 'files'>, resource: Resource): string {
  return resource === 'bytes' ? formatBytes(bytes) : count(files, 'file');
}

/** Names the culprit, and says what only its owner can do about it. */
export function blame(usage: Usage): Line[] {
  const { culprit, resource, beyond } = usage;
  if (!culprit) return blameUnseen(usage);
  const isPartial = culprit.files > 1 && (usage.partial || (culprit.row === OUTSIDE && beyond?.partial));
  const verb = resource === 'bytes' ? 'is' : 'has';
  const size = ` ${verb} ${isPartial ? 'at least ' : ''}${amountOf(culprit, resource)}${growthOf(culprit, usage.at)}.`;
  const steps = adviceFor(culprit, usage);
  const note = steps.length === 0 && culprit.advice?.note;
  // Look-alike files need not be counted twice.
  const named = resource === 'inodes' && culprit.count === culprit.files ? { ...culprit, count: undefined } : culprit;
  return [[...nameOf(named), size], ...(note ? [note] : steps)];
}

function growthOf({ bytesPerSecond = 0, grewBytes = 0, grewSince, grewAtMost }: Named, now: number): string {
  if (60 * bytesPerSecond > grewBytes) return `, and is growing by ${formatBytes(bytesPerSecond)} a second`;
  if (!grewBytes || !grewSince) return '';
  return `, and grew ${grewAtMost ? 'up to ' : ''}${formatBytes(grewBytes)} ${since(grewSince, now)}`;
}

function blameUnseen({ outside, beyond, resource }: Usage): Line[] {
  if (!outside[resource === 'bytes' ? 'bytes' : 'files']) return [];
  const amount = amountOf({ ...outside, bytes: beyond?.unseenBytes ?? outside.bytes }, resource);
  if (!beyond) return [`Most of it is outside Hermes: ${amount}.`];
  if (beyond.partial) return [`Most of it is outside Hermes, where time ran out before ${amount} was seen.`];
  const [program] = beyond.closed;
  const unread = `${amount} outside Hermes cannot be ${beyond.unreadable > 0 ? 'read by this user' : 'seen from here'}.`;
  return [
    program?.name && program.command
      ? line`${unread} If that is ${program.name}, run ${code(program.command)}.`
      : unread,
  ];
}

/** What someone with a shell can do about a place, and how to learn its path where that is withheld. */
export function adviceFor({ row, path, advice, heldBy }: Named, { showsOutside }: Usage): Line[] {
  if (heldBy) {
    const holder = line`${code(heldBy.name)} (pid ${heldBy.pid}) still has it open`;
    // What a process writes to a deleted database is nowhere else.
    if (path && /\.db(-wal)?$/.test(path)) {
      return [[...holder, ...line`. Copy it from ${code(`/proc/${heldBy.pid}/fd`)} before any restart.`]];
    }
    return [[...holder, '. Restart that to free it.']];
  }
  if (advice?.command) {
    return [line`${advice.loses ? 'If you no longer need it' : 'To shrink it'}, run ${code(advice.command)}.`];
  }
  return row !== OUTSIDE || showsOutside
    ? []
    : [line`An admin can see its path by sending ${command('disk')} in a direct message.`];
}

/** The one step to take next, as a line and a button. Chat history is only ever pointed to. */
export function nextStep(usage: Usage, ownProfile: string): { line: Span[]; offer: Offer } | undefined {
  const { culprit } = usage;
  const fix = usage.reclaim?.best;
  if (culprit?.row === HISTORY && (fix?.bytes ?? 0) < culprit.bytes / 20) {
    const profile = /^profiles\/([^/]+)/.exec(culprit.path ?? '')?.[1] ?? 'default';
    const words = `sessions stats${profile === ownProfile ? '' : ` --profile ${profile}`}`;
    return {
      line: line`${command(words)} shows which conversations are large.`,
      offer: { label: 'See the largest', argv: words.split(' ') },
    };
  }
  const folder =
    culprit?.advice?.unknown &&
    culprit.path &&
    (culprit.files > 1 && !culprit.count ? culprit.path : dirname(culprit.path));
  if (folder && folder !== '.' && (fix?.bytes ?? 0) < culprit.bytes / 20) {
    const argv = ['disk', `--path=${folder}`];
    return { line: line`${command(joinWords(argv))} shows what is in there.`, offer: { label: 'Look inside', argv } };
  }
  if (!fix) return undefined;
  const argv = ['reclaim', '--only', fix.name, ...(fix.args ?? [])];
  const label = { logs: 'Trim logs', optimize: 'Compact history' }[fix.name] ?? `Clear ${fix.name.replace('-', ' ')}`;
  const size = fix.bytes === undefined ? undefined : formatBytes(fix.bytes);
  return {
    line: line`${command(argv.join(' '))} ${size ? `frees up to ${size}` : 'shows what can go'}.`,
    offer: { label: size ? `${label}: ${size}` : label, argv },
  };
}

/** One bar of the chart, or one row of the table. */
export type Bar = Pick<Consumer, 'name' | 'bytes' | 'freeableBytes' | 'main'>;

/** At most `most` of Hermes's rows, and then the rest. They add up to what the disk has in use. */
export function barsOf({ consumers, outside, hermesBytes, deleted, beyond }: Usage, most: number): Bar[] {
  const shown = consumers.slice(0, most).filter((row) => row.bytes > 0 && row.bytes >= hermesBytes / 200);
  const freeableBytes = consumers.slice(shown.length).reduce((sum, row) => sum + (row.freeableBytes ?? 0), 0);
  const deletedBytes = Math.min(outside.bytes, totalBytes(deleted));
  return [
    ...shown,
    { name: 'rest of Hermes', bytes: hermesBytes - totalBytes(shown), freeableBytes },
    { name: 'deleted, open', bytes: deletedBytes, main: deleted[0] },
    { ...outside, bytes: outside.bytes - deletedBytes, main: beyond?.spots[0] },
  ].filter((bar) => bar.bytes > 0);
}
