/** The plan and the receipt that `sessions prune` and auto-prune share. */

import type { PrunePlan, Removals } from '../../core/history/prune/prune.js';
import { type Survey, survey } from '../../core/history/prune/survey.js';
import type { SpaceReceipt } from '../../core/history/space/optimize.js';
import { assertAffordable, mayReleaseInPlace, type Outlook } from '../../core/history/space/outlook.js';
import { type Conversation, pruneHold, type Summary, summarize } from '../../core/history/store/conversations.js';
import type { Selection } from '../../core/history/store/rule.js';
import { NEWEST_KNOWN_VERSION } from '../../core/history/store/schema.js';
import { loadTokenizer, type Store } from '../../core/history/store/store.js';
import { findTranscripts, hasFiles, measureSpills, transcriptBytes } from '../../core/history/store/transcripts.js';
import { copyBytesOf } from '../../core/history/trash/copy.js';
import { estimateCopy, shortfall, trashIsBeside } from '../../core/history/trash/estimate.js';
import { hasUnfinished } from '../../core/history/trash/files.js';
import { reserveBytes } from '../../core/home/reserve.js';
import { count, DAY, formatBytes, MiB } from '../../core/units.js';
import type { Context, Proposal } from '../command.js';
import { type Block, code, command, type Line, line, type Reply, strong } from '../reply.js';
import { describeFilters } from './filters.js';
import { conversationLine, oneLine, visible } from './names.js';
import {
  concernLines,
  copyLine,
  forGoodParts,
  noRoomForCopy,
  recoveryLines,
  trashChoices,
  undoParts,
  waitLines,
  willWaitLines,
} from './trash.js';
import { keptLines, number, promise, spaceLines } from './words.js';

export interface PruneProposal extends Proposal<PrunePlan> {
  /** Whether there is anything to remove, or an interrupted job to finish. */
  hasWork: boolean;
  /** What applying the plan would give back at once. */
  returnsBytes: number;
}

/** The conversations that a plan names. */
interface Named {
  largest?: Summary;
  newest?: Summary;
}

const SOURCES_NAMED = 3;

