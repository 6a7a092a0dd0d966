/** The plan and the receipt that `sessions prune` and auto-prune share. */

import type { Held, PruneForecast, PrunePlan } from '../../core/history/prune/plan.js';
import type { Pruned } from '../../core/history/prune/prune.js';
import type { Survey } from '../../core/history/prune/survey.js';
import type { Hold } from '../../core/history/store/rule.js';
import type { Traces } from '../../core/history/traces.js';
import { count, DAY, formatBytes, MiB } from '../../core/units.js';
import type { Applied, Context } from '../command.js';
import { joinWords } from '../input/words.js';
import { type Block, code, command, type Line, line, type Reply, type Span, strong } from '../reply.js';
import { describeFilters } from './filters.js';
import { conversationLine, nameOf, oneLine } from './names.js';
import { changeReceipt, concernLines, copyLine, forecastData, noRoomForCopy, willWaitLines } from './trash.js';
import { keptLines, number, promise, withIds } from './words.js';

const SOURCES_NAMED = 3;
/** How many of the conversations that were given by id get a line each. */
const IDS_NAMED = 5;

export function prunePlanReply(found: PruneForecast, context: Context): Reply {
  const { plan, survey, obstacle, outlook, copy } = found;
  const { onlyFiles, trashOnly } = plan;
  const byId = plan.selection.named !== undefined;
  const named = [...new Set([found.largest, found.newest])].filter((each) => each !== undefined);
  const { going, all } = survey;
  const kept = Object.entries(survey.kept).filter(([, { conversations }]) => conversations > 0);
  const data = {
    ...forecastData(found, survey.summaries[0] ? survey.summaries : named, context),
    going: going.conversations,
    total: all.conversations,
    sessions: going.sessions,
    kept: Object.fromEntries(kept.map(([hold, { conversations }]) => [hold, conversations])),
    held: heldData(plan),
  };
  if (obstacle?.kind === 'no-room-for-copy') {
    return noRoomForCopy(obstacle.shortBytes, outlook, samePrune(plan, context), data);
  }

  const total = count(all.conversations, 'conversation');
  const which = whichOnes(plan, context);
  const blocks: Block[] = [];
  if (going.conversations > 0) {
    blocks.push([...line`Prune ${strong(number(going.conversations))} of ${total}`, ...which]);
  } else if (onlyFiles > 0) {
    blocks.push(`Remove the transcript files of ${count(onlyFiles, 'conversation')} with no messages left.`);
  } else if (byId) {
    if (trashOnly.length === 0) blocks.push('Nothing to prune.');
  } else {
    blocks.push([`Nothing to prune${plan.waiting > 0 ? ' now' : ''} among ${total}`, ...which]);
    if (found.storeBytes >= MiB) {
      blocks.push(line`${command('sessions optimize')} can return ${formatBytes(found.storeBytes)} of unused space.`);
    }
  }
  if (plan.conversations.length > 0) {
    blocks.push(promise(outlook, found.storeBytes, found.fileBytes, copy?.besideStoreBytes), copyLine(copy, context));
    blocks.push(...concernLines(plan.concerns));
    if (found.newerSchema) blocks.push(`Its schema (${found.newerSchema}) is newer than any that this release knows.`);
    blocks.push(...(byId ? namedLines : whatGoes)(found, context), ...emptyingLines(survey));
    if (found.filesStay) blocks.push(`Transcript files stay in their folder, because ${found.filesStay}.`);
  }
  blocks.push(...trashOnlyLines(plan, context));
  if (found.interrupted) blocks.push('An earlier job was interrupted. Anything it left half done is put back first.');
  blocks.push(...willWaitLines(plan.waiting));
  blocks.push(...(byId ? heldLines(found.held, context) : [...keptLines(survey), ...widerLines(survey)]));
  const isRefused = obstacle !== undefined || (!found.hasWork && isHeldBack(plan));
  return { blocks, data, ...(isRefused && context.appliesAtOnce && { outcome: 'failed' }) };
}

