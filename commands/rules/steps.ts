/** A rule is a command that someone has agreed to in advance. This turns rules into those commands, and runs them. */

import { NOTHING_FREED } from '../../core/cleaner.js';
import { LEFTOVERS } from '../../core/cleaners/leftovers.js';
import { hasWork } from '../../core/cleaners/reclaim.js';
import type { PrunePlan } from '../../core/history/prune/plan.js';
import type { SlimPlan } from '../../core/history/slim/plan.js';
import { listProfiles, type Profile } from '../../core/home/profiles.js';
import { rulesWatcher, USUAL_TRASH_MS } from '../../core/home/rules-file.js';
import type { Rule } from '../../core/rules/rules.js';
import { count, DAY, SECOND } from '../../core/units.js';
import { FAILED_HEADING } from '../cleaning.js';
import type { Applied, Context, JobCommand, Proposal } from '../command.js';
import { reclaim } from '../declarations/files.js';
import { sessionsPrune, sessionsSlim } from '../declarations/pruning.js';
import { parse } from '../input/parse.js';
import { joinWords } from '../input/words.js';
import type { Review } from '../reclaim-reply.js';
import { failure, gistOf, type Reply, type Span, command as suggest } from '../reply.js';

const COMMANDS: JobCommand[] = [reclaim, sessionsPrune, sessionsSlim];
/** Least loss first. The floor stands for what loses nothing. */
const ORDER: Rule['type'][] = ['free', 'logs', 'files', 'trash', 'slim', 'sessions'];

/** One command for one rule. Plain JSON. */
export interface Step {
  rule: Rule;
  argv: string[];
  profile: Profile;
  /** Absent if there is nothing to do. */
  plan?: unknown;
  /** What its plan takes, in a few words. */
  what?: string;
  /** What it would free or, once applied, has freed. */
  bytes: number;
  /** Why it could not run, or not in full. */
  problem?: string;
  /** Its rule was changed or removed while it ran, so it stopped. */
  withdrawn?: boolean;
}

export function stepsFor(rules: Rule[], { settings, profile }: Context): Step[] {
  const rank = ({ type, name }: Rule): number =>
    ORDER.indexOf(type) * 100 + LEFTOVERS.findIndex((kind) => kind.name === name);
  return rules
    .toSorted((a, b) => rank(a) - rank(b))
    .flatMap((rule) => {
      const argv = commandFor(rule);
      const profiles = argv?.[0] === 'sessions' ? listProfiles(settings.root) : [profile];
      return argv ? profiles.map((each) => ({ rule, argv, profile: each, bytes: 0 })) : [];
    });
}

const asAge = (ms: number): string => (ms % DAY === 0 ? `${ms / DAY}d` : `${ms / SECOND}s`);

function commandFor(rule: Rule): string[] | undefined {
  const age = 'ageMs' in rule && rule.ageMs !== undefined ? ['--older-than', asAge(rule.ageMs)] : [];
  switch (rule.type) {
    case 'free':
      return ['reclaim', '--only', LEFTOVERS.flatMap(({ name, tier }) => (tier === 1 ? name : [])).join()];
    case 'logs':
      return ['reclaim', '--only', 'logs', ...(rule.bytes ? ['--log-size', `${rule.bytes}B`] : [])];
    case 'files':
      return ['reclaim', '--only', rule.name, ...age];
    case 'trash':
      return ['reclaim', '--only', 'trash', '--older-than', asAge(rule.ageMs || USUAL_TRASH_MS)];
    case 'slim':
      return ['sessions', 'slim', ...age];
    case 'sessions':
      return ['sessions', 'prune', '--source', rule.source, ...age, '--include-open', '--include-archived'];
    default:
      return undefined;
  }
}

function commandOf({ rule, argv, profile }: Step, context: Context): [JobCommand, Context] {
  const { command, input } = parse(argv, COMMANDS, 'terminal');
  // A rule's plan shows no warning about processes that cannot be seen, so nobody has agreed to that risk.
  return [command, { ...context, ...input, profile, unattended: context.unattended || rule.type === 'files' }];
}

export async function planStep(step: Step, context: Context): Promise<Step> {
  const [command, own] = commandOf(step, context);
  const {
    reply,
    plan,
    estimatedBytes = 0,
  } = await (await command.load()).plan(own).catch((error): Proposal<unknown> => {
    context.signal.throwIfAborted();
    return { reply: failure(error) };
  });
  if (plan === undefined) return { ...step, problem: problemIn(reply, step, context) };
  const found = plan as Review | PrunePlan | SlimPlan;
  // A store that is not understood is changed only by a person who has seen the warning. A rule's plan shows none.
  const [concern] = 'concerns' in found ? found.concerns : [];
  if (concern) return { ...step, problem: `Hermes's database has changed: ${concern}.` };
  const what =
    'steps' in found
      ? found.steps
          .filter(hasWork)
          .map(({ summary, items }) => `${summary} (${items.toLocaleString('en-US')})`)
          .join(', ')
      : `${command === sessionsSlim ? 'old pictures and tool output from ' : ''}${count(found.conversations.length, 'conversation')}`;
  return { ...step, plan, what, bytes: estimatedBytes, problem: undefined };
}

/** The rules may be edited at any moment. A job reports its progress before each batch, so `holds` is asked then. */
export async function applyStep(step: Step, context: Context, holds: () => boolean): Promise<[Step, Applied]> {
  const [withdrawal, wereEdited] = [new AbortController(), rulesWatcher(context.settings.root)];
  const [command, own] = commandOf(step, {
    ...context,
    signal: AbortSignal.any([context.signal, withdrawal.signal]),
    progress(progress) {
      context.progress(progress);
      if (wereEdited() && !holds()) withdrawal.abort();
    },
  });
  const reply = await (await command.load())
    .apply(step.plan, own)
    .catch((error) => ({ ...failure(error), did: NOTHING_FREED }));
  const [bytes, withdrawn] = [Math.max(0, reply.did.releasedBytes), withdrawal.signal.aborted];
  return [{ ...step, bytes, withdrawn, problem: withdrawn ? undefined : problemIn(reply, step, context) }, reply];
}

function problemIn(reply: Reply, { argv, profile }: Step, { settings }: Context): string | undefined {
  if ((reply.outcome ?? 'done') === 'done') return undefined;
  // A handler suggests a command without the request's filters. Here that would delete far more than the rule does.
  const where = listProfiles(settings.root).length > 1 ? ['--profile', profile.name] : [];
  const narrowed = (span: Span): Span =>
    typeof span === 'object' && 'command' in span && span.command.includes('--for-good')
      ? suggest(joinWords([...argv, ...where, '--for-good']))
      : span;
  const blocks = reply.blocks.map((block) => (Array.isArray(block) ? block.map(narrowed) : block));
  // A receipt begins with what was freed.
  return gistOf({ blocks: blocks.slice(Math.max(0, blocks.indexOf(FAILED_HEADING))) });
}
