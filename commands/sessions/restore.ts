import { NOTHING_FREED } from '../../core/cleaner.js';
import { attempt, UsageError } from '../../core/errors.js';
import { type ImportPlan, importFrom, planImport } from '../../core/history/import.js';
import type { Summary } from '../../core/history/store/conversations.js';
import { hermesRule } from '../../core/history/store/hermes-pruner.js';
import { assertUnderstood, readStore } from '../../core/history/store/store.js';
import { hasUnfinished, JOB_ID } from '../../core/history/trash/files.js';
import type { Trashed } from '../../core/history/trash/list.js';
import { assertRoom } from '../../core/history/trash/put-back.js';
import type { Wanted } from '../../core/history/trash/restore.js';
import {
  describeAll,
  dueEntries,
  findInTrash,
  findOrRefuse,
  readOnlyAmong,
  resolveIds,
  restore,
} from '../../core/history/trash/restore.js';
import { readPolicy } from '../../core/home/policy.js';
import { count, formatBytes, formatDate } from '../../core/units.js';
import type { Applied, Context, JobHandler, Proposal } from '../command.js';
import { type Block, code, command, type Line, line, type Reply, type Span, strong } from '../reply.js';
import { backupIn } from './backups.js';
import { conversationJson, nameOf } from './names.js';
import { recoveryLines, waitLines } from './trash.js';
import { noStore } from './words.js';

interface Plan {
  wanted: Wanted | ImportPlan;
  /** Hermes's own pruner takes pinned conversations too. */
  ignoresPins: boolean;
}

export const sessionsRestore: JobHandler<Plan> = {
  async plan(context: Context): Promise<Proposal<Plan>> {
    const { settings, profile, args } = context;
    const from = backupIn(context);
    if (from) return planFromBackup(from, context);
    const job = parseJob(context);
    const wanted: Wanted = job ? { job } : { ids: resolveIds(settings, profile, args) };
    const proposal = await readStore(profile, (store): Proposal<Plan> => {
      assertUnderstood(store);
      const plan = { wanted, ignoresPins: hermesRule(store.schema).ignoresPins };
      // Applying it looks at the trash and the room again.
      if (context.appliesAtOnce) return { reply: { blocks: [] }, plan };
      const unfinished = hasUnfinished(settings, profile);
      const found = (unfinished ? findInTrash : findOrRefuse)(settings, profile, wanted);
      const entries = dueEntries(settings, store, found);
      const [due, readOnly] = [describeAll(entries), readOnlyAmong(store, entries)];
      const bytes = due.reduce((sum, each) => sum + each.bytes, 0);
      const conversations = due.map((each) => conversationJson(each, context));
      const data = { estimatedBytes: 0, neededBytes: bytes, conversations, readOnly };
      if (due.length === 0 && !unfinished) return { reply: { ...nothingDue(found.problems), data } };
      assertRoom(
        store,
        entries.flatMap(({ pieces }) => pieces),
      );
      const what = [
        'Restore ',
        ...naming(due, context),
        `, about ${formatBytes(bytes)}.`,
        ...readOnlyNote(readOnly, due),
      ];
      const blocks = [due.length > 0 ? what : 'Put back what an interrupted job left half done.', ...found.problems];
      return { reply: { blocks, data }, plan };
    });
    return proposal ?? needsStore(context);
  },

  async apply({ wanted, ignoresPins }: Plan, context: Context): Promise<Applied> {
    const restored = await ('from' in wanted
      ? importFrom(context, context.profile, wanted)
      : restore(context, context.profile, wanted));
    const { conversations, stopped, retitled, absent, readOnly, putBack, cutShort, filesRenamed } = restored;
    const problems = [...restored.problems, ...(stopped ? [`Stopped early. ${stopped} Run it again to finish.`] : [])];
    problems.push(...waitLines(restored.waitForStop.length));
    const blocks: Block[] = [];
    if (conversations.length > 0) {
      blocks.push(
        ['Restored ', ...naming(conversations, context), '.', ...readOnlyNote(readOnly, conversations)],
        ...problems,
      );
      blocks.push(pinLine(conversations.length, ignoresPins, context));
    } else if (absent.length + putBack.length + cutShort.length === 0) blocks.push(...nothingDue(problems).blocks);
    else blocks.push(...problems);
    if (filesRenamed > 0) {
      blocks.push(
        line`${count(filesRenamed, 'transcript file')} came back as ${code('NAME.restored-JOB')}, beside a newer one.`,
      );
    }
    if (retitled > 0) blocks.push(`${count(retitled, 'title')} had been taken since, so "(restored)" was added.`);
    if (absent[0]) {
      blocks.push(
        line`Some originals of ${count(absent.length, 'conversation')}, such as ${code(absent[0])}, stay in the trash: their messages are gone. If it was pruned since, restore it by its id.`,
      );
    }
    const troubled =
      problems.length + absent.length + readOnly.length + cutShort.length > 0 || restored.recoveryProblem !== undefined;
    return {
      blocks: [...blocks, ...recoveryLines(restored)],
      outcome: !troubled ? 'done' : conversations.length + putBack.length > 0 ? 'partial' : 'failed',
      did: NOTHING_FREED,
      data: {
        freedBytes: 0,
        restored: conversations.length,
        // There may be very many, and only --json shows them.
        conversations: context.flags.includes('json')
          ? conversations.map((each) => conversationJson(each, context))
          : [],
        filesRestored: restored.filesRestored,
        filesRenamed,
        retitled,
        absent,
        readOnly,
        waitForStop: restored.waitForStop,
        putBack,
        cutShort,
        stopped,
        problems: restored.problems,
      },
    };
  },
};

