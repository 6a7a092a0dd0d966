import { clearSnooze, SNOOZE_MS } from '../../core/advisor/snooze.js';
import { messageOf, UsageError } from '../../core/errors.js';
import { prepareAutoPrune } from '../../core/home/config-edit.js';
import { type Policy, readPolicy } from '../../core/home/policy.js';
import { spendReserve } from '../../core/home/reserve.js';
import { DEFAULT_TRASH_DAYS, hasRoomForRules, saveRule, trashDays } from '../../core/rules/file.js';
import { DAY, formatDuration, formatTime, MiB } from '../../core/units.js';
import type { InlineCommand, InlineContext, InlineResult, Input } from '../command.js';
import { DRY_RUN } from '../input/options.js';
import { didYouMean } from '../input/words.js';
import { hermesPrunerProbe } from '../probes.js';
import { code, command, type Line, line, strong } from '../reply.js';
import { estimateFor, questionLines } from './question.js';
import { AUTO_PRUNE_JOB, activeAutoPrunes, retentionInWords, status, takenByHermes } from './status.js';

/** Hermes's own spellings. */
const SPELLINGS = {
  on: ['on', 'enable', 'yes'],
  off: ['off', 'disable', 'no'],
  later: ['later', 'snooze'],
  status: ['status'],
};
type Answer = keyof typeof SPELLINGS;

function answerIn({ args: [typed = 'status'] }: Input): Answer {
  // A phone may end the line with a full stop.
  const word = typed.toLowerCase().replace(/[.!]$/, '');
  const answers = Object.keys(SPELLINGS) as Answer[];
  const answer = answers.find((candidate) => SPELLINGS[candidate].includes(word));
  if (!answer)
    throw new UsageError(`autoprune takes on, off, later or status, not "${typed}".${didYouMean(word, answers)}`);
  return answer;
}

export const autoprune: InlineCommand = {
  name: 'autoprune',
  summary: 'Turn daily pruning of old sessions on or off, snooze the question, or show the status',
  argument: { name: 'ANSWER', summary: 'on, off, later or status', choices: Object.keys(SPELLINGS) },
  options: [DRY_RUN, { name: 'if-unanswered', summary: 'Do nothing if sessions.auto_prune is already set' }],
  kind: 'inline',
  scope: 'profile',
  role: 'viewer',
  changes: (input) => answerIn(input) !== 'status',
  stops: (input) => answerIn(input) === 'off',
  async confirms(context) {
    const { settings, profile, pressed } = context;
    if (answerIn(context) !== 'on') return false;
    const policy = readPolicy(settings, profile);
    if (isAnswered(context, policy) || policy.origin === 'managed') return false;
    // With no byte free, even a look at the store needs the reserve.
    spendReserve(settings.root, MiB);
    // A button may be tapped by accident, or days after the disk has recovered.
    return pressed || (policy.autoPrune !== 'on' && (await traps(context, policy)).length > 0);
  },
  async run(context) {
    const answer = answerIn(context);
    if (answer === 'status') return { reply: await status(context) };
    const policy = readPolicy(context.settings, context.profile);
    if (isAnswered(context, policy)) {
      const blocks = [
        line`That is already answered: auto-prune is ${policy.autoPrune}. See ${command('autoprune status')}.`,
      ];
      return { reply: { blocks, data: { autoPrune: policy.autoPrune } } };
    }
    return { on: turnOn, off: turnOff, later: snooze }[answer](context, policy);
  },
};

function isAnswered(input: Input, { autoPrune }: Policy): boolean {
  return autoPrune !== 'unset' && (answerIn(input) === 'later' || input.flags.includes('if-unanswered'));
}

const dryRun = (...blocks: Line[]): InlineResult => ({ reply: { blocks, data: { dryRun: true } } });

