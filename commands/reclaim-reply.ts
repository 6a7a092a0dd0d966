import type { Resource } from '../core/advisor/warning.js';
import { type Candidate, type Item, removals, totalBytes, totalItems } from '../core/cleaner.js';
import type { PrunableHistory } from '../core/cleaners/history.js';
import { type OrphanPlan, unseenInstalls } from '../core/cleaners/installs/orphans.js';
import {
  hasWork,
  isOnlyCopy,
  type KindTotal,
  type ReclaimPlan,
  type ReclaimReceipt,
} from '../core/cleaners/reclaim.js';
import { listProfiles } from '../core/home/profiles.js';
import { readDisk } from '../core/system/disk.js';
import { count, formatBytes, MiB } from '../core/units.js';
import type { LowerLimit } from '../core/usage/lower-limits.js';
import {
  byReason,
  discreet,
  FAILED_HEADING,
  freedLine,
  inBrief,
  largestFirst,
  listed,
  outcomeOf,
  pathIn,
  unseenBlocks,
} from './cleaning.js';
import type { Context } from './command.js';
import { joinWords } from './input/words.js';
import { candidateJson, receiptJson } from './json.js';
import { type Block, code, command, type Line, line, type Offer, type Reply, strong } from './reply.js';
import { savedPlaces } from './worktree/prune.js';

/** A plan, and what its replies point to next. */
export interface Review extends ReclaimPlan {
  history: PrunableHistory;
  /** Kinds that give much more under a lower limit. */
  lowerLimits: LowerLimit[];
  /** The id of the request that made it. */
  madeBy: string;
  resource: Resource;
  diskIsShort: boolean;
  /** When the plan was made. */
  freeBytes: number;
  /** The overrides as typed, so that an offer clears what it was sized for. */
  limitArgs: string[];
  /** The command that made the plan. */
  argv: string[];
}

/** Another way to free space. */
interface NextStep extends Offer {
  what: string;
  /** In bytes, or in files where inodes are short. */
  gain: number;
  /** The gain in words. */
  amount: string;
  /** It takes what the user made or said. */
  costly?: boolean;
}

/** A costly step goes first only if it frees this many times more. */
const COSTLY_WEIGHT = 4;
const MAX_OFFERS = 3;
const KINDS_IN_BRIEF = 3;
const ABOUT_WORKTREES = line`A worktree's commits and untracked files are saved first; see ${command('worktree list')}.`;
const ABOUT_TRASH = line`The conversations in those files ${strong('go for good')}. See ${command('sessions list --trash')} first.`;

