/** The plans and the receipts of `rules set` and `rules run`. */
import { totalBytes } from '../../core/cleaner.js';
import { hasWork } from '../../core/cleaners/reclaim.js';
import { isDiskFull, Refusal } from '../../core/errors.js';
import { listProfiles } from '../../core/home/profiles.js';
import { isSameRule, isUnder, type RuleLine, saveRule } from '../../core/home/rules-file.js';
import { hasCause, type RuleReport } from '../../core/rules/due.js';
import { parseRule, type Rule, readRules } from '../../core/rules/rules.js';
import { inOrder, standingRules } from '../../core/rules/standing.js';
import { applySteps, planSteps, type Step, type StepOutcome } from '../../core/rules/steps.js';
import { count, formatBytes } from '../../core/units.js';
import { freedLine } from '../cleaning.js';
import { sumOf } from '../combine.js';
import type { Applied, Context, JobHandler } from '../command.js';
import { joinWords } from '../input/words.js';
import { code, command, type Line, line, type Offer, strong } from '../reply.js';
import { pruneReceipt } from '../sessions/pruning.js';
import { forGood, recoveryLines } from '../sessions/trash.js';
import { checkName, namesToRun, namesUnder, profilesIn, rulesTyped } from './names.js';
import { byHand, forHowLong, inProfile, ruleInWords, spelled, standingCopyLine } from './words.js';

interface SetPlan {
  steps: Step[];
  /** To be saved first. A line that is `off` has no rule. */
  saves: (RuleLine & { rule?: Rule })[];
}

export const rulesSet: JobHandler<SetPlan> = {
  async plan(context) {
    const { settings } = context;
    const { root } = settings;
    const profiles = profilesIn(context, root).map(({ name }) => name);
    const given = (profiles.length > 0 ? profiles : [undefined]).flatMap((profile) =>
      rulesTyped(context.args).map(([name, value]) => {
        checkName(name);
        return { name, value, profile, rule: parseRule({ name, value, profile }) };
      }),
    );
    const saves = given.flatMap((save) =>
      save.rule ? save : namesUnder(save.name, root).map((name) => ({ ...save, name })),
    );
    const [problem] = readRules(root).problems.filter((text) => !text.startsWith('Line'));
    if (problem) throw new Refusal(problem);

    const lines = saves.map(({ name, value, profile }) => ({ name, value, profile }));
    const set = readRules(root, lines).rules.filter((rule) => lines.some((each) => isSameRule(each, rule)));
    const steps = await planSteps(thoseWithCause(inOrder(set), context), context);
    const takesHistory = set.some(({ type }) => type === 'sessions' || type === 'slim');
    const blocks: Line[] = [
      ...given.map(({ rule, ...each }) =>
        rule
          ? line`${strong(`From now on${inProfile(each, settings)}:`)} ${ruleInWords(rule)}.`
          : line`Turn the rule ${code(each.name)}${inProfile(each, settings)} off?`,
      ),
      ...(takesHistory ? [standingCopyLine(settings, profiles[0])] : []),
      ...todayLines(steps, context),
    ];
    const data = planJson(steps);
    return { plan: { steps, saves }, estimatedBytes: data.estimatedBytes, reply: { blocks, data } };
  },

  async apply({ steps, saves }, context) {
    const { settings } = context;
    const save = (): void => {
      // In a profile, `off` is a line of its own, which keeps the general rule out.
      for (const { name, value, profile, rule } of saves.toReversed())
        saveRule(settings.root, name, rule || (profile && name !== 'sessions') ? value : undefined, profile);
    };
    let saved = false;
    try {
      save();
      saved = true;
    } catch (error) {
      // With no byte free and no reserve, what the rule frees is the room to save it in.
      if (!isDiskFull((error as Error).cause)) throw error;
    }
    const receipt = receiptOf(await applySteps(steps, context, !saved), context);
    if (!saved) save();
    const said = saves.map(({ rule, ...each }) =>
      rule
        ? line`${strong(`Rule set${inProfile(each, settings)}:`)} ${ruleInWords(rule)}.`
        : line`The rule ${code(each.name)}${inProfile(each, settings)} is off.`,
    );
    const didSomething = steps.some(({ change, problem }) => change || problem);
    return { ...receipt, blocks: [...said, ...(didSomething ? receipt.blocks : [])] };
  },
};

