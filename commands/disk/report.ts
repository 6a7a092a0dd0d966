/** The reply to `disk`, and the part of a summary that is about the disk. */

import { realpathSync } from 'node:fs';
import { basename } from 'node:path';
import { isLowOnInodes, isShort } from '../../core/advisor/warning.js';
import { LEFTOVERS } from '../../core/cleaners/leftovers.js';
import { sharesFilesystem } from '../../core/system/mounts.js';
import { count, DAY, formatBytes, HOUR, MiB, SECOND } from '../../core/units.js';
import type { Named } from '../../core/usage/culprit.js';
import { type Detour, locateHomes } from '../../core/usage/homes.js';
import { mostRepeatedLine } from '../../core/usage/inside.js';
import { rowOfKind, WORKTREES } from '../../core/usage/rows.js';
import { type DiskSurvey, type SurveyOptions, surveyDisk, type Usage } from '../../core/usage/survey.js';
import { type Context, SURFACES } from '../command.js';
import { type Block, code, command, type Line, line, type Offer, type Reply, strong, type Table } from '../reply.js';
import { usageJson } from './json.js';
import { adviceFor, amountOf, barsOf, blame, howFull, inAbout, nameOf, nextStep, shorten, since } from './words.js';

const BAR_CELLS = 24;
/** How much is listed: as a rule, and with `--all`. */
const BRIEF = { rows: 4, spots: 2 };
const WHOLE = { rows: 20, spots: 20, detours: 10 };

/** The filesystem of a profile that is not on the root's. */
interface Other {
  profile: string;
  usage: Usage;
}

export async function report(context: Context): Promise<Reply> {
  const all = context.flags.includes('all');
  const options: SurveyOptions = { effort: all ? 'all' : 'usual', private: context.private };
  const found = await surveyDisk(context, context.history, options);
  const { usage } = found;
  const others = await surveyOthers(context, options);
  // The first line is the answer, so a profile whose own disk is in trouble goes first.
  const urgent = inTrouble(usage) ? undefined : others.find((other) => inTrouble(other.usage));
  const step = nextStep((urgent ?? { usage }).usage, context.profile.name);

  const blocks: Block[] = [
    ...(urgent ? [...otherLines(urgent), ''] : []),
    [strong(`Disk ${fullness(usage)}`)],
    ...(all ? outlook(usage) : []),
    ...blame(usage),
    ...(usage.culprit?.row === 'logs' ? repeatedLine(usage.culprit.path ?? '', context) : []),
    '',
    table(usage, all, !SURFACES[context.surface].chat),
    '',
    ...spots(usage, all),
    ...(all ? growth(usage) : []),
    ...deletedText(usage),
    ...gaps(usage, all),
    ...others.filter((other) => other !== urgent).flatMap(otherLines),
    ...(all ? [...detours(usage), ...fixes(usage)] : []),
  ];
  const { reclaim } = (urgent ?? { usage }).usage;
  // On a full disk it may still find old chats to offer, which are not sized here.
  const canFree = reclaim && (reclaim.fixes.length + reclaim.unknown.length > 0 || inTrouble(usage));
  const offers: Offer[] = [
    ...(step ? [step.offer] : []),
    ...(canFree ? [{ label: step ? 'Other ways' : 'Free space', argv: ['reclaim'] }] : []),
    ...(all ? [] : [{ label: 'Details', argv: ['disk', '--all'] }]),
  ];
  const next = step?.line ?? line`${command('reclaim')} ${canFree ? 'shows what can go' : 'found nothing to free'}.`;
  const advice = urgent && !step ? [] : [next, ...whyKept(usage)];
  const footer = reclaim ? [...advice, ...(all ? [] : [line`More: ${command('disk --all')}`])] : [];
  const data = {
    ...usageJson(usage),
    otherFilesystems: others.map((other) => ({ profile: other.profile, ...usageJson(other.usage) })),
  };
  const reply = { blocks, footer, offers, data };
  return SURFACES[context.surface].chat ? withChart(reply, found) : reply;
}

/** A log may quote what was said, so only an admin alone is shown it. Anything long enough to be a key is left out. */
export function repeatedLine(path: string, context: Context): Line[] {
  const found = context.private ? mostRepeatedLine(context.settings.root, path) : undefined;
  if (!found) return [];
  const text = shorten(found.line.trim().replace(/(?=[a-z_-]*\d)[\w-]{24,}/gi, '…'), 160);
  return [line`${found.times.toLocaleString('en-US')} of its last ${count(found.of, 'line')} say ${code(text)}`];
}