async function turnOn(context: InlineContext, policy: Policy): Promise<InlineResult> {
  const { settings, profile, service } = context;
  const { root } = settings;
  const alreadyOn = policy.autoPrune === 'on';
  const save = alreadyOn ? () => {} : prepareAutoPrune(settings, profile, true);
  const startsTrash = wantsTrash(context) && hasRoomForRules(root);
  const copies = copiesLine(startsTrash ? DEFAULT_TRASH_DAYS : trashDays(root));
  if (context.flags.includes('dry-run')) {
    return dryRun(
      [
        strong(alreadyOn ? 'Auto-prune is on already. Run it now?' : 'Turn auto-prune on?'),
        ' It takes archived chats too.',
      ],
      ...questionLines(await estimateFor(settings, profile, service), false),
      ...(await traps(context, policy)),
      copies,
    );
  }
  if (startsTrash) saveRule(root, 'trash', `${DEFAULT_TRASH_DAYS}d`);
  save();
  clearSnooze(profile);

  const { retentionDays, retentionProblem } = policy;
  const plan =
    retentionDays === undefined
      ? `But ${retentionProblem}`
      : `Ended chats idle over ${retentionInWords(retentionDays, settings)} go now, and then daily.`;
  return {
    reply: { blocks: [line`${strong('Auto-prune is on.')} ${plan}`, copies], data: { autoPrune: 'on' } },
    followUp: retentionDays === undefined ? undefined : [AUTO_PRUNE_JOB],
  };
}

/** A script that says `on` deletes for good, as it always has. A person in chat gets the trash unless they chose none. */
function wantsTrash({ surface, settings }: InlineContext): boolean {
  return surface !== 'terminal' && trashDays(settings.root) === undefined;
}

function copiesLine(days: number | undefined): string {
  if (!days) return 'They are deleted for good. Hermes will also prune.';
  const kept = Number.isFinite(days) ? ` for ${formatDuration(days * DAY)}` : '';
  return `The trash keeps a copy${kept}. Hermes will also prune, and keeps no copy of what it takes.`;
}

/** The cases in which a plain "yes" would take more than the user can have meant. */
async function traps(context: InlineContext, { retentionDays }: Policy): Promise<Line[]> {
  const { service, profile, settings } = context;
  const found: Line[] =
    retentionDays === 0 ? ['sessions.retention_days is 0, so every ended session would go, however recent.'] : [];
  if (wantsTrash(context) && !hasRoomForRules(settings.root)) found.push('The disk is too full to start a trash.');
  try {
    const pruner = await service.probe(hermesPrunerProbe, profile);
    if (pruner?.takesMore) {
      found.push(
        line`${strong('This Hermes would then delete more:')} ${takenByHermes(pruner)}. ${command('sessions prune')} prunes once, without it.`,
      );
    }
  } catch (error) {
    found.push(
      `An older Hermes would then delete more than this does, and yours could not be checked: ${messageOf(error)}`,
    );
  }
  return found;
}

async function turnOff({ settings, profile, service, flags }: InlineContext, policy: Policy): Promise<InlineResult> {
  const save =
    policy.origin === 'managed' && policy.autoPrune === 'off' ? () => {} : prepareAutoPrune(settings, profile, false);
  if (flags.includes('dry-run')) return dryRun('Auto-prune would be turned off.');
  const running = activeAutoPrunes(service.listJobs(), profile.name);
  try {
    save();
  } finally {
    for (const { id } of running) service.cancelJob(id);
  }
  clearSnooze(profile);
  const blocks = [
    line`${strong('Auto-prune is off.')} This question will not be asked again.`,
    ...running.map(({ id }) => line`Job ${code(id)} is cancelled. It stops between conversations.`),
  ];
  return { reply: { blocks, data: { autoPrune: 'off', cancelled: running.map(({ id }) => id) } } };
}

async function snooze({ profile, service, now, flags }: InlineContext): Promise<InlineResult> {
  const until = now() + SNOOZE_MS;
  if (flags.includes('dry-run')) return dryRun(`The question would be snoozed until ${formatTime(until)}.`);
  const recorded = service.snooze(profile, until);
  const blocks = [
    `Snoozed until ${formatTime(until)}.`,
    ...(recorded ? [] : ["Hermes's snooze file could not be written, so you may still be asked."]),
  ];
  return { reply: { blocks, outcome: recorded ? 'done' : 'partial', data: { snoozedUntil: until } } };
}
