import { removals } from '../core/cleaner.js';
import { type OrphanPlan, orphansCleaner, unseenInstalls } from '../core/installs/orphans.js';
import type { HistoryOutlook } from '../core/reclaim/history.js';
import { type Finding, hasWork, type ReclaimPlan, type ReclaimReceipt, type Step } from '../core/reclaim/reclaim.js';
import { count, formatBytes } from '../core/units.js';
import type { Work } from '../core/work.js';
import { byReason, largestFirst, listed, outcomeOf, unseenBlocks } from './leftovers.js';
import { type Block, code, command, type Line, line, type Offer, type Reply, strong } from './reply.js';
import { savedPlaces } from './worktree/prune.js';

/** A plan, and what its replies point to next. */
export interface Outlook extends ReclaimPlan {
  history: HistoryOutlook;
  /** When the plan was made. */
  freeBytes: number;
  /** The overrides as typed, so that an offer clears what it was sized for. */
  limitArgs: string[];
}

const ABOUT_WORKTREES = line`A worktree's commits and untracked files are saved first. To see each tree, or keep some, use ${command('worktree list')}.`;

export function planReply(outlook: Outlook, root: string): Reply {
  const { steps, estimatedBytes, targetBytes = 0 } = outlook;
  const [active, free] = [steps.filter(hasWork), `${formatBytes(outlook.freeBytes)} is free now`];
  const lossless = active.filter(({ tier }) => tier === 1);
  const costly = active.filter(({ tier }) => tier === 2);
  const lead =
    active.length > 0
      ? line`Would free up to ${strong(formatBytes(estimatedBytes))} (${free}).`
      : `Nothing to free${offered(outlook).length > 0 ? ' by default' : ''} (${free}).`;
  return {
    blocks: [
      lead,
      ...(estimatedBytes < targetBytes
        ? [`That is ${formatBytes(targetBytes - estimatedBytes)} short of the target.`]
        : []),
      ...section('Loses nothing:', lossless.map(stepLine)),
      ...section(
        'As you asked:',
        costly.flatMap((step) => [stepLine(step), ...largestIn(step, root)]),
      ),
      ...(costly.some(({ name }) => name === 'worktrees') ? ['', ABOUT_WORKTREES] : []),
      ...nextBlocks(outlook),
      ...keptBlocks(outlook, root),
    ],
    offers: offersOf(outlook),
    outcome: active.length === 0 && steps.some((step) => step.problem) ? 'partial' : 'done',
    data: outlook,
  };
}

export function receiptReply(outlook: Outlook, receipt: ReclaimReceipt, work: Work, freeBytes: number): Reply {
  const { root } = work.settings;
  const freed = Math.max(0, receipt.freedBytes);
  const { targetBytes = 0 } = outlook;
  const outcome = outcomeOf(receipt, work.signal);
  return {
    blocks: [
      line`Freed ${strong(formatBytes(freed))} (${formatBytes(freeBytes)} is free now).`,
      ...(freed < targetBytes ? [`That is ${formatBytes(targetBytes - freed)} short of the target.`] : []),
      ...receipt.steps
        .filter(({ removed }) => removed > 0)
        .map(({ summary, removed, freedBytes }) => amountLine(freedBytes, summary, removed)),
      ...byReason('Failed (run this again once the cause is fixed):', receipt.failed, root),
      ...byReason('Skipped:', receipt.skipped, root),
      ...section(
        'To bring a worktree back:',
        receipt.done.flatMap(({ restore }) => (restore ? [[code(restore)]] : [])),
      ),
      ...(gainedRoomForStores(outlook, freed)
        ? ['', line`Now that there is room, ${command('sessions optimize --profile all')} may free more.`]
        : []),
      ...nextBlocks(outlook),
      ...keptBlocks(outlook, root),
    ],
    footer: savedPlaces(receipt.done, root),
    offers: offersOf(outlook),
    outcome: outcome === 'done' && outlook.steps.some((step) => step.problem) ? 'partial' : outcome,
    data: receipt,
  };
}

/** Whether the plan passed a store by on a disk that was far fuller than it is now. */
function gainedRoomForStores({ steps, freeBytes }: Outlook, freed: number): boolean {
  const stores = steps.find(({ name }) => name === 'optimize')?.plan.candidates ?? [];
  return freed > freeBytes && stores.some(({ verdict }) => verdict === 'keep');
}

function section(heading: string, lines: Line[]): Block[] {
  return lines.length > 0 ? ['', heading, ...lines] : [];
}

function amountLine(bytes: number, summary: string, items: number): string {
  return `• ${formatBytes(Math.max(0, bytes))}: ${summary} (${items.toLocaleString('en-US')})`;
}

function stepLine({ estimatedBytes, summary, items }: Finding): string {
  return amountLine(estimatedBytes, summary, items);
}

function largestIn({ plan }: Step, root: string): Line[] {
  return listed(
    largestFirst(removals(plan)),
    ({ name, reason }) => line`  ${code(name.replace(`${root}/`, ''))}: ${reason}`,
    3,
  );
}

function offered({ others }: Outlook): Finding[] {
  return others.filter(hasWork).sort((a, b) => b.estimatedBytes - a.estimatedBytes);
}

function argvFor({ name }: Finding, { limitArgs }: Outlook): string[] {
  return ['reclaim', '--include', name, ...limitArgs];
}

function offersOf(outlook: Outlook): Offer[] {
  return offered(outlook).map((step) => ({
    label: `Review ${step.name} (${formatBytes(step.estimatedBytes)})`,
    argv: argvFor(step, outlook),
  }));
}

function nextBlocks(outlook: Outlook): Block[] {
  const all = [...outlook.steps, ...outlook.others];
  const offers = offered(outlook).flatMap((step) => [
    stepLine(step),
    line`  ${command(argvFor(step, outlook).join(' '))}`,
  ]);
  const history = outlook.history.prunable.flatMap(({ profile, sessions, bytes, days }) => [
    `• about ${formatBytes(bytes)}: ${count(sessions, 'session')} idle over ${count(days, 'day')}, archived ones included`,
    line`  ${command(`sessions prune --include-archived --profile ${profile}`)}`,
  ]);
  const problems = [
    ...all.flatMap(({ summary, problem }) => (problem ? [`• ${summary}: ${problem}`] : [])),
    ...outlook.history.unknown.map(({ profile, reason }) => `• history of ${profile}: ${reason}`),
  ];
  return [
    ...all.flatMap(({ warnings }) => warnings).flatMap((warning) => ['', warning]),
    ...section('Only if you ask:', offers),
    ...section('Chat history, only by its own command:', history),
    ...section('Could not check:', problems),
    ...(offers.length + history.length === 0 ? ['', line`${command('disk')} shows what else fills the disk.`] : []),
  ];
}

function keptBlocks({ steps }: Outlook, root: string): Block[] {
  const installs = steps.find(({ name }) => name === orphansCleaner.name)?.plan as OrphanPlan | undefined;
  const unseen = installs ? unseenInstalls(installs) : [];
  // An install in daily use is no news, and the unseen have their own list.
  const quiet = new Set<object>([
    ...unseen,
    ...(installs?.candidates.filter(({ checkout }) => checkout.state === 'live') ?? []),
  ]);
  const kept = steps
    .flatMap(({ plan }) => plan.candidates)
    .filter((item) => item.verdict === 'keep' && !quiet.has(item));
  return [...unseenBlocks(unseen), ...byReason('Kept:', kept, root)];
}