/** Ends a sentence with what was selected, such as: (archived, last active before 2026-03-31). */
function whichOnes({ selection }: PrunePlan, context: Context): Span[] {
  const filters = describeFilters(selection.filters, context.now());
  if (selection.onlyArchived) filters.unshift(filters.length > 0 ? 'archived, ' : 'archived');
  return filters.length > 0 ? [' (', ...filters, ').'] : ['.'];
}

function trashOnlyLines({ trashOnly }: PrunePlan, context: Context): Line[] {
  if (trashOnly.length === 0) return [];
  const names = trashOnly.slice(0, IDS_NAMED).map((summary) => conversationLine(summary, context));
  const what = count(trashOnly.length, 'conversation');
  if (context.flags.includes('for-good')) return [line`Erase ${strong(what)} from the trash, for good:`, ...names];
  const erase = withIds(
    ['sessions', 'prune', '--for-good'],
    trashOnly.map(({ id }) => id),
  );
  return ['In the trash already:', ...names, line`To erase: ${command(joinWords(erase))}`];
}

/** One line for all that may remain of what was erased, each with the command that deals with it. */
function tracesLine({ inLedger, backups, hasLogs }: Traces, { outlook, indexKeepsWords }: Pruned): Line[] {
  const stale = indexKeepsWords ? 'the search index' : 'stale bytes';
  const places = [
    (outlook?.route !== 'vacuum' || indexKeepsWords) &&
      line`${stale} (stop Hermes, then ${command('sessions optimize --vacuum')})`,
    inLedger[0] && line`Hermes's ledger (${code(joinWords(['hermes', 'sessions', 'delete', inLedger[0]]))})`,
    backups > 0 && line`${count(backups, 'backup')} (${command('sessions backups')})`,
    hasLogs && line`logs (${command('reclaim --only logs --log-size 1B --log-tail 0B')})`,
  ].flatMap((place) => (place ? [[', ', ...place]] : []));
  return places.length > 0 ? [['Text may remain in ', ...places.flat().slice(1), '.']] : [];
}

function namedLines({ survey: { summaries } }: PruneForecast, context: Context): Line[] {
  const lines: Line[] = summaries.slice(0, IDS_NAMED).map((summary) => conversationLine(summary, context));
  return summaries.length > IDS_NAMED ? [...lines, `And ${number(summaries.length - IDS_NAMED)} more.`] : lines;
}

const WHY_HELD: Partial<Record<Hold, string>> = {
  pinned: 'it is pinned',
  busy: 'it is in the middle of a turn. Try again when Hermes has answered',
  recent: 'it has just gone on. Try again when Hermes has answered',
  filtered: 'it does not match the filters',
  emptied: 'it has no messages left, and Hermes still refers to it',
};

/** Why each conversation that was given by id stays. */
function heldLines(held: (Held & { title?: string | null })[], context: Context): Line[] {
  const lines = held.slice(0, IDS_NAMED).map(({ id, title = null, hold }): Line => {
    const why = line`${nameOf({ id, title }, context)} stays: ${WHY_HELD[hold] ?? 'it is linked to others that stay'}.`;
    return hold === 'pinned'
      ? [...why, ...line` To let it go: ${command(joinWords(withIds(['sessions', 'unpin'], [id])))}`]
      : why;
  });
  return held.length > IDS_NAMED
    ? [...lines, `${number(held.length - IDS_NAMED)} more of those you named stay.`]
    : lines;
}

/** Whether a conversation that was given by id keeps its messages. */
const isHeldBack = ({ held }: PrunePlan): boolean => held.some(({ hold }) => hold !== 'emptied');

const heldData = ({ held }: PrunePlan): object[] => held.map(({ id, hold }) => ({ id, reason: hold }));

function emptyingLines({ emptying }: Survey): string[] {
  if (emptying === 0) return [];
  return [`${stayListed(emptying)}, with no messages: Hermes still refers to ${emptying === 1 ? 'it' : 'them'}.`];
}

