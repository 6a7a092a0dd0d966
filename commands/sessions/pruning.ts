/** The plan and the receipt that `sessions prune` and auto-prune share. */

import type { PruneForecast, PrunePlan } from '../../core/history/prune/plan.js';
import type { Pruned } from '../../core/history/prune/prune.js';
import type { Survey } from '../../core/history/prune/survey.js';
import { count, DAY, formatBytes, MiB } from '../../core/units.js';
import type { Applied, Context } from '../command.js';
import { type Block, code, command, type Line, line, type Reply, strong } from '../reply.js';
import { describeFilters } from './filters.js';
import { conversationLine, oneLine } from './names.js';
import { changeReceipt, concernLines, copyLine, forecastData, noRoomForCopy, willWaitLines } from './trash.js';
import { keptLines, number, promise } from './words.js';

const SOURCES_NAMED = 3;

export function prunePlanReply(found: PruneForecast, context: Context): Reply {
  const { plan, survey, obstacle, outlook, copy, onlyFiles } = found;
  const named = [...new Set([found.largest, found.newest])].filter((each) => each !== undefined);
  const { going, all } = survey;
  const kept = Object.entries(survey.kept).filter(([, { conversations }]) => conversations > 0);
  const data = {
    ...forecastData(found, survey.summaries[0] ? survey.summaries : named, context),
    going: going.conversations,
    total: all.conversations,
    sessions: going.sessions,
    kept: Object.fromEntries(kept.map(([hold, { conversations }]) => [hold, conversations])),
  };
  if (obstacle?.kind === 'no-room-for-copy') {
    return noRoomForCopy(obstacle.shortBytes, outlook, samePrune(plan, context), data);
  }

  const total = count(all.conversations, 'conversation');
  const which = [' (', ...describeFilters(plan.selection.filters, context.now()), ').'];
  const blocks: Block[] = [];
  if (going.conversations > 0) {
    blocks.push([...line`Prune ${strong(number(going.conversations))} of ${total}`, ...which]);
  } else if (onlyFiles > 0) {
    blocks.push(`Remove the transcript files of ${count(onlyFiles, 'conversation')} with no messages left.`);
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

export function pruneReceipt(pruned: Pruned, plan: PrunePlan, context: Context): Applied {
  const { conversations, stayListed, tooLarge, files, filesFailed } = pruned;
  const { deleted, emptied } = pruned.sessions;
  const withFiles = files > 0 ? ` and ${count(files, 'transcript file')}` : '';
  const headline = line`Pruned ${strong(count(conversations, 'conversation'))}${withFiles}.`;
  const notes: Line[] = [];
  if (stayListed > 0) notes.push(`${number(stayListed)} of them stay listed, with no messages.`);
  const data = { removed: deleted + emptied, deleted, emptied, tooLarge, files, filesFailed };
  return changeReceipt(pruned, { headline, notes, words: samePrune(plan, context), data }, context);
}
