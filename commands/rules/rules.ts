/** `rules`, `rules set`, `rules remove` and `rules run`. */
import { isDiskFull, Refusal, UsageError } from '../../core/errors.js';
import { listProfiles } from '../../core/home/profiles.js';
import { readTrashRule, saveRule, splitRule, USUAL_TRASH_MS } from '../../core/home/rules-file.js';
import { isNearFloor, parseRule, RULE_NAMES, type Rule, readRules, ruleOf } from '../../core/rules/rules.js';
import { readDisk } from '../../core/system/disk.js';
import { DAY, formatBytes, formatDate, formatDuration } from '../../core/units.js';
import { AUTO_PRUNE_JOB } from '../autoprune/status.js';
import { freedLine } from '../cleaning.js';
import { totalsOf } from '../combine.js';
import type { Context, InlineCommand, Input, JobCommand, JobRecord, Proposal } from '../command.js';
import { DRY_RUN } from '../input/options.js';
import { didYouMean, splitWords } from '../input/words.js';
import { isActive } from '../jobs.js';
import { code, command, type Line, line, type Offer, type Reply, strong } from '../reply.js';
import { applyStep, planStep, type Step, stepsFor } from './steps.js';
import { forHowLong, isUndo, ruleInWords, spelled, standingCopyLine } from './words.js';

const EXAMPLES = 'logs 100MB, dumps 3d, media on, sessions cron=7d, slim 30d, trash 30d, free 15% or summary weekly';
const USUAL_TRASH = parseRule('trash', `${USUAL_TRASH_MS / DAY}d`) as Rule;

export const rules: InlineCommand = {
  name: 'rules',
  summary: 'List the rules that keep the disk free, each with what it last freed',
  kind: 'inline',
  scope: 'root',
  role: 'viewer',
  async run({ settings, service }) {
    const found = readRules(settings.root);
    const listed = found.rules.map((rule) => ({
      ...rule,
      lastFreed: service.ruleRuns().get(rule.name)?.lastFreed ?? null,
    }));
    const lines = listed.map(({ lastFreed, ...rule }) => {
      const freed = lastFreed ? ` Freed ${formatBytes(lastFreed.bytes)} on ${formatDate(lastFreed.at)}.` : '';
      return line`${strong(spelled(rule))}: ${ruleInWords(rule)}.${freed}`;
    });
    const start = ['rules', 'set', 'logs', '100MB'];
    const none = [line`There are no rules. To start: ${command(start.join(' '))}`];
    return {
      reply: {
        blocks: [
          ...found.problems,
          ...(lines.length > 0 || found.problems.length > 0 ? lines : none),
          ...(ruleOf(found, 'trash') ? [] : [standingCopyLine(settings)]),
        ],
        footer: [line`${command('help rules set')} shows what else a rule can do.`],
        offers: listed.length > 0 ? [] : [{ label: 'Keep logs under 100 MB', argv: start }],
        data: { rules: listed, problems: found.problems },
      },
    };
  },
};

function checkName(name: string): void {
  if (RULE_NAMES.includes(name.split(' ')[0] ?? '')) return;
  throw new UsageError(`There is no rule "${name}".${didYouMean(name, RULE_NAMES) || ` Try ${EXAMPLES}.`}`);
}

/** The names and values in the words after `rules set`. */
function rulesTyped(args: string[]): [name: string, value: string][] {
  const [first = '', ...rest] = args.flatMap((word, index) => (index === 0 ? word.split(/[\s:=]+(.*)/s, 2) : word));
  return splitRule(first, rest.join(' ').trim());
}

/**
 * Whether a job acts on one of these rules. When they are changed it is cancelled at once, or it would go on deleting
 * by the old rule while the change waits its turn.
 */
function actsOn(names: string[], { title }: JobRecord, root: string): boolean {
  if (title.startsWith(rulesRun.name)) return true;
  const its = title.startsWith(rulesSet.name) ? rulesTyped(splitWords(title).slice(2)).map(([name]) => name) : [];
  const takesHistory = title === AUTO_PRUNE_JOB || its.some((name) => /^(sessions|slim)/.test(name));
  if (names.includes('trash') && takesHistory && !readTrashRule(root).copies) return true;
  return names.some((name) => its.some((own) => own === name || own.startsWith(`${name} `)));
}