export function planReply(review: Review, context: Context): Reply {
  const { steps, estimatedBytes, diskIsShort, targetBytes = 0 } = review;
  const active = steps.filter(hasWork).sort((a, b) => b.estimatedBytes - a.estimatedBytes);
  const next = nextSteps(review, context);
  const [best] = next;
  const planned = active.reduce((sum, step) => sum + gainOf(step, review).gain, 0);
  const leads = best !== undefined && (active.length === 0 || weightOf(best) > planned);
  const free = review.resource === 'inodes' ? roomForFiles(context) : `${formatBytes(review.freeBytes)} is free now`;
  const loss = active.every(({ tier }) => tier === 1) ? ', losing nothing' : '';
  const costly = active.filter(({ tier }) => tier === 2);
  const largest = largestFirst(costly.flatMap(({ plan }) => removals(plan)).filter((item) => !isOnlyCopy(item)));

  const essential: Block[] = [
    ...(leads ? [line`Most to gain: ${strong(best.amount)} of ${best.what}. ${commandOf(best)}`] : []),
    active.length > 0
      ? line`Would free up to ${strong(review.resource === 'inodes' ? count(planned, 'file') : formatBytes(estimatedBytes))}${loss} (${free}):`
      : line`${whyNoPlan(context, best !== undefined, diskIsShort)}${context.values.path ? code(context.values.path) : ''} (${free}).`,
    ...kindLines(
      active.map((step) => ({ ...step, bytes: step.estimatedBytes })),
      context,
    ),
    ...shortOfTarget(targetBytes - estimatedBytes),
    ...onlyCopyLines(review, context),
    ...(costly.some(({ name }) => name === 'worktrees') ? [ABOUT_WORKTREES] : []),
    ...(costly.some(({ name }) => name === 'trash') ? [ABOUT_TRASH] : []),
    ...(best || active.length > 0 ? [] : [line`${command('disk')} shows what else fills the disk.`]),
  ];
  const itemLine = (item: Item): Line => line`${code(pathIn(item, context))}: ${item.reason}`;
  const [first] = largest;
  const unseen = totalBytes(unseenInstalls(installsIn(review)));
  const kept = largestFirst(keptIn(review));
  const blocks = context.flags.includes('all')
    ? [...essential, ...section('The largest:', listed(largest, itemLine, 10)), ...details(review, next, context)]
    : inBrief(essential, [
        first && line`Largest: ${code(pathIn(first, context))}, ${first.reason}.`,
        !leads && nextLine(best),
        ...troubleIn(review, context).slice(0, 1),
        active.length === 0 && unseen > 0 && unseenLine(unseen),
        active.length === 0 &&
          kept[0] &&
          !kept.some(isOnlyCopy) &&
          line`Kept ${code(pathIn(kept[0], context))}: ${discreet(kept[0].reason, context)}.`,
        next.length > 1 && `Also: ${listOf(next.slice(1).map(({ what, amount }) => `${what} (${amount})`))}.`,
      ]);
  const hasMore = active.length + next.length + kept.length + troubleIn(review, context).length > 0;
  const more = hasMore && !context.flags.includes('all') ? [...review.argv, '--all', '--dry-run'] : undefined;
  return {
    blocks: [...blocks, ...(more ? [line`Details: add ${code('--all')}`] : [])],
    offers: [...offersOf(next), ...(more ? [{ label: 'Details', argv: more }] : [])],
    outcome: active.length === 0 && steps.some((step) => step.problem) ? 'partial' : 'done',
    data: {
      estimatedBytes,
      steps: steps.map((step) => ({ ...kindJson(step), candidates: step.plan.candidates.map(candidateJson) })),
      others: review.others.map(kindJson),
    },
  };
}

/** On a full disk it does not say that there is nothing to free, since pruning conversations may still help. */
function whyNoPlan({ values }: Context, hasOffer: boolean, diskIsShort: boolean): string {
  if (values.path) return 'This plan has nothing to clear at ';
  if (hasOffer) return 'None of it goes unless you ask';
  return diskIsShort ? 'Found no leftover file that can go' : 'Nothing to free';
}

function kindJson({ name, tier, items, estimatedBytes, warnings, problem }: KindTotal): object {
  return { name, tier, items, estimatedBytes, warnings, problem };
}

export function receiptReply(review: Review, receipt: ReclaimReceipt, context: Context): Reply {
  const { releasedBytes, failed, skipped } = receipt;
  const [next, all] = [nextSteps(review, context), context.flags.includes('all')];
  const outcome = outcomeOf(receipt, context.signal);
  const cleared = receipt.steps.filter(({ removed }) => removed > 0);
  const footer = savedPlaces(receipt.done, context.settings.root);
  const essential = [
    review.resource === 'inodes'
      ? line`Freed ${strong(count(totalItems(receipt.done), 'file'))} and ${formatBytes(releasedBytes)}: ${roomForFiles(context)}.`
      : freedLine(releasedBytes, context),
    ...kindLines(
      largestFirst(cleared.map((step) => ({ ...step, items: step.removed, bytes: step.releasedBytes }))),
      context,
    ),
    ...shortOfTarget((review.targetBytes ?? 0) - releasedBytes),
    ...onlyCopyLines(review, context, receipt),
    ...(cleared.some(({ name }) => name === 'trash') ? ['The conversations in those files are gone for good.'] : []),
    ...byReason(FAILED_HEADING, failed, context, all ? Number.POSITIVE_INFINITY : 1),
  ];
  const skips = byReason('Skipped:', skipped, context, all ? Number.POSITIVE_INFINITY : 1);
  const room =
    gainedRoomForStores(review, releasedBytes) &&
    line`Now that there is room, ${command('sessions optimize --profile all')} may free more.`;
  const restores = context.private ? receipt.done.flatMap(({ restore }) => (restore ? [[code(restore)]] : [])) : [];
  return {
    blocks: all
      ? [
          ...essential,
          ...skips,
          ...section('To bring a worktree back:', restores),
          ...(room ? [room] : []),
          ...details(review, next, context),
        ]
      : inBrief([...essential, ...skips], [room, nextLine(next[0]), ...troubleIn(review, context).slice(0, 1)], footer),
    footer,
    offers: offersOf(next),
    outcome: outcome === 'done' && review.steps.some((step) => step.problem) ? 'partial' : outcome,
    data: {
      ...receiptJson(receipt),
      steps: receipt.steps.map(({ name, removed, releasedBytes }) => ({ name, items: removed, releasedBytes })),
    },
  };
}