/** Free space and its trend, what grew in that time, and the chart. It never looks outside Hermes. */
export async function diskSummary(context: Context, overMs: number): Promise<Reply> {
  const found = await surveyDisk(context, context.history, { effort: 'sizes', private: false, overMs });
  const { usage, samples } = found;
  const first = samples.findLast(({ at }) => at <= usage.at - overMs) ?? samples[0];
  const change = usage.disk.freeBytes - (first?.freeBytes ?? 0);
  const amount =
    Math.abs(change) < MiB ? 'held steady' : `${change < 0 ? 'fell' : 'rose'} by ${formatBytes(Math.abs(change))}`;
  const trend = first && first.at < usage.at ? [`Free space ${amount} ${since(first.at, usage.at)}.`] : [];
  const blocks = [[strong(`Disk ${fullness(usage)}`)], ...trend, ...growth(usage)];
  return withChart({ blocks }, found);
}

async function withChart(reply: Reply, { usage, samples }: DiskSurvey): Promise<Reply> {
  try {
    const { drawChart } = await import('./chart.js');
    return { ...reply, image: await drawChart(usage, samples) };
  } catch {
    // The words are the answer, and a host short of memory may be unable to add the picture.
    return { ...reply, blocks: [...reply.blocks, 'The chart could not be drawn.'] };
  }
}

async function surveyOthers(context: Context, options: SurveyOptions): Promise<Other[]> {
  const others: (Other & { base: string })[] = [];
  for (const home of locateHomes(context.settings.root).away) {
    if (others.some(({ base }) => sharesFilesystem(base, home))) continue;
    const base = realpathSync(home);
    const { usage } = await surveyDisk(context, { samples: [], snapshots: [] }, { ...options, base });
    others.push({ profile: basename(home), usage, base });
  }
  return others.map(({ profile, usage }) => ({ profile, usage }));
}

function inTrouble({ disk, bytesFullInMs = Infinity, culprit }: Usage): boolean {
  const fillsWithinHour = (culprit?.bytesPerSecond ?? 0) * (HOUR / SECOND) > disk.freeBytes;
  return isShort(disk) || isLowOnInodes(disk) || bytesFullInMs <= DAY || fillsWithinHour;
}

/** For a culprit of a kind that `reclaim` knows, and would leave. */
function whyKept(usage: Usage): Line[] {
  const { consumers, culprit, reclaim } = usage;
  const row = consumers.find(({ name }) => name === culprit?.row);
  if (row?.freeableBytes !== 0 || culprit?.advice || !inTrouble(usage)) return [];
  // A plan does not mention a log that is under the limit, or a transcript whose chat is still there.
  const kind = LEFTOVERS.find(({ name, tier }) => tier === 2 && rowOfKind(name) === row.name)?.name;
  if (!kind || ['logs', 'transcripts', reclaim?.best?.name].includes(kind)) return [];
  const words = row.name === WORKTREES ? 'worktree list' : `reclaim --only ${kind} --dry-run`;
  return [line`Why the largest stays: ${command(words)}`];
}

function fullness({ disk, resource, bytesFullInMs, inodesFullInMs }: Usage): string {
  return howFull(disk, resource, resource === 'bytes' ? bytesFullInMs : inodesFullInMs);
}

function otherLines({ profile, usage }: Other): Line[] {
  return [line`Profile ${code(profile)} is on another disk, ${fullness(usage)}`, ...blame(usage)];
}

function outlook({ disk, bytesFullInMs, inodesFullInMs, watchedMs }: Usage): Line[] {
  const inodes = disk.totalInodes > 0 ? `, with room for ${count(disk.freeInodes, 'more file')}` : '';
  const runsOut = inodesFullInMs === undefined ? '' : ` (none ${inAbout(inodesFullInMs)})`;
  const size = `Its size is ${formatBytes(disk.totalBytes)}${inodes}${runsOut}.`;
  if (bytesFullInMs !== undefined || disk.freeBytes === 0) return [size];
  if (watchedMs >= DAY) return [size, 'No steady growth that would fill it soon.'];
  return [
    size,
    watchedMs > 0 ? 'No forecast yet: under a day of readings.' : 'No forecast: that needs the service running.',
  ];
}

function table(usage: Usage, all: boolean, inTerminal: boolean): Table {
  if (usage.resource === 'inodes' && !all) return filesTable(usage, inTerminal);
  const bars = barsOf(usage, (all ? WHOLE : BRIEF).rows);
  const longest = Math.max(1, ...bars.map((bar) => bar.bytes));
  const cells = (bytes: number): number => Math.round((BAR_CELLS * bytes) / longest);
  const body = bars.map(({ name, bytes, freeableBytes = 0 }) => [
    shorten(name, inTerminal ? 32 : 15),
    formatBytes(bytes),
    freeableBytes > 0 ? formatBytes(freeableBytes) : '-',
    ...(inTerminal ? ['█'.repeat(cells(bytes) - cells(freeableBytes)) + '░'.repeat(cells(freeableBytes))] : []),
  ]);
  return { rows: body.length > 0 ? [['What', 'Size', 'Can free'], ...body] : [], right: [1, 2] };
}

