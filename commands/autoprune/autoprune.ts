import { clearSnooze, SNOOZE_MS } from '../../core/advisor/snooze.js';
import { messageOf, UsageError } from '../../core/errors.js';
import { prepareAutoPrune } from '../../core/home/config-edit.js';
import { type Policy, readPolicy } from '../../core/home/policy.js';
import { makeRoom } from '../../core/home/reserve.js';
import { readDisk } from '../../core/system/disk.js';
import { formatTime, MiB } from '../../core/units.js';
import type { InlineCommand, InlineContext, InlineResult, Input } from '../command.js';
import { DRY_RUN } from '../input/options.js';
import { didYouMean } from '../input/suggest.js';
import { code, command, type Line, line, strong } from '../reply.js';
import { autoPruneJob } from '../sessions/auto-prune.js';
import { pinsProbe } from './probes.js';
import { estimateLines, FOR_GOOD, lookAhead } from './question.js';
import { activeAutoPrunes, retentionInWords, status } from './status.js';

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
  async run(context) {
    const answer = answerIn(context);
    if (answer === 'status') return { reply: status(context) };
    const policy = readPolicy(context.settings, context.profile);
    if (policy.autoPrune !== 'unset' && (answer === 'later' || context.flags.includes('if-unanswered'))) {
      const blocks = [
        line`That is already answered: auto-prune is ${policy.autoPrune}. Nothing was changed. See ${command('autoprune status')}.`,
      ];
      return { reply: { blocks, data: { autoPrune: policy.autoPrune } } };
    }
    return { on: turnOn, off: turnOff, later: snooze }[answer](context, policy);
  },
};

const dryRun = (...blocks: Line[]): InlineResult => ({ reply: { blocks, data: { dryRun: true } } });

async function turnOn(context: InlineContext, policy: Policy): Promise<InlineResult> {
  const { settings, profile, service, confirmed } = context;
  const alreadyOn = policy.autoPrune === 'on';
  if (!alreadyOn) prepareAutoPrune(settings, profile, true);
  if (context.flags.includes('dry-run')) {
    const outlook = await lookAhead(settings, profile, readDisk(profile.home), service);
    return dryRun(
      alreadyOn ? 'Auto-prune is on already. This would run it now.' : 'Auto-prune would be turned on.',
      ...estimateLines(outlook),
      ...(await traps(context, policy)),
      FOR_GOOD,
    );
  }
  if (!alreadyOn && !confirmed) {
    // With no byte free, even a look at the store needs the reserve.
    makeRoom(settings.root, MiB);
    const warnings = await traps(context, policy);
    if (warnings.length > 0)
      return { askFirst: true, reply: { blocks: [[strong('Turn auto-prune on?')], ...warnings, FOR_GOOD] } };
  }
  // Prepared again, since the file may have changed while the store was looked at.
  if (!alreadyOn) prepareAutoPrune(settings, profile, true)();
  clearSnooze(profile);

  const { retentionDays, retentionProblem } = policy;
  const plan =
    retentionDays === undefined
      ? `But ${retentionProblem}`
      : `Ended sessions inactive for over ${retentionInWords(retentionDays, settings.sourceRetention)} are pruned now, and then daily while the bot runs.`;
  return {
    reply: {
      blocks: [line`${strong('Auto-prune is on.')} ${plan}`, "This also arms Hermes's own pruner."],
      data: { autoPrune: 'on' },
    },
    followUp: retentionDays === undefined ? undefined : autoPruneJob,
  };
}

/** The cases in which a plain "yes" would take more than the user can have meant. */
async function traps({ service, profile }: InlineContext, { retentionDays }: Policy): Promise<Line[]> {
  const found: Line[] =
    retentionDays === 0 ? ['sessions.retention_days is 0, so every ended session would go, however recent.'] : [];
  try {
    const { atRisk } = await service.probe<{ atRisk: boolean }>(pinsProbe, profile);
    if (atRisk)
      found.push(
        "This store has pinned sessions and an old schema. The setting also arms Hermes's own pruner, which may ignore pins until you update Hermes.",
      );
  } catch (error) {
    found.push(
      `The store could not be checked for pins, which an older Hermes's own pruner ignores: ${messageOf(error)}`,
    );
  }
  return found;
}

async function turnOff({ settings, profile, service, flags }: InlineContext, policy: Policy): Promise<InlineResult> {
  const save =
    policy.origin === 'managed' && policy.autoPrune === 'off' ? () => {} : prepareAutoPrune(settings, profile, false);
  if (flags.includes('dry-run')) return dryRun('Auto-prune would be turned off.');
  // A job for several profiles goes on for the others: it reads each one's setting between batches.
  const running = activeAutoPrunes(service.jobs(), profile.name).filter(({ profiles }) => profiles.length === 1);
  try {
    save();
  } finally {
    for (const { id } of running) service.cancelJob(id);
  }
  clearSnooze(profile);
  const blocks = [
    line`${strong('Auto-prune is off.')} Your history is kept, and this question will not be asked again.`,
    ...running.map(({ id }) => line`Job ${code(id)} is cancelled. It stops between conversations.`),
  ];
  return { reply: { blocks, data: { autoPrune: 'off', cancelled: running.map(({ id }) => id) } } };
}

async function snooze({ profile, service, now, flags }: InlineContext): Promise<InlineResult> {
  const until = now() + SNOOZE_MS;
  if (flags.includes('dry-run')) return dryRun(`The question would be snoozed until ${formatTime(until)}.`);
  const recorded = service.snooze(profile, until);
  const blocks = [
    `Snoozed until ${formatTime(until)}. Nothing is pruned meanwhile.`,
    ...(recorded ? [] : ["Hermes's snooze file could not be written, so you may still be asked."]),
  ];
  return { reply: { blocks, outcome: recorded ? 'done' : 'partial', data: { snoozedUntil: until } } };
}
