/** `rules`, `rules set`, `rules remove` and `rules run`. */

import { reachesFloor, sizeOn } from '../../core/advisor/floor.js';
import { isDiskFull, Refusal } from '../../core/errors.js';
import { listProfiles } from '../../core/home/profiles.js';
import { readTrashRule, saveRule, USUAL_TRASH_MS } from '../../core/home/rules-file.js';
import { parseRule, type Rule, readRules, ruleOf } from '../../core/rules/rules.js';
import { readDisk } from '../../core/system/disk.js';
import { DAY, formatBytes } from '../../core/units.js';
import { freedLine } from '../cleaning.js';
import { sumOf } from '../combine.js';
import type { Applied, Context, JobHandler, Proposal } from '../command.js';
import { code, command, type Line, line, type Offer, strong } from '../reply.js';
import { checkName, nameIn, namesUnder, rulesTyped } from './names.js';
import { applyStep, planStep, type Step, stepsFor } from './steps.js';
import { forHowLong, isUndo, ruleInWords, spelled, standingCopyLine } from './words.js';

const USUAL_TRASH = parseRule({ name: 'trash', value: `${USUAL_TRASH_MS / DAY}d` }) as Rule;

interface RulesPlan {
  steps: Step[];
  /** To be saved first. One that is `off` has no rule. */
  saves: { name: string; value: string; rule?: Rule }[];
}

export const rulesSet: JobHandler<RulesPlan> = {
  async plan(context) {
    const { root } = context.settings;
    const given = rulesTyped(context.args).map(([name, value]) => {
      checkName(name);
      return { name, value, rule: parseRule({ name, value }) };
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

export const rulesRun: JobHandler<RulesPlan> = {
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
  const others = found.rules.filter(({ type, profile, except }) => type !== 'trash' && !profile && !except);
  return expires ? [...others, ruleOf(found, 'trash') ?? USUAL_TRASH] : others;
}

function stands({ name, value }: Rule, { settings }: Context): boolean {
  return standingRules(settings.root).some((rule) => rule.name === name && rule.value === value);
}

async function planAll(all: Rule[], context: Context): Promise<Step[]> {
  const { settings, history, now } = context;
  const disk = readDisk(settings.root);
  const due = all.filter(
    (rule) => rule.type !== 'free' || reachesFloor(sizeOn(disk, rule), disk, history.samples, now()),
  );
  const planned: Step[] = [];
  for (const step of stepsFor(due, context)) planned.push(await planStep(step, context));
  return planned;
}

async function applyAll(planned: Step[], context: Context, stillHolds: (rule: Rule) => boolean): Promise<Applied> {
  const steps: Step[] = [];
  const replies: Applied[] = [];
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
  const data = { ...dataOf(steps, 'releasedBytes'), freedBytes: sumOf(replies.map(({ did }) => did)).freedBytes ?? 0 };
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
    did: { releasedBytes: data.releasedBytes ?? 0, freedBytes: data.freedBytes },
    data,
  };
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