interface RulesPlan {
  steps: Step[];
  /** To be saved first. One that is `off` has no rule. */
  saves: { name: string; value: string; rule?: Rule }[];
}

export const rulesSet: JobCommand<RulesPlan> = {
  name: 'rules set',
  summary: 'Set a rule, after showing what it would take today',
  argument: { name: 'RULE', summary: EXAMPLES, required: true, repeats: true },
  kind: 'job',
  scope: 'root',
  role: 'admin',
  usesHistory: true,
  cancels: (job, { args }, { root }) =>
    actsOn(
      rulesTyped(args).map(([name]) => name),
      job,
      root,
    ),
  confirms: () => true,

  async plan(context) {
    const { root } = context.settings;
    const given = rulesTyped(context.args).map(([name, value]) => {
      checkName(name);
      return { name, value, rule: parseRule(name, value) };
    });
    const saves = given.flatMap((save) =>
      save.rule ? save : namesUnder(save.name, root).map((name) => ({ ...save, name })),
    );
    const [problem] = readRules(root).problems.filter((text) => !text.startsWith('Line'));
    if (problem) throw new Refusal(problem);
    const set = saves.flatMap(({ rule }) => rule ?? []);
    const takesHistory = set.some(({ type }) => type === 'sessions' || type === 'slim');

    const steps = await planAll(set, context);
    const blocks: Line[] = [
      ...given.map(({ name, rule }) =>
        rule ? line`${strong('From now on:')} ${ruleInWords(rule)}.` : line`Turn the rule ${code(name)} off?`,
      ),
      ...(takesHistory ? [standingCopyLine(context.settings)] : []),
      ...todayLines(steps, context),
    ];
    return { plan: { steps, saves }, reply: { blocks, data: dataOf(steps, 'estimatedBytes') } };
  },

  async apply({ steps, saves }, context) {
    const save = (): void => {
      for (const { name, value, rule } of saves.toReversed()) saveRule(context.settings.root, name, rule && value);
    };
    let saved = false;
    try {
      save();
      saved = true;
    } catch (error) {
      // With no byte free and no reserve, what the rule frees is the room to save it in.
      if (!isDiskFull((error as Error).cause)) throw error;
    }
    const receipt = await applyAll(steps, context, (rule) => !saved || stands(rule, context));
    if (!saved) save();
    const said = saves.map(({ name, rule }) =>
      rule ? line`${strong('Rule set:')} ${ruleInWords(rule)}.` : line`The rule ${code(name)} is off.`,
    );
    const didSomething = steps.some(({ plan, problem }) => plan !== undefined || problem);
    return { ...receipt, blocks: [...said, ...(didSomething ? receipt.blocks : [])] };
  },
};

/** `sessions` by itself stands for the rule of every source. */
function namesUnder(name: string, root: string): string[] {
  const sources = readRules(root).rules.filter(({ type }) => name === 'sessions' && type === 'sessions');
  return [name, ...sources.map((rule) => rule.name)];
}

function nameIn({ args }: Input): string {
  const [[name = ''] = []] = splitRule(args[0] ?? '', args[1] ? `${args[1]}${args[1].includes('=') ? '' : '='}` : '');
  checkName(name);
  return name;
}

export const rulesRemove: InlineCommand = {
  name: 'rules remove',
  summary: 'Remove a rule',
  argument: {
    name: 'NAME',
    summary: 'such as logs, sessions, or sessions cron for one source',
    required: true,
    repeats: true,
  },
  options: [DRY_RUN],
  kind: 'inline',
  scope: 'root',
  role: 'admin',
  changes: () => true,
  stops: (input) => nameIn(input) !== 'trash',
  // Copies that it kept for longer would then expire.
  confirms: async (context) =>
    nameIn(context) === 'trash' && readTrashRule(context.settings.root).keptForMs > USUAL_TRASH_MS,
  async run(context) {
    const { settings, service, flags, args } = context;
    const name = nameIn(context);
    if (args.length > (name.startsWith('sessions') ? 2 : 1)) throw new UsageError('Remove one rule at a time.');
    const names = namesUnder(name, settings.root);
    const usual = `Copies then stay in the trash for ${formatDuration(USUAL_TRASH_MS)}, and older ones expire.`;
    const effect = name === 'trash' ? [usual] : [];
    if (flags.includes('dry-run'))
      return { reply: { blocks: [line`Remove the rule ${code(name)}?`, ...effect], data: { dryRun: true } } };

    for (const job of service.listJobs())
      if (isActive(job) && actsOn([name], job, settings.root)) service.cancelJob(job.id);
    const removed = names.filter((each) => saveRule(settings.root, each, undefined));
    const blocks =
      removed.length > 0
        ? [line`Removed the rule ${code(name)}.`, ...effect]
        : [line`There is no rule for ${code(name)}. See ${command('rules')}.`];
    return { reply: { blocks, data: { removed } } };
  },
};

