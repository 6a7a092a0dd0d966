/** What a prune and a slim both say: of the copy in the trash, of what stands in the way, and of what they did. */
import { Refusal, UsageError } from '../../core/errors.js';
import { type Changed, leftUndone } from '../../core/history/apply.js';
import {
  type CopyWish,
  type Forecast,
  type NotUnderstood,
  obstacleProblem,
  type PlanRequest,
} from '../../core/history/plan.js';
import type { Outlook } from '../../core/history/space/outlook.js';
import type { Summary } from '../../core/history/store/conversations.js';
import { unfamiliar } from '../../core/history/store/store.js';
import { halfDone } from '../../core/history/trash/list.js';
import type { Recovery } from '../../core/history/trash/recover.js';
import { count, formatBytes } from '../../core/units.js';
import type { Applied, Choice, Context, Input } from '../command.js';
import { joinWords } from '../input/words.js';
import { code, command, type Line, line, type Offer, type Reply, type Span, strong } from '../reply.js';
import { forHowLong } from '../rules/words.js';
import { conversationJson, oneLine } from './names.js';
import { outcomeOf, spaceData, spaceLines, whyNoRoom } from './words.js';

const TO_TRASH: Choice = { label: 'Move to trash', flags: ['trash'] };
const FOR_GOOD: Choice = { label: 'Delete for good', flags: ['for-good'] };

export function copyWish({ flags }: Input): CopyWish | undefined {
  const wishes = (['trash', 'for-good'] as const).filter((wish) => flags.includes(wish));
  if (wishes.length > 1) throw new UsageError('--trash keeps a copy, and --for-good keeps none. Give only one.');
  return wishes[0];
}

/** With `--yes`, nobody reads a plan's warnings before it is applied. */
export function planRequest(context: Context): PlanRequest {
  const { unattended, appliesAtOnce, flags } = context;
  return { copy: copyWish(context), reviewed: !unattended && !(appliesAtOnce && flags.includes('yes')) };
}

/** The ways to confirm a plan. There are two only if a copy is kept without being asked for. */
export function trashChoices(trash: boolean, { flags }: Input): Choice[] {
  if (!trash) return [FOR_GOOD];
  return flags.includes('trash') ? [TO_TRASH] : [TO_TRASH, FOR_GOOD];
}

/** A plan's line about its copy, or that there is none. */
export function copyLine(
  copy: { bytes: number; pictureBytes: number } | undefined,
  { settings, profile }: Context,
): string {
  if (!copy) return 'They go for good, with no copy.';
  const pictures = copy.pictureBytes > copy.bytes / 2 ? ', mostly pictures' : '';
  return `The trash keeps a copy (about ${formatBytes(copy.bytes)}${pictures})${forHowLong(settings, profile.name)}.`;
}

/** The `--json` keys of both plans. */
export function forecastData(found: Forecast, named: Summary[], context: Context): object {
  return {
    estimatedBytes: found.estimatedBytes,
    laterBytes: found.laterBytes,
    trashBytes: found.copy?.bytes,
    route: found.outlook.route,
    waitForStop: found.plan.waiting,
    warnings: found.plan.concerns,
    conversations: named.map((summary) => conversationJson(summary, context)),
  };
}

/** Offers a command again with no copy. Its plan is shown before anything goes. */
export function forGood(words: string[]): [Line, Offer] {
  const argv = words.toSpliced(words.includes('--') ? words.indexOf('--') : words.length, 0, '--for-good');
  return [line`To delete for good instead: ${command(joinWords(argv))}`, { label: FOR_GOOD.label, argv }];
}

/** In place of a plan whose copy has no room. `words` are those of its command. */
export function noRoomForCopy(shortBytes: number, outlook: Outlook, words: string[], data: object): Reply {
  const [instead, offer] = forGood(words);
  const cause = obstacleProblem({ kind: 'no-room-for-copy', shortBytes });
  return { blocks: [cause, ...whyNoRoom(outlook), instead], offers: [offer], outcome: 'failed', data };
}

/** What only one of the two commands says in its receipt. `words` are those of the command. */
interface OwnPart {
  headline: Line;
  notes?: Line[];
  words: string[];
  data: object;
}