/** Whether the plan passed a store by on a disk that was far fuller than it is now. */
function gainedRoomForStores({ steps, freeBytes }: Review, freed: number): boolean {
  const stores = steps.find(({ name }) => name === 'optimize')?.plan.candidates ?? [];
  return freed > freeBytes && stores.some(({ verdict }) => verdict === 'keep');
}

/** A backup that alone holds some conversations is never kept or deleted in silence. */
function onlyCopyLines({ steps }: Review, context: Context, receipt?: ReclaimReceipt): Line[] {
  const copies = steps.flatMap(({ plan }) => plan.candidates).filter(isOnlyCopy);
  const goes = ({ name, verdict }: Candidate): boolean =>
    receipt ? receipt.done.some((item) => item.name === name) : verdict === 'remove';
  const show = (copy: Candidate): Line =>
    goes(copy)
      ? line`${code(pathIn(copy, context))} ${receipt ? 'was' : 'is'} ${strong(copy.reason)}.`
      : line`Kept ${code(pathIn(copy, context))}: ${copy.reason}. Only ${code('--path')} can delete it.`;
  return listed(copies, show, 1);
}

function section(heading: string, lines: Line[]): Block[] {
  return lines.length > 0 ? ['', heading, ...lines] : [];
}

function listOf(words: string[]): string {
  return words.slice(0, 2).join(', ') + (words.length > 2 ? ` and ${words.length - 2} more` : '');
}

function shortOfTarget(bytes: number): Line[] {
  return bytes > 0 ? [`That is ${formatBytes(bytes)} short of the target.`] : [];
}

/** Every kind is named, since the user consents to each. In brief, the smaller ones share a line. */
function kindLines(
  kinds: { name: string; summary: string; items: number; bytes: number }[],
  { flags }: Context,
): Line[] {
  const rest = flags.includes('all') || kinds.length <= KINDS_IN_BRIEF + 1 ? [] : kinds.slice(KINDS_IN_BRIEF);
  return [
    ...kinds
      .slice(0, kinds.length - rest.length)
      .map(({ bytes, summary, items }) => `• ${formatBytes(bytes)}: ${summary} (${items.toLocaleString('en-US')})`),
    ...(rest.length > 0 ? [`• ${formatBytes(totalBytes(rest))}: ${rest.map(({ name }) => name).join(', ')}`] : []),
  ];
}

function roomForFiles({ settings }: Context): string {
  return `there is room for ${count(readDisk(settings.root).freeInodes, 'more file')}`;
}

function gainOf({ items, estimatedBytes }: KindTotal, { resource }: Review): Pick<NextStep, 'gain' | 'amount'> {
  return resource === 'inodes'
    ? { gain: items, amount: count(items, 'file') }
    : { gain: estimatedBytes, amount: formatBytes(estimatedBytes) };
}

const weightOf = ({ gain, costly }: NextStep): number => (costly ? gain / COSTLY_WEIGHT : gain);
const commandOf = ({ argv }: NextStep): ReturnType<typeof command> => command(joinWords(argv));