export const rulesRun: JobCommand<RulesPlan> = {
  name: 'rules run',
  summary: 'Apply the rules now, as the service does by itself',
  argument: { name: 'NAME', summary: 'only this rule' },
  kind: 'job',
  scope: 'root',
  role: 'admin',
  usesHistory: true,
  goesByClock: true,
  confirms: () => true,

  async plan(context): Promise<Proposal<RulesPlan>> {
    const { root } = context.settings;
    const found = readRules(root);
    const only = context.args.length > 0 && nameIn(context);
    const chosen = standingRules(root).filter(({ name }) => !only || name.split(' ')[0] === only);
    const steps = await planAll(chosen, context);
    const hasWork = steps.some(({ plan }) => plan !== undefined);
    const data = { ...dataOf(steps, 'estimatedBytes'), problems: found.problems };
    const lead = hasWork
      ? line`The rules would free about ${strong(formatBytes(data.estimatedBytes ?? 0))}:`
      : 'The rules have nothing to do.';
    const blocks = [
      ...(hasWork ? [lead] : []),
      ...problemLines(steps),
      ...(hasWork ? [] : [lead]),
      ...ruleLines(steps),
      ...(steps.some(({ argv, plan }) => argv[0] === 'sessions' && plan) ? [standingCopyLine(context.settings)] : []),
    ];
    // The service reports a bad line by itself, once.
    const problems = context.unattended ? [] : found.problems;
    const outcome = !hasWork && problems.length + problemLines(steps).length > 0 ? 'partial' : 'done';
    return {
      plan: hasWork ? { steps, saves: [] } : undefined,
      reply: { blocks: [...blocks, ...problems], outcome, data },
    };
  },

  apply: ({ steps }, context) => applyAll(steps, context, (rule) => stands(rule, context)),
};

/** The rules to run. Copies expire with no rule too, but not while it is unclear for how long they should stay. */
function standingRules(root: string): Rule[] {
  const found = readRules(root);
  const expires = Number.isFinite(readTrashRule(root).keptForMs);
  const others = found.rules.filter(({ type }) => type !== 'trash');
  return expires ? [...others, ruleOf(found, 'trash') ?? USUAL_TRASH] : others;
}

function stands({ name, value }: Rule, { settings }: Context): boolean {
  return standingRules(settings.root).some((rule) => rule.name === name && rule.value === value);
}

async function planAll(all: Rule[], context: Context): Promise<Step[]> {
  const { settings, history, now } = context;
  const nearFloor = isNearFloor({ rules: all, problems: [] }, readDisk(settings.root), history.samples, now());
  const due = all.filter(({ type }) => type !== 'free' || nearFloor);
  const planned: Step[] = [];
  for (const step of stepsFor(due, context)) planned.push(await planStep(step, context));
  return planned;
}