const stayListed = (n: number): string => `${number(n)} ${n === 1 ? 'stays' : 'stay'} listed`;

function whatGoes({ survey, largest, newest }: PruneForecast, context: Context): Line[] {
  const { sources } = survey;
  const lines: Line[] = [];
  if (largest)
    lines.push([largest === newest ? 'Largest and newest: ' : 'Largest: ', ...conversationLine(largest, context)]);
  if (newest && newest !== largest) lines.push(['Newest: ', ...conversationLine(newest, context)]);

  const going = sources
    .filter((each) => each.going.conversations > 0)
    .sort((a, b) => b.going.conversations - a.going.conversations);
  if (going.length > 1) {
    const named = going
      .slice(0, SOURCES_NAMED)
      .flatMap((each) => line`, ${number(each.going.conversations)} ${code(oneLine(each.source, 14))}`);
    const others = going.slice(SOURCES_NAMED).reduce((sum, each) => sum + each.going.conversations, 0);
    lines.push(['Sources: ', ...named.slice(1), others > 0 ? `, ${number(others)} other.` : '.']);
  }
  return lines;
}

/** The flags that would take much more. */
function widerLines({ kept, all }: Survey): Line[] {
  return (['open', 'archived'] as const).flatMap((hold) => {
    const bytes = kept[hold]?.bytes ?? 0;
    return bytes > all.bytes / 10
      ? [line`${code(`--include-${hold}`)} would take about ${formatBytes(bytes)} more.`]
      : [];
  });
}

/** The words of a prune that takes the same conversations. */
function samePrune({ selection }: PrunePlan, context: Context): string[] {
  const argv = ['sessions', 'prune'];
  const cutoff = selection.filters['older-than'];
  // Auto-prune has no request whose filters could be added to this one.
  if (cutoff !== undefined && context.values['older-than'] === undefined) {
    argv.push('--older-than', `${Number(((context.now() - cutoff) / DAY).toFixed(2))}d`);
  }
  if (selection.includeOpen) argv.push('--include-open');
  if (selection.includeArchived && !selection.onlyArchived) argv.push('--include-archived');
  return withIds(argv, selection.named?.ids ?? []);
}

export function pruneReceipt(pruned: Pruned, plan: PrunePlan, context: Context, traces?: Traces): Applied {
  const { conversations, tooLarge, files, filesFailed } = pruned;
  const { deleted, emptied } = pruned.sessions;
  const withFiles = files > 0 ? ` and ${count(files, 'transcript file')}` : '';
  const erased = traces && !pruned.stopped && pruned.unerased.length === 0 ? plan.trashOnly.length : 0;
  const fromTrash = erased > 0 ? line`Erased ${strong(count(erased, 'conversation'))} from the trash.` : [];
  const fromStore = line`Pruned ${strong(count(conversations, 'conversation'))}${withFiles}.`;
  const headline = erased === 0 ? fromStore : conversations === 0 ? fromTrash : [...fromStore, ' ', ...fromTrash];
  const notes = [
    ...pruned.unerased,
    ...(traces && conversations + erased > 0 ? tracesLine(traces, pruned) : []),
    ...heldLines(plan.held, context),
  ];
  if (pruned.stayListed > 0) notes.unshift(`${stayListed(pruned.stayListed)}, with no messages.`);
  const data = {
    removed: deleted + emptied,
    erased,
    deleted,
    emptied,
    tooLarge,
    files,
    filesFailed,
    held: heldData(plan),
  };
  const receipt = changeReceipt(pruned, { headline, notes, words: samePrune(plan, context), data }, context);
  // Whoever names a conversation counts on it being gone.
  const leftNamed = plan.selection.named && (isHeldBack(plan) || pruned.skipped > 0);
  if (!leftNamed || receipt.outcome !== 'done') return receipt;
  return { ...receipt, outcome: conversations > 0 ? 'partial' : 'failed' };
}