function needsStore({ profile }: Context): Proposal<Plan> {
  const { blocks, data } = noStore(profile);
  return { reply: { blocks: [...blocks, 'Start Hermes once, so that it makes one.'], outcome: 'failed', data } };
}

async function planFromBackup(from: string, context: Context): Promise<Proposal<Plan>> {
  const { profile, args, values } = context;
  if (values.job !== undefined)
    throw new UsageError('With --from, give the ids of conversations, or none for all that are missing.');
  const ignoresPins = await readStore(profile, ({ schema }) => hermesRule(schema).ignoresPins);
  if (ignoresPins === undefined) return needsStore(context);
  const wanted = await planImport(context, profile, from, args);
  const { conversations } = wanted;
  const data = { estimatedBytes: 0, conversations: conversations.map((each) => conversationJson(each, context)) };
  if (conversations.length === 0) return { reply: { blocks: ['The store has all that this backup has.'], data } };
  const newest = conversations.toSorted((a, b) => (b.lastActiveAt ?? 0) - (a.lastActiveAt ?? 0)).slice(0, 3);
  const names = newest.map(
    (each) => line`• ${nameOf(each, context)}${each.lastActiveAt ? `, ${formatDate(each.lastActiveAt)}` : ''}`,
  );
  const blocks = [
    ['Restore ', ...naming(conversations, context), ' from that backup.'],
    ...(args.length === 0
      ? ['That is all that it has more than the store, also what was deleted on purpose. The newest:', ...names]
      : []),
  ];
  return { reply: { blocks, data }, plan: { wanted, ignoresPins } };
}

function parseJob({ args, values }: Context): string | undefined {
  const job = values.job?.trim().toLowerCase();
  if ((job === undefined) === (args.length === 0)) {
    throw new UsageError('Give the ids of conversations, or else --job ID. "sessions list --trash" shows them.');
  }
  if (job !== undefined && !JOB_ID.test(job)) {
    throw new UsageError('--job takes the 8 letters and digits that the receipt gave.');
  }
  return job;
}

function nothingDue(problems: string[]): Reply {
  if (problems.length > 0) return { blocks: [`Nothing was restored. ${problems.join(' ')}`], outcome: 'failed' };
  return { blocks: ['Nothing to restore: it is all back already.'] };
}

function naming(conversations: Summary[], context: Context): Span[] {
  const [only] = conversations;
  return [
    only && conversations.length === 1 ? nameOf(only, context) : strong(count(conversations.length, 'conversation')),
  ];
}

function readOnlyNote(readOnly: string[], all: Trashed[]): Span[] {
  const [first] = readOnly;
  if (first === undefined) return [];
  const which = all.length === 1 ? [' It'] : [` ${readOnly.length} of them, such as `, code(first), ','];
  return [...which, ' can be read but not continued: Hermes no longer has the records that a turn needs.'];
}

/** Whether what came back would go again. */
function pinLine(conversations: number, ignoresPins: boolean, { settings, profile }: Context): Line {
  const [is, it] = conversations === 1 ? ['It is', 'it'] : ['They are', 'them'];
  // With a config that cannot be read, the warning is the safer answer.
  if (!ignoresPins || attempt(() => readPolicy(settings, profile).hermesPrunes) === false)
    return `${is} pinned, so no prune${ignoresPins ? ' of ours' : ''} takes ${it} again.`;
  return line`${is} pinned, but Hermes's own pruner ignores pins, and will take ${it} again. ${command('autoprune off')} stops that.`;
}