async function applyAll(planned: Step[], context: Context, stillHolds: (rule: Rule) => boolean): Promise<Reply> {
  const steps: Step[] = [];
  const replies: Reply[] = [];
  for (let step of planned) {
    if (context.signal.aborted || !stillHolds(step.rule))
      step = { ...step, plan: undefined, bytes: 0, problem: undefined };
    // The steps before it may have made the room that it lacked. A plan that a person confirmed gains nothing.
    if (step.problem && step.plan === undefined && context.unattended) step = await planStep(step, context);
    const copies = (): boolean => readTrashRule(context.settings.root).copies;
    const goesForGood = step.argv[0] === 'sessions' && !copies();
    const holds = (): boolean => stillHolds(step.rule) && !(goesForGood && copies());
    const [done, reply] = step.plan === undefined ? [step] : await applyStep(step, context, holds);
    steps.push(done);
    if (reply) replies.push(reply);
  }
  const data = { ...dataOf(steps, 'releasedBytes'), freedBytes: totalsOf(replies).freedBytes ?? 0 };
  const problems = context.signal.aborted ? ['It was cancelled.'] : problemLines(steps);
  const undo = replies.flatMap(({ offers = [] }) => offers).find(isUndo);
  const wentForGood = !undo && steps.some(({ argv, plan, problem }) => argv[0] === 'sessions' && plan && !problem);
  const several = listProfiles(context.settings.root).length > 1;
  const offers: Offer[] = undo ? [{ ...undo, argv: [...undo.argv, ...(several ? ['--profile', 'all'] : [])] }] : [];
  return {
    blocks: [
      freedLine(data.releasedBytes ?? 0, context),
      ...problems,
      ...byRule(steps.filter(({ withdrawn }) => withdrawn)).map(
        ([rule]) => line`${code(spelled(rule))} was changed meanwhile, so it stopped.`,
      ),
      ...(planned.some(({ rule }) => rule.name !== planned[0]?.rule.name) ? ruleLines(steps) : []),
      ...(wentForGood ? ['No copy was kept.'] : []),
      ...offers.map(
        ({ argv }) => line`The trash keeps a copy${forHowLong(context.settings)}. Undo: ${command(argv.join(' '))}`,
      ),
    ],
    offers,
    outcome: problems.length > 0 ? 'partial' : 'done',
    data,
  };
}

/** What each rule did, going by a reply of `rules set` or `rules run`. */
export function rulesIn({ data }: Reply): { name: string; value: string; releasedBytes?: number; problem?: string }[] {
  return (data as { rules?: Rule[] } | undefined)?.rules ?? [];
}

/** The total, and each rule's share of it. */
function dataOf<K extends 'estimatedBytes' | 'releasedBytes'>(
  steps: Step[],
  key: K,
): Partial<Record<K, number>> & { rules: object[] } {
  const sum = (some: Step[]): number => some.reduce((total, { bytes }) => total + bytes, 0);
  const each = byRule(steps).map(([{ name, value }, own]) => ({
    name,
    value,
    [key]: sum(own),
    problem: own.find(({ problem }) => problem)?.problem,
  }));
  return { ...({ [key]: sum(steps) } as Record<K, number>), rules: each };
}

function byRule(steps: Step[]): [Rule, Step[]][] {
  const rules = new Map(steps.map(({ rule }) => [rule.name, rule]));
  return [...rules.values()].map((rule) => [rule, steps.filter((step) => step.rule.name === rule.name)]);
}

function ruleLines(steps: Step[]): Line[] {
  return byRule(steps.filter(({ plan }) => plan !== undefined)).map(
    ([rule, own]) =>
      `• ${formatBytes(own.reduce((total, { bytes }) => total + bytes, 0))}: ${own.map(({ what }) => what).join(', ')} (${spelled(rule)})`,
  );
}

/** Each problem once, however many rules or profiles met it. */
function problemLines(steps: Step[]): Line[] {
  const problems = new Map(steps.flatMap(({ problem, rule }) => (problem ? [[problem, rule] as const] : [])));
  return [...problems].map(([problem, rule]) => line`${code(spelled(rule))}: ${problem}`);
}

function todayLines(steps: Step[], { settings }: Context): Line[] {
  const active = steps.filter(({ plan }) => plan !== undefined);
  if (steps.length === 0) return [];
  if (active.length === 0)
    return steps.some(({ problem }) => problem) ? problemLines(steps) : ['It would take nothing today.'];
  const several = listProfiles(settings.root).length > 1;
  const what = active.map(
    ({ what, argv, profile }) => `${what}${several && argv[0] === 'sessions' ? ` in profile ${profile.name}` : ''}`,
  );
  const bytes = active.reduce((sum, step) => sum + step.bytes, 0);
  return [
    line`Today it would take ${what.join(', ')}, and free about ${strong(formatBytes(bytes))}.`,
    ...problemLines(steps),
  ];
}