/** Best first: what frees most for least loss. */
function nextSteps(review: Review, { settings }: Context): NextStep[] {
  const { others, lowerLimits, history, limitArgs, resource } = review;
  const byKind = (kind: KindTotal, args: string[]): NextStep => ({
    what: args.length > 0 ? `${kind.name}, with a lower limit` : kind.summary,
    ...gainOf(kind, review),
    costly: kind.onlyByName,
    label: `Review ${kind.name} (${gainOf(kind, review).amount})`,
    // A lower limit is for this kind alone.
    argv: ['reclaim', args.length > 0 ? '--only' : '--include', kind.name, ...limitArgs, ...args],
  });
  const several = listProfiles(settings.root).length > 1;
  const prunes = history.prunable.map(({ profile, sessions, bytes, days }) => ({
    what: `${count(sessions, 'conversation')} idle over ${count(days, 'day')}${several ? ` (profile ${profile})` : ''}`,
    gain: bytes,
    amount: formatBytes(bytes),
    costly: true,
    label: `Review history (${formatBytes(bytes)})`,
    argv: ['sessions', 'prune', '--include-archived', ...(several ? ['--profile', profile] : [])],
  }));
  // Neither cutting a log nor pruning a store gives an inode back.
  const helps = (kind: KindTotal): boolean => hasWork(kind) && (resource === 'bytes' || kind.name !== 'logs');
  // The trash may have the only copy of a conversation, so emptying it is offered only when space is needed.
  const isOffered = (kind: KindTotal): boolean => helps(kind) && (review.diskIsShort || kind.name !== 'trash');
  return [
    ...others.filter(isOffered).map((kind) => byKind(kind, [])),
    ...lowerLimits.filter(helps).map((kind) => byKind(kind, kind.args)),
    ...(resource === 'bytes' ? prunes : []),
  ].sort((a, b) => weightOf(b) - weightOf(a));
}

function unseenLine(bytes: number): Line {
  return line`Checkouts that cannot be seen hold ${formatBytes(bytes)}: see ${command('pm gc --dry-run')}.`;
}

function nextLine(step?: NextStep): Line | undefined {
  return step && line`Next, ${step.amount} of ${step.what}: ${commandOf(step)}`;
}

function offersOf(next: NextStep[]): Offer[] {
  return next.slice(0, MAX_OFFERS).map(({ label, argv }) => ({ label, argv }));
}

/** Each problem once, however many kinds or profiles ran into it. */
function troubleIn({ steps, others, history }: Review, context: Context): string[] {
  const kinds = [...steps, ...others];
  const problems = new Map<string, string>([
    ...kinds.flatMap(({ summary, problem }) => (problem ? [[problem, summary] as const] : [])),
    ...history.unknown.map(({ profile, reason }) => [reason, `history of ${profile}`] as const),
  ]);
  return [
    ...[...problems].map(([problem, what]) => `Could not check ${what}: ${problem}`),
    ...new Set(kinds.flatMap(({ warnings }) => warnings)),
  ].map((trouble) => discreet(trouble, context));
}

function installsIn({ steps }: Review): OrphanPlan {
  return (steps.find(({ name }) => name === 'installs')?.plan as OrphanPlan) ?? { candidates: [], estimatedBytes: 0 };
}

/** An install in daily use is no news, nor is a store with nothing to give back. */
function keptIn(review: Review): Item[] {
  const live = new Set<Item>(installsIn(review).candidates.filter(({ checkout }) => checkout.state === 'live'));
  return review.steps
    .flatMap(({ name, plan }) => plan.candidates.filter(({ bytes }) => name !== 'optimize' || bytes >= MiB))
    .filter((item) => item.verdict === 'keep' && !live.has(item));
}

function details(review: Review, next: NextStep[], context: Context): Block[] {
  const unseen = unseenInstalls(installsIn(review));
  const kept = keptIn(review).filter((item) => !(unseen as Item[]).includes(item));
  return [
    ...section(
      'Only if you ask:',
      next.flatMap((step) => [`• ${step.amount}: ${step.what}`, line`  ${commandOf(step)}`]),
    ),
    ...troubleIn(review, context).flatMap((trouble) => ['', trouble]),
    ...unseenBlocks(unseen, context),
    ...byReason('Kept:', kept, context, 10),
  ];
}