/** There is no `plan` only if a copy is to be kept and has no room. */
export async function proposePrune(
  store: Store,
  selection: Selection,
  { optimize, trash }: { optimize: boolean; trash: boolean },
  context: Context,
): Promise<PruneProposal> {
  const { settings, profile, appliesAtOnce } = context;
  loadTokenizer(store);
  const named: Named = {};
  const listsAll = !appliesAtOnce && context.flags.includes('json');
  const open: string[] = [];
  const visit = (conversation: Conversation): void => {
    if (!conversation.hold) for (const session of conversation.sessions) if (session.open) open.push(session.id);
    if (!appliesAtOnce) keepIfNamed(named, conversation);
  };
  const found = await survey(store, selection, context, { summaries: listsAll, visit, findsWaiting: true });
  const fewest = [...new Set([named.largest, named.newest])].filter((each) => each !== undefined);
  for (const summary of fewest) summary.bytes = Math.round(summary.bytes * found.bytesPerWeight);
  const { going, storeGainBytes, waiting } = found;
  const { concerns, version } = store.schema;
  const outlook: Outlook = optimize ? found.outlook : { route: 'none', obstacle: { kind: 'setting' } };

  // Hermes's own clear, or a kill, can leave the files of a conversation that has no messages.
  const leftFiles = findTranscripts(
    settings,
    profile,
    found.emptied.length > 0 ? found.emptied : found.conversations.slice(0, 1),
  );
  const leftovers = found.emptied.filter((ids) => hasFiles(leftFiles, ids));
  const ownBytes = leftovers.reduce((sum, ids) => sum + transcriptBytes(leftFiles, ids), found.transcriptBytes);
  const spills = await measureSpills(store, context, found.conversations);
  const fileBytes = ownBytes + spills.bytes;
  const conversations = leftovers.length > 0 ? found.conversations.concat(leftovers) : found.conversations;
  const interrupted = hasUnfinished(settings, profile);

  if (conversations.length > 0) assertAffordable(outlook);
  const copies = trash && conversations.length > 0;
  const copy = copies ? await estimateCopy(store, context, conversations, ownBytes) : undefined;
  if (copy) for (const file of spills.files) copy.bytes += copyBytesOf(file);
  const beside = copy !== undefined && trashIsBeside(settings, store.path);
  const inPlace = optimize && mayReleaseInPlace(context, store.path);
  // The reserve is spent only once the plan is applied.
  const reserve = beside && outlook.route !== 'none' ? reserveBytes(settings.root) : 0;
  const shortBytes = copy ? shortfall(settings, store.path, copy.bytes, inPlace, outlook) - reserve : 0;
  const plan: PrunePlan = {
    selection,
    conversations,
    open,
    concerns,
    optimize,
    rewrites: outlook.route === 'vacuum',
    trash,
    copyBytes: copy?.bytes,
    waiting,
  };

  const isHeld = outlook.route === 'none' && outlook.obstacle.kind === 'snapshot';
  const returnsBytes = (isHeld ? 0 : fileBytes) + (outlook.route === 'none' ? 0 : storeGainBytes);
  const grossBytes = conversations.length > 0 ? returnsBytes : 0;
  const data = {
    estimatedBytes: Math.max(0, grossBytes - (beside ? copy.bytes : 0)),
    laterBytes: storeGainBytes + fileBytes - grossBytes,
    sessions: going.sessions,
    total: found.all.sessions,
    kept: found.kept,
    waitForStop: waiting,
    warnings: concerns,
    trashBytes: copy?.bytes,
    conversations: (listsAll ? found.summaries : fewest).map((summary) => visible(summary, context)),
  };
  if (shortBytes > 0)
    return {
      reply: noRoomForCopy(shortBytes, outlook, samePrune(plan, context), data),
      hasWork: false,
      returnsBytes: 0,
    };

  const which = describeFilters(selection.filters, context.now());
  const blocks: Block[] = [];
  if (going.sessions > 0) {
    blocks.push([
      ...line`Prune ${strong(number(going.sessions))} of ${count(found.all.sessions, 'session')} (`,
      ...which,
      ').',
    ]);
  } else if (leftovers.length > 0) {
    blocks.push(`Remove the transcript files of ${count(leftovers.length, 'conversation')} with no messages left.`);
  } else {
    blocks.push([
      `Nothing to prune${waiting > 0 ? ' now' : ''} among ${count(found.all.sessions, 'session')} (`,
      ...which,
      ').',
    ]);
    if (storeGainBytes >= MiB) {
      blocks.push(line`${command('sessions optimize')} can return ${formatBytes(storeGainBytes)} of unused space.`);
    }
  }
  if (conversations.length > 0) {
    blocks.push(promise(outlook, storeGainBytes, fileBytes, beside ? copy.bytes : 0), copyLine(copy, context));
    blocks.push(...concernLines(concerns, context));
    if (version > NEWEST_KNOWN_VERSION)
      blocks.push(`Its schema (${version}) is newer than any that this release knows.`);
    blocks.push(...whatGoes(found, named, context));
    if (leftFiles.obstacle) blocks.push(`Transcript files stay in their folder, because ${leftFiles.obstacle}.`);
  }
  if (interrupted) blocks.push('An earlier job was interrupted. Anything it left half done is put back first.');
  blocks.push(...willWaitLines(waiting), ...keptLines(found), ...widerLines(found));
  const choices = conversations.length === 0 ? undefined : trashChoices(trash, context);
  const hasWork = conversations.length > 0 || interrupted;
  const outcome = waiting > 0 && !hasWork && appliesAtOnce ? 'failed' : undefined;
  return { reply: { blocks, data, ...(outcome && { outcome }) }, plan, choices, hasWork, returnsBytes };
}

function keepIfNamed(named: Named, conversation: Conversation): void {
  if (pruneHold(conversation)) return;
  const summary = summarize(conversation);
  if (!named.largest || summary.bytes > named.largest.bytes) named.largest = summary;
  if (!named.newest || (summary.lastActiveAt ?? 0) > (named.newest.lastActiveAt ?? 0)) named.newest = summary;
}

function whatGoes({ sources, emptying }: Survey, { largest, newest }: Named, context: Context): Line[] {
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

export function pruneReceipt(receipt: Removals & SpaceReceipt, plan: PrunePlan, context: Context): Reply {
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
    data: { removed, ...receipt },
  };
}