function filesTable({ consumers, outside }: Usage, inTerminal: boolean): Table {
  const most = consumers.toSorted((a, b) => b.files - a.files).slice(0, BRIEF.rows);
  const body = [...most, outside]
    .filter(({ files }) => files > 0)
    .map(({ name, files }) => [shorten(name, inTerminal ? 32 : 24), files.toLocaleString('en-US')]);
  return { rows: [['What', 'Files'], ...body], right: [1] };
}

/** The largest things after the culprit, each by its path. */
function spots(usage: Usage, all: boolean): Line[] {
  const { consumers, beyond, deleted, culprit, resource, disk } = usage;
  const by = resource === 'bytes' ? 'bytes' : 'files';
  const used = by === 'bytes' ? disk.usedBytes : disk.totalInodes - disk.freeInodes;
  const least = all ? Math.min(used, by === 'bytes' ? usage.hermesBytes : used) / 200 : used / 10;
  const isCulprit = (named: Named): boolean =>
    named.row === culprit?.row && named.path === culprit.path && named.bytes === culprit.bytes;
  const listed = [...consumers.flatMap(({ main }) => main ?? []), ...(beyond?.spots ?? []), ...deleted]
    .filter((named) => named[by] >= least && !isCulprit(named))
    .sort((a, b) => b[by] - a[by])
    .slice(0, (all ? WHOLE : BRIEF).spots);
  const said = new Set((culprit ? adviceFor(culprit, usage) : []).map((advice) => JSON.stringify(advice)));
  const isNew = (advice: Line): boolean => said.size < said.add(JSON.stringify(advice)).size;
  const lines = listed.flatMap((named) => [
    ['• ', ...nameOf(named), `: ${amountOf(named, resource)}`],
    ...adviceFor(named, usage).filter(isNew),
  ]);
  return lines.length > 0 ? ['Also large:', ...lines] : [];
}

function growth({ consumers, outside, comparedWith, at }: Usage): Line[] {
  if (comparedWith === undefined) return [];
  const grown = [...consumers, outside]
    .map(({ name, grewBytes = 0 }) => ({ name, grewBytes }))
    .filter(({ grewBytes }) => grewBytes >= MiB)
    .sort((a, b) => b.grewBytes - a.grewBytes)
    .slice(0, 3);
  if (grown.length === 0) return [`Nothing grew much ${since(comparedWith, at)}.`];
  const list = grown.flatMap(({ name, grewBytes }) => line`, ${code(name)} +${formatBytes(grewBytes)}`).slice(1);
  return [[`Grew ${since(comparedWith, at)}: `, ...list, '.']];
}

function deletedText({ reclaim }: Usage): Line[] {
  const stores = reclaim?.deletedText ?? [];
  if (stores.length === 0) return [];
  const stuck = stores.some(({ canGo }) => !canGo) ? line` ${command('sessions optimize')} says how to free it.` : [];
  return [['The search index still holds the text of deleted conversations.', ...stuck]];
}

/** What the figures leave out. Where that is the culprit, it has been said. */
function gaps({ beyond, culprit, unreadable, reclaim, disk }: Usage, all: boolean): Line[] {
  const lines: Line[] = [];
  const unseen = formatBytes(beyond?.unseenBytes ?? 0);
  if (beyond?.partial) lines.push(`The look outside Hermes was partial${culprit ? `: it missed ${unseen}` : ''}.`);
  else if (culprit && beyond && beyond.unseenBytes > (all ? MiB : disk.usedBytes / 10)) {
    const why = beyond.unreadable > 0 ? 'could not be read by this user' : 'is in no file that can be seen from here';
    const [program] = beyond.closed;
    const guess =
      program?.name && program.command ? line` If that is ${program.name}, run ${code(program.command)}.` : [];
    lines.push([`${unseen} outside Hermes ${why}.`, ...guess]);
  }
  if (unreadable > 0)
    lines.push(`${count(unreadable, 'path')} in Hermes could not be read, and counted as outside it.`);
  if (reclaim?.unknown.length) lines.push(`Could not estimate ${reclaim.unknown.join(', ')}.`);
  return lines;
}

function detours({ detours: passed }: Usage): Line[] {
  const detour = ({ path, freeBytes }: Detour): Line =>
    freeBytes === undefined
      ? line`${code(path)} leads elsewhere on this disk, and counts as outside Hermes.`
      : line`${code(path)} is on another filesystem (${formatBytes(freeBytes)} free), and is not counted.`;
  const more = passed.length - WHOLE.detours;
  return [
    ...passed.slice(0, WHOLE.detours).map(detour),
    ...(more > 0 ? [`Nor counted: ${count(more, 'more link or mount', 'more links or mounts')}.`] : []),
  ];
}

function fixes({ reclaim }: Usage): Line[] {
  if (!reclaim || reclaim.fixes.length < 2) return [];
  const { safeBytes, optionalBytes } = reclaim;
  const lossless = safeBytes > 0 ? `, ${formatBytes(safeBytes)} of it with nothing lost` : '';
  return [line`In all, ${command('reclaim')} can free up to ${formatBytes(safeBytes + optionalBytes)}${lossless}.`];
}