export const rulesRun: JobHandler<Step[]> = {
  async plan(context) {
    const { settings } = context;
    const [[only], profiles] = [namesToRun(context), profilesIn(context, settings.root)];
    const chosen = standingRules(settings).filter(({ name }) => !only || isUnder(name, only));
    const steps = await planSteps(thoseWithCause(chosen, context), context, profiles[0] && profiles);
    const { problems } = readRules(settings.root);
    const data = { ...planJson(steps), problems };
    const stuck = steps.flatMap((step) => problemLines(step, step.problem, context));
    // The service reports a bad line by itself, once.
    const badLines = context.unattended ? [] : problems;
    if (!steps.some(({ change }) => change)) {
      const idle = steps.map((step) => ({ step, releasedBytes: 0, freedBytes: 0, problem: step.problem }));
      const nothing = only === 'auto-prune' ? 'Nothing is old enough to prune.' : 'The rules have nothing to do.';
      const isStuck = stuck.length + badLines.length > 0;
      const outcome = !isStuck ? 'done' : only === 'auto-prune' ? 'failed' : 'partial';
      const offers = forGoodOffers(steps, context);
      const blocks = [...(stuck.length > 0 ? stuck : [nothing]), ...badLines];
      return {
        reply: { blocks, offers, outcome, data: { ...data, freedBytes: 0 } },
        reports: reportsOf(idle, context),
      };
    }
    const blocks = [
      line`The rules would free about ${strong(formatBytes(data.estimatedBytes))}:`,
      ...stuck,
      ...ruleLines(steps.map((step) => ({ step, bytes: step.estimatedBytes }))),
      ...(steps.some(removesHistory) ? [standingCopyLine(settings, profiles[0]?.name)] : []),
      ...badLines,
    ];
    return { plan: steps, estimatedBytes: data.estimatedBytes, reply: { blocks, data } };
  },

  async apply(steps, context) {
    const outcomes = await applySteps(steps, context);
    const receipt = receiptOf(outcomes, context);
    const [{ step, history } = {}, another] = outcomes;
    if (another || step?.rule.type !== 'auto-prune' || step.change?.kind !== 'prune') return receipt;
    // Its suggestions name no profile, so the request must have.
    const isNamed = [undefined, context.values.profile].includes(nameIfSeveral(step, context));
    if (!isNamed || !history || !('sessions' in history)) return receipt;
    // By itself, as after `autoprune on`, it gets all that a prune has to say.
    const own = pruneReceipt(history, step.change.plan, context);
    return { ...receipt, ...own, data: { ...own.data, ...receipt.data } };
  },
};

/** Only the floor is left out here. For any other rule, its plan shows whether there is work. */
function thoseWithCause(all: Rule[], { settings, history, now }: Context): Rule[] {
  return all.filter((rule) => rule.type !== 'free' || hasCause(rule, settings, history.samples, now()));
}

const removesHistory = ({ change }: Step): boolean => change?.kind === 'prune' || change?.kind === 'slim';

function nameIfSeveral({ profile }: Step, { settings }: Context): string | undefined {
  return listProfiles(settings.root).length > 1 ? profile?.name : undefined;
}

function receiptOf(outcomes: StepOutcome[], context: Context): Applied {
  const { releasedBytes = 0, freedBytes = 0 } = sumOf(outcomes);
  const did = { releasedBytes: Math.max(0, releasedBytes), freedBytes };
  const problems = context.signal.aborted
    ? ['It was cancelled.']
    : outcomes.flatMap(({ step, problem }) => problemLines(step, problem, context));
  const removed = outcomes.filter(({ step, history }) => removesHistory(step) && history?.conversations);
  const copied = removed.filter(({ history }) => history?.trash);
  const offers: Offer[] = copied.slice(0, 1).map(({ step, history }) => {
    const profiles = new Set(copied.flatMap((each) => nameIfSeveral(each.step, context) ?? []));
    const argv = ['sessions', 'restore', '--job', history?.trash?.job ?? ''];
    return { label: 'Undo', argv: nameIfSeveral(step, context) ? [...argv, '--profile', [...profiles].join()] : argv };
  });
  const kept = `The trash keeps a copy${forHowLong(context.settings, copied[0]?.step.profile?.name)}.`;
  const reports = reportsOf(outcomes, context);
  const shares = outcomes.map(({ step, releasedBytes: bytes }) => ({ step, bytes: Math.max(0, bytes) }));
  return {
    blocks: [
      freedLine(did.releasedBytes, context),
      ...problems,
      ...byRule(outcomes.filter(({ stoppedBy }) => stoppedBy === 'edit')).map(
        ([rule]) => line`${code(spelled(rule))} was changed meanwhile, so it stopped.`,
      ),
      ...outcomes.flatMap(({ recovery }) =>
        recovery ? recoveryLines({ ...recovery, recoveryProblem: undefined }) : [],
      ),
      ...(reports.length > 1 ? ruleLines(shares) : []),
      ...(copied.length < removed.length ? ['No copy was kept.'] : []),
      ...offers.map(({ argv }) => line`${kept} Undo: ${command(argv.join(' '))}`),
    ],
    offers: [
      ...offers,
      ...forGoodOffers(
        outcomes.map(({ step }) => step),
        context,
      ),
    ],
    outcome: problems.length > 0 ? 'partial' : 'done',
    did,
    reports,
    data: {
      ...did,
      rules: byRule(outcomes).map(([rule, own]) => ({
        ...ruleJson(rule, own),
        releasedBytes: Math.max(0, sumOf(own).releasedBytes ?? 0),
      })),
    },
  };
}

