import { isLowOnInodes } from '../../core/advisor/warning.js';
import { count, DAY, formatBytes, MiB } from '../../core/units.js';
import type { Detour } from '../../core/usage/homes.js';
import { DAMAGED_COPIES, HISTORY, isUnlisted, WAL } from '../../core/usage/kinds.js';
import type { Usage } from '../../core/usage/survey.js';
import { code, command, type Line, line, type Reply, strong, type Table } from '../reply.js';
import { crowder, lookOutside } from './culprit.js';
import { breakdown, freeInodes, freeSpace, isMostlyOutside, mainFile, since, within } from './words.js';

const BAR_CELLS = 24;
const MAX_DETOURS = 3;
const LARGE_WAL_BYTES = 64 * MiB;

export function usageReply(usage: Usage, { bars }: { bars: boolean }): Reply {
  const [largest] = usage.consumers;
  const canFree = usage.reclaim && usage.reclaim.safeBytes + usage.reclaim.optionalBytes > 0;
  return {
    blocks: [
      ...headline(usage),
      '',
      table(usage, bars),
      '',
      ...(largest && !isMostlyOutside(usage) ? mainFile(largest) : []),
      ...growth(usage),
      ...nextSteps(usage),
      ...caveats(usage),
    ],
    offers: canFree ? [{ label: 'Reclaim space', argv: ['reclaim'] }] : undefined,
    data: usage,
  };
}

function headline(usage: Usage): Line[] {
  const { disk, outside, hermesBytes, bytesFullInMs, inodesFullInMs } = usage;
  const lines: Line[] = [];
  if (isMostlyOutside(usage)) {
    const shares = `${formatBytes(outside.bytes)}, against Hermes's ${formatBytes(hermesBytes)}`;
    lines.push(line`${strong('Most of the used space is outside Hermes:')} ${shares}.`);
  }
  lines.push([strong(freeSpace(disk))]);
  if (disk.freeBytes > 0) lines.push(outlook(bytesFullInMs, usage.watchedMs));
  if (disk.totalInodes > 0) {
    lines.push(`${freeInodes(disk)}${inodesFullInMs === undefined ? '' : `, running out ${within(inodesFullInMs)}`}.`);
    if (isLowOnInodes(disk)) lines.push(...crowder(usage).lines);
  }
  return lines;
}

function outlook(fullInMs: number | undefined, watchedMs: number): Line {
  if (fullInMs !== undefined) return line`At this rate it is ${strong(`full ${within(fullInMs)}`)}.`;
  if (watchedMs >= DAY) return 'No steady growth that would fill it soon.';
  return watchedMs > 0 ? 'No forecast yet: under a day of readings.' : 'No forecast: that needs the service running.';
}

function table(usage: Usage, bars: boolean): Table {
  const rows = breakdown(usage);
  const longest = Math.max(1, ...rows.map((row) => row.bytes));
  const cells = (bytes: number): number => Math.round((BAR_CELLS * bytes) / longest);
  const body = rows.map(({ name, bytes, freeableBytes = 0 }) => [
    name,
    formatBytes(bytes),
    freeableBytes > 0 ? formatBytes(freeableBytes) : '-',
    ...(bars ? ['█'.repeat(cells(bytes) - cells(freeableBytes)) + '░'.repeat(cells(freeableBytes))] : []),
  ]);
  return { rows: [['What', 'Size', 'Can free'], ...body], right: [1, 2] };
}

function growth(usage: Usage): Line[] {
  if (usage.comparedWith === undefined) return [];
  const grown = [...usage.consumers, usage.outside]
    .map(({ name, grewBytes = 0 }) => ({ name, grewBytes }))
    .filter(({ grewBytes }) => grewBytes >= MiB)
    .sort((a, b) => b.grewBytes - a.grewBytes)
    .slice(0, 3);
  if (grown.length === 0) return [`Nothing grew much ${since(usage)}.`];
  const list = grown.flatMap(({ name, grewBytes }) => line`, ${code(name)} +${formatBytes(grewBytes)}`).slice(1);
  return [[`Grew ${since(usage)}: `, ...list, '.']];
}

function nextSteps(usage: Usage): Line[] {
  const bytesOf = (name: string): number => usage.consumers.find((row) => row.name === name)?.bytes ?? 0;
  const lines = reclaimable(usage);
  const [largest] = usage.consumers;
  if (largest && isUnlisted(largest.name) && largest.bytes > usage.disk.usedBytes / 5) {
    lines.push(line`hermes-keeper never touches ${code(largest.name)}: look through it by hand.`);
  }
  if (bytesOf(HISTORY) > usage.hermesBytes / 5) {
    lines.push(line`For old chats, ${command('sessions stats')} shows what a prune would free.`);
  }
  if (bytesOf(WAL) > Math.max(LARGE_WAL_BYTES, bytesOf(HISTORY))) {
    lines.push('The WAL has outgrown its database: a reader may be pinning it. Restart Hermes; never delete the WAL.');
  }
  if (bytesOf(DAMAGED_COPIES) > 0)
    lines.push('Hermes has found a store damaged, and copies it at each restart until it is repaired.');
  if (isMostlyOutside(usage)) lines.push(lookOutside(usage, 'bytes'));
  return lines;
}

function reclaimable({ reclaim }: Usage): Line[] {
  if (!reclaim) return [];
  const { safeBytes, optionalBytes } = reclaim;
  const [safe, optional] = [formatBytes(safeBytes), formatBytes(optionalBytes)];
  if (safeBytes > 0) {
    const more = optionalBytes > 0 ? `, and up to ${optional} more if you choose` : '';
    return [line`${command('reclaim')} can free up to ${strong(safe)} with nothing lost${more}.`];
  }
  if (optionalBytes > 0) return [line`${command('reclaim')} can free up to ${strong(optional)}; you choose what goes.`];
  return [line`${command('reclaim')} found nothing to free.`];
}

function caveats({ reclaim, unreadable, detours }: Usage): Line[] {
  const lines = detours.slice(0, MAX_DETOURS).map(detour);
  if (detours.length > MAX_DETOURS)
    lines.push(`Nor counted: ${count(detours.length - MAX_DETOURS, 'more link or mount', 'more links or mounts')}.`);
  if (unreadable > 0)
    lines.push(`Could not read ${count(unreadable, 'path')}; what is there counts as outside Hermes.`);
  if (reclaim?.unknown.length)
    lines.push(line`Could not estimate ${reclaim.unknown.join(', ')}; ${command('reclaim')} tries again.`);
  return lines;
}

function detour({ path, freeBytes }: Detour): Line {
  return freeBytes === undefined
    ? line`${code(path)} leads elsewhere on this disk, and counts as outside Hermes.`
    : line`${code(path)} is on another filesystem (${formatBytes(freeBytes)} free), and is not counted.`;
}
