/** Phrases that the report, the chart and the warnings share. */
import type { Disk } from '../../core/system/disk.js';
import { count, DAY, formatBytes, formatDuration, HOUR, MINUTE } from '../../core/units.js';
import type { Row, Usage } from '../../core/usage/survey.js';
import { code, type Line, line } from '../reply.js';

const MAX_ROWS = 6;
const MAX_LABEL_CHARACTERS = 15;

/** As `df` works it out: blocks held back for root count on neither side. */
export function percentFull({ usedBytes, freeBytes }: Disk): number {
  return Math.ceil((100 * usedBytes) / (usedBytes + freeBytes || 1));
}

export function freeSpace(disk: Disk): string {
  return `${formatBytes(disk.freeBytes)} free of ${formatBytes(disk.totalBytes)} (${percentFull(disk)}% full)`;
}

export function freeInodes(disk: Disk): string {
  return `${count(disk.freeInodes, 'inode')} free (${Math.floor((100 * disk.freeInodes) / disk.totalInodes)}%)`;
}

export function within(ms: number): string {
  return ms < 2 * MINUTE ? 'within minutes' : `in about ${formatDuration(ms)}`;
}

export function since({ at, comparedWith = at }: Usage): string {
  const ageMs = at - comparedWith;
  return Math.abs(ageMs - DAY) <= 6 * HOUR ? 'since yesterday' : `in the last ${formatDuration(ageMs)}`;
}

export function isMostlyOutside({ outside, hermesBytes }: Usage): boolean {
  return outside.bytes > hermesBytes;
}

/** One file that is most of a consumer is the real culprit. */
export function mainFile({ name, bytes, largest }: Row): Line[] {
  if (!largest || largest.bytes <= bytes / 2 || [name, 'state.db'].includes(largest.path)) return [];
  return [line`${code(largest.path)} alone is ${formatBytes(largest.bytes)}.`];
}

/** The rows that fit a phone, with names that fit a column. They add up to what the disk has in use. */
export function breakdown({ consumers, outside, hermesBytes, reclaim }: Usage): Row[] {
  const shown = consumers.slice(0, MAX_ROWS).filter((row) => row.bytes > 0 && row.bytes >= hermesBytes / 200);
  const sum = (rows: Row[], key: 'bytes' | 'files' | 'freeableBytes'): number =>
    rows.reduce((total, row) => total + (row[key] ?? 0), 0);
  const hidden = consumers.slice(shown.length);
  const rest = {
    name: 'rest of Hermes',
    bytes: hermesBytes - sum(shown, 'bytes'),
    files: sum(hidden, 'files'),
    freeableBytes: reclaim && sum(hidden, 'freeableBytes'),
  };
  return [...shown, ...(rest.bytes > 0 ? [rest] : []), outside].map((row) => ({ ...row, name: label(row.name) }));
}

/** A user's folder can be named anything. */
function label(name: string): string {
  const characters = [...name.replace(/[\p{C}\p{Zl}\p{Zp}]/gu, '?')];
  if (characters.length > MAX_LABEL_CHARACTERS) characters.splice(MAX_LABEL_CHARACTERS - 1, Infinity, '…');
  return characters.join('');
}
