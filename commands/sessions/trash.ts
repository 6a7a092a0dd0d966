/** What the commands that fill the trash have to say about it. */
import { Refusal } from '../../core/errors.js';
import { trashDays } from '../../core/rules/file.js';
import { keptForMs } from '../../core/trash/cleaner.js';
import type { Copy } from '../../core/trash/copy.js';
import { halfDone } from '../../core/trash/list.js';
import type { Recovery } from '../../core/trash/recover.js';
import { count, formatBytes, formatDuration } from '../../core/units.js';
import type { Choice, Context } from '../command.js';
import { joinWords } from '../input/words.js';
import { code, command, type Line, line, type Offer, type Span } from '../reply.js';
import { oneLine } from './names.js';

export const FOR_GOOD: Choice = { label: 'Delete for good', flags: [] };

/** With `--trash`, and in unattended work while the `trash` rule is set. */
export function wantsTrash({ flags, unattended, settings }: Context): boolean {
  const days = trashDays(settings.root);
  if (!flags.includes('trash')) return unattended && (days ?? 0) > 0;
  if (days === 0) throw new Refusal('The trash is off, so it would keep no copy. "rules set trash 30d" turns it on.');
  return true;
}

/** The ways to confirm a plan. There is only one if the trash was asked for, or is off. */
export function trashChoices(context: Context): Choice[] {
  const toTrash = { label: 'Move to trash', flags: ['trash'] };
  if (context.flags.includes('trash')) return [toTrash];
  return keptForMs(context.settings) > 0 ? [toTrash, FOR_GOOD] : [FOR_GOOD];
}

/** Such as ` for 30 days`. */
export function forHowLong({ settings }: Context): string {
  const ms = keptForMs(settings);
  return Number.isFinite(ms) ? ` for ${formatDuration(ms)}` : '';
}

/** A receipt's line about its copy, and its Undo button. */
export function undoParts(copy: Copy | undefined, context: Context): { blocks: Line[]; offers: Offer[] } {
  if (!copy) return { blocks: [], offers: [] };
  const argv = ['sessions', 'restore', '--job', copy.job];
  return {
    blocks: [
      line`The trash keeps a copy (${formatBytes(copy.bytes)})${forHowLong(context)}. Undo: ${command(argv.join(' '))}`,
    ],
    offers: [{ label: 'Undo', argv }],
  };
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