/** What the host is to remember of each rule. */
function reportsOf(outcomes: StepOutcome[], context: Context): RuleReport[] {
  return byRule(outcomes).map(([rule, own]): RuleReport => {
    const releasedBytes = Math.max(0, sumOf(own).releasedBytes ?? 0);
    const facts = {
      rule,
      releasedBytes,
      inPart: !rule.profile && profilesIn(context, context.settings.root).length > 0,
    };
    const stuck = own.find(({ problem }) => problem);
    if (own.some(({ stoppedBy }) => stoppedBy)) return { ...facts, outcome: 'cancelled', summary: 'It was cancelled.' };
    if (stuck?.step.pausedBy) return { ...facts, outcome: 'paused', summary: stuck.step.pausedBy };
    if (stuck?.problem) return { ...facts, outcome: 'failed', summary: stuck.problem };
    const conversations = own.reduce((sum, { history }) => sum + (history?.conversations ?? 0), 0);
    const pruned = rule.type === 'auto-prune' ? `Pruned ${count(conversations, 'conversation')}. ` : '';
    return { ...facts, outcome: 'done', summary: `${pruned}Freed ${formatBytes(releasedBytes)}.` };
  });
}

function byRule<T extends { step: Step }>(items: T[]): [Rule, T[]][] {
  const rules = items.map(({ step }) => step.rule);
  return rules
    .filter((rule, index) => rules.findIndex((other) => isSameRule(rule, other)) === index)
    .map((rule) => [rule, items.filter(({ step }) => isSameRule(rule, step.rule))]);
}

function ruleJson({ name, value, profile }: Rule, own: { problem?: string }[]): object {
  return { name, value, profile: profile ?? null, problem: own.find(({ problem }) => problem)?.problem };
}

function planJson(steps: Step[]): { estimatedBytes: number; rules: object[] } {
  const shares = steps.map((step) => ({ step, bytes: step.estimatedBytes, problem: step.problem }));
  const rules = byRule(shares).map(([rule, own]) => ({ ...ruleJson(rule, own), estimatedBytes: totalBytes(own) }));
  return { estimatedBytes: totalBytes(shares), rules };
}

/** What a step takes, in a few words. */
function whatGoes({ change }: Step): string {
  if (!change || change.kind === 'mend') return 'what an interrupted job left';
  if (change.kind !== 'files') {
    const conversations = count(change.plan.conversations.length, 'conversation');
    if (change.kind === 'prune') return conversations;
    return change.kind === 'slim' ? `old pictures and tool output from ${conversations}` : `a copy of ${conversations}`;
  }
  return change.plan.steps
    .filter(hasWork)
    .map(({ summary, items }) => `${summary} (${items.toLocaleString('en-US')})`)
    .join(', ');
}

function ruleLines(shares: { step: Step; bytes: number }[]): Line[] {
  return byRule(shares.filter(({ step }) => step.change)).map(
    ([rule, own]) =>
      `• ${formatBytes(totalBytes(own))}: ${own.map(({ step }) => whatGoes(step)).join(', ')} (${spelled(rule)})`,
  );
}

/** Where only a person can go on, it names the command that takes no more than the rule does. */
function problemLines(step: Step, problem: string | undefined, context: Context): Line[] {
  if (!problem) return [];
  const profile = nameIfSeveral(step, context);
  const argv = step.pausedBy && byHand(step.rule, profile);
  const said = line`${code(spelled(step.rule))}${profile ? ` in profile ${profile}` : ''}: ${problem}`;
  if (!argv) return [said];
  return step.lacksRoom
    ? [said, forGood(argv)[0]]
    : [[...said, ...line` To see what you can do: ${command(joinWords(argv))}`]];
}

function forGoodOffers(steps: Step[], context: Context): Offer[] {
  const [only, another] = steps.filter(({ lacksRoom }) => lacksRoom);
  const argv = only && !another && byHand(only.rule, nameIfSeveral(only, context));
  return argv ? [forGood(argv)[1]] : [];
}

function todayLines(steps: Step[], context: Context): Line[] {
  const problems = steps.flatMap((step) => problemLines(step, step.problem, context));
  const active = steps.filter(({ change }) => change);
  if (active.length === 0)
    return steps.length === 0 || problems.length > 0 ? problems : ['It would take nothing today.'];
  const what = active.map((step) => {
    const profile = nameIfSeveral(step, context);
    return `${whatGoes(step)}${profile ? ` in profile ${profile}` : ''}`;
  });
  const bytes = active.reduce((sum, step) => sum + step.estimatedBytes, 0);
  return [line`Today it would take ${what.join(', ')}, and free about ${strong(formatBytes(bytes))}.`, ...problems];
}
