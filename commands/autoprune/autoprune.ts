import { clearSnooze, SNOOZE_MS } from '../../core/advisor/snooze.js';
import { UsageError } from '../../core/errors.js';
import { prepareAutoPrune } from '../../core/home/config-edit.js';
import { type Policy, readPolicy } from '../../core/home/policy.js';
import { spendReserve } from '../../core/home/reserve.js';
import { readTrashRule } from '../../core/home/rules-file.js';
import { count, formatTime, MiB } from '../../core/units.js';
import type { InlineCommand, InlineContext, InlineResult, Input } from '../command.js';
import { DRY_RUN } from '../input/options.js';
import { didYouMean } from '../input/words.js';
import { hermesPrunerProbe } from '../probes.js';
import { code, command, type Line, line, strong } from '../reply.js';
import { standingCopyLine } from '../rules/words.js';
import { estimateFor, questionLines } from './question.js';
import { activeAutoPrunes, status, takenByHermes } from './status.js';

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
  summary: 'Turn daily pruning of old conversations on or off, snooze the question, or show the status',
  argument: { name: 'ANSWER', summary: 'on, off, later or status', choices: Object.keys(SPELLINGS) },
  options: [DRY_RUN, { name: 'if-unanswered', summary: 'Do nothing if it is on or off already' }],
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
    return pressed || (policy.autoPrune !== 'on' && policy.retentionDays === 0);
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
  const { settings, profile, service, flags } = context;
  const { retentionDays, retentionProblem } = policy;
  const alreadyOn = policy.autoPrune === 'on';
  if (!flags.includes('dry-run')) spendReserve(settings.root, MiB);
  const { arms, words } = await hermesPart(context, policy);
  const unchanged = alreadyOn && arms === policy.hermesPrunes;
  const save = unchanged ? () => {} : prepareAutoPrune(settings, profile, arms ? 'both' : 'keeper');
  const effects = [standingCopyLine(settings, profile.name), words];
  if (flags.includes('dry-run')) {
    return dryRun(
      [
        strong(alreadyOn ? 'Auto-prune is on already. Run it now?' : 'Turn auto-prune on?'),
        ' It takes archived conversations too.',
      ],
      ...questionLines(await estimateFor(settings, profile, service), false),
      ...(retentionDays === 0
        ? ['sessions.retention_days is 0, so every ended conversation would go, however recent.']
        : []),
      ...effects,
    );
  }
  save();
  clearSnooze(profile);

  const plan =
    retentionDays === undefined
      ? `But ${retentionProblem}`
      : `Ended conversations idle over ${count(retentionDays, 'day')} go now, and then daily.`;
  return {
    reply: {
      blocks: [line`${strong('Auto-prune is on.')} ${plan}`, ...effects],
      data: { autoPrune: 'on', hermesPrunes: arms },
    },
    followUp: retentionDays === undefined ? undefined : ['rules', 'run', 'auto-prune'],
  };
}

/** Whether Hermes's own pruner is to be on too. It is turned on only if it is known to take no more than ours. */
async function hermesPart(
  { settings, service, profile }: InlineContext,
  { autoPrune, hermesPrunes, origin }: Policy,
): Promise<{ arms: boolean; words: string }> {
  const pruner = await service.probe(hermesPrunerProbe, profile).catch(() => undefined);
  const more = pruner?.takesMore ? takenByHermes(pruner) : undefined;
  // What is set already stays, unless it is known to do harm and may be changed.
  const arms = autoPrune === 'on' ? hermesPrunes && (!more || origin === 'managed') : pruner !== undefined && !more;
  const ahead = readTrashRule(settings.root, profile.name).copies ? ' The service copies ahead what it will take.' : '';
  if (arms) return { arms, words: `Hermes will also prune.${ahead}${more ? ` It also takes ${more}.` : ''}` };
  const why = more ? `: it would also take ${more}` : pruner ? '' : ': its version could not be checked';
  return {
    arms,
    words: `Only hermes-keeper's service prunes. Hermes's own pruner ${hermesPrunes ? 'is turned' : 'stays'} off${why}.`,
  };
}

async function turnOff({ settings, profile, service, flags }: InlineContext, policy: Policy): Promise<InlineResult> {
  const save =
    policy.origin === 'managed' && policy.autoPrune === 'off'
      ? () => {}
      : prepareAutoPrune(settings, profile, 'nobody');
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