export function changeReceipt(changed: Changed, own: OwnPart, context: Context): Applied {
  const { conversations, files, trash, trashFull, stopped, skipped, waitForStop } = changed;
  const [freed = '', ...advice] = spaceLines(changed);
  const blocks: Line[] = [own.headline];
  const offers: Offer[] = [];
  if (stopped) blocks.push(line`${strong('Stopped early.')} ${stopped}`);
  if (trashFull) {
    const [instead, offer] = forGood(own.words);
    blocks.push(instead);
    offers.push(offer);
  }
  // `recoveryLines` names those that are half deleted.
  blocks.push(...leftUndone({ ...changed, cutShort: [] }), freed);
  if (conversations + files > 0 && trash) {
    const argv = ['sessions', 'restore', '--job', trash.job];
    const keeps = `The trash keeps a copy (${formatBytes(trash.bytes)})${forHowLong(context.settings, context.profile.name)}.`;
    blocks.push(line`${keeps} Undo: ${command(argv.join(' '))}`);
    offers.unshift({ label: 'Undo', argv });
  } else if (conversations + files > 0) blocks.push('No copy was kept.');
  blocks.push(...recoveryLines(changed), ...(own.notes ?? []));
  if (skipped > 0) blocks.push(`Left ${count(skipped, 'conversation')} that changed after the plan.`);
  const data = {
    ...spaceData(changed),
    conversations,
    skipped,
    waitForStop,
    trash: trash && { job: trash.job, bytes: trash.bytes },
    trashFull,
    putBack: changed.putBack,
    cutShort: changed.cutShort,
    ...own.data,
  };
  return {
    blocks: [...blocks, ...advice],
    offers,
    outcome: changed.state,
    did: { ...outcomeOf(changed), problem: changed.problem },
    data,
  };
}

export function notUnderstood({ obstacle }: NotUnderstood, { profile }: Context): Refusal {
  const { findings, reviewable } = obstacle;
  return new Refusal(
    reviewable
      ? `${obstacleProblem(obstacle)} Update hermes-keeper, or leave out --yes to read the plan and confirm it.`
      : `${unfamiliar(profile, findings)} Update hermes-keeper, or use Hermes's own commands.`,
  );
}

/** For a plan that takes history from a store which is not fully understood. */
export function concernLines(concerns: string[]): Line[] {
  return concerns.map((concern) => line`${strong('Warning:')} ${code(concern)}, so the effect on Hermes is not known.`);
}

/** For the conversations that a plan leaves out. */
export function willWaitLines(waiting: number): string[] {
  return waiting > 0 ? [obstacleProblem({ kind: 'waits-for-hermes', conversations: waiting })] : [];
}

/** For the conversations that a restore left for later. */
export function waitLines(waiting: number): string[] {
  if (waiting === 0) return [];
  const cause = 'a message so large that Hermes would be locked out';
  return [`Left ${count(waiting, 'conversation')} with ${cause}. Stop Hermes, then run this again.`];
}

/** What was done about conversations that were left half deleted. */
export function recoveryLines({ putBack, cutShort, recoveryProblem }: Recovery): Line[] {
  const named = ([first = '', ...rest]: string[]): Span[] =>
    line`${code(first)}${rest.length > 0 ? ` and ${count(rest.length, 'other')}` : ''}`;
  const lines: Line[] = [];
  if (putBack.length > 0) lines.push(['Put back whole, after being left half done: ', ...named(putBack), '.']);
  if (cutShort.length > 0) {
    lines.push(['Half deleted, with the rest in a copy that the next job puts back: ', ...named(cutShort), '.']);
  }
  return recoveryProblem ? [...lines, recoveryProblem] : lines;
}

/** For a command that reads the store while a conversation may be only half in it. */
export function halfDoneLines({ settings, profile }: Context): Line[] {
  const [id] = halfDone(settings, profile);
  if (id === undefined) return [];
  const mend = command(joinWords(['sessions', 'restore', id]));
  return [
    line`A prune or restore has not finished, so ${code(oneLine(id, 200))} may lack messages. If no job is running, ${mend} puts them back.`,
  ];
}
