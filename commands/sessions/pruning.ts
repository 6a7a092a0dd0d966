/** The plan and the receipt that `sessions prune` and auto-prune share. */

import type { PruneForecast, PrunePlan } from '../../core/history/prune/plan.js';
import type { Removals } from '../../core/history/prune/prune.js';
import type { Survey } from '../../core/history/prune/survey.js';
import type { SpaceReceipt } from '../../core/history/space/optimize.js';
import { count, DAY, formatBytes, MiB } from '../../core/units.js';
import type { Applied, Context } from '../command.js';
import { type Block, code, command, type Line, line, type Reply, strong } from '../reply.js';
import { describeFilters } from './filters.js';
import { conversationLine, oneLine, visible } from './names.js';
import {
  concernLines,
  copyLine,
  forGoodParts,
  noRoomForCopy,
  recoveryLines,
  undoParts,
  waitLines,
  willWaitLines,
} from './trash.js';
import { keptLines, number, promise, spaceLines } from './words.js';

const SOURCES_NAMED = 3;

export function prunePlanReply(found: PruneForecast, context: Context): Reply {
  const { plan, survey, obstacle, outlook, copy, onlyFiles } = found;
  const named = [...new Set([found.largest, found.newest])].filter((each) => each !== undefined);
  const data = {
    estimatedBytes: found.estimatedBytes,
    laterBytes: found.laterBytes,
    sessions: survey.going.sessions,
    total: survey.all.sessions,
    kept: survey.kept,
    waitForStop: plan.waiting,
    warnings: plan.concerns,
    trashBytes: copy?.bytes,
    conversations: (survey.summaries[0] ? survey.summaries : named).map((summary) => visible(summary, context)),
  };
  if (obstacle?.kind === 'no-room-for-copy') {
    return noRoomForCopy(obstacle.shortBytes, outlook, samePrune(plan, context), data);
  }

  const { going, all } = survey;
  const which = [' (', ...describeFilters(plan.selection.filters, context.now()), ').'];
  const blocks: Block[] = [];
  if (going.sessions > 0) {
    blocks.push([...line`Prune ${strong(number(going.sessions))} of ${count(all.sessions, 'session')}`, ...which]);
  } else if (onlyFiles > 0) {
    blocks.push(`Remove the transcript files of ${count(onlyFiles, 'conversation')} with no messages left.`);
  } else {
    blocks.push([
      `Nothing to prune${plan.waiting > 0 ? ' now' : ''} among ${count(all.sessions, 'session')}`,
      ...which,
    ]);
    if (found.storeBytes >= MiB) {
      blocks.push(line`${command('sessions optimize')} can return ${formatBytes(found.storeBytes)} of unused space.`);
    }
  }
  if (plan.conversations.length > 0) {
    blocks.push(promise(outlook, found.storeBytes, found.fileBytes, copy?.besideStoreBytes), copyLine(copy, context));
    blocks.push(...concernLines(plan.concerns));
    if (found.newerSchema) blocks.push(`Its schema (${found.newerSchema}) is newer than any that this release knows.`);
    blocks.push(...whatGoes(found, context));
    if (found.filesStay) blocks.push(`Transcript files stay in their folder, because ${found.filesStay}.`);
  }
  if (found.interrupted) blocks.push('An earlier job was interrupted. Anything it left half done is put back first.');
  blocks.push(...willWaitLines(plan.waiting), ...keptLines(survey), ...widerLines(survey));
  return { blocks, data, ...(obstacle && context.appliesAtOnce && { outcome: 'failed' }) };
}

function whatGoes({ survey, largest, newest }: PruneForecast, context: Context): Line[] {
  const { sources, emptying } = survey;
  const lines: Line[] = [];
  if (largest)
    lines.push([largest === newest ? 'Largest and newest: ' : 'Largest: ', ...conversationLine(largest, context)]);
  if (newest && newest !== largest) lines.push(['Newest: ', ...conversationLine(newest, context)]);

  const going = sources.filter((each) => each.going.sessions > 0).sort((a, b) => b.going.sessions - a.going.sessions);
  if (going.length > 1) {
    const named = going
      .slice(0, SOURCES_NAMED)
      .flatMap((each) => line`, ${number(each.going.sessions)} ${code(oneLine(each.source, 14))}`);
    const others = going.slice(SOURCES_NAMED).reduce((sum, each) => sum + each.going.sessions, 0);
    lines.push(['Sources: ', ...named.slice(1), others > 0 ? `, ${number(others)} other.` : '.']);
  }
  if (emptying > 0) lines.push(`${number(emptying)} stay listed, with no messages: Hermes still refers to them.`);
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
  if (selection.includeArchived) argv.push('--include-archived');
  return argv;
}

export function pruneReceipt(receipt: Removals & SpaceReceipt, plan: PrunePlan, context: Context): Applied {
  const { deleted, emptied, skipped, tooLarge, cutShort, files, filesFailed, waitForStop, stopped } = receipt;
  const removed = deleted + emptied;
  const withFiles = files > 0 ? ` and ${count(files, 'transcript file')}` : '';
  const none = { blocks: [], offers: [] };
  const undo = removed + files > 0 ? undoParts(receipt.trash, context) : none;
  const instead = receipt.trashFull ? forGoodParts(samePrune(plan, context)) : none;

  const blocks: Block[] = [line`Pruned ${strong(count(removed, 'session'))}${withFiles}.`];
  if (stopped) blocks.push(line`${strong('Stopped early.')} ${stopped}`, ...instead.blocks);
  blocks.push(...waitLines(waitForStop));
  const [freed = '', ...advice] = spaceLines(receipt);
  blocks.push(freed, ...undo.blocks, ...recoveryLines(receipt));
  if (emptied > 0) blocks.push(`${number(emptied)} of them stay listed, with no messages.`);
  if (skipped > tooLarge) blocks.push(`Left ${count(skipped - tooLarge, 'session')} that changed after the plan.`);
  if (tooLarge > 0)
    blocks.push(`Left ${count(tooLarge, 'large session')}, which can be deleted safely only with more free space.`);
  if (filesFailed > 0)
    blocks.push(
      `Left ${count(filesFailed, 'transcript file')} that changed meanwhile, or that this user cannot remove.`,
    );
  const troubled = stopped !== undefined || filesFailed + tooLarge + waitForStop > 0 || cutShort.length > 0;
  const outcome = !troubled ? 'done' : removed + files + cutShort.length > 0 ? 'partial' : 'failed';
  return {
    blocks: [...blocks, ...advice],
    offers: [...undo.offers, ...instead.offers],
    outcome,
    did: receipt,
    data: { removed, ...receipt },
  };
}
