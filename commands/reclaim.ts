import { resolve } from 'node:path';
import { isLowOnInodes, isShort, scarcest } from '../core/advisor/warning.js';
import type { Limits } from '../core/cleaner.js';
import { lookAtHistory } from '../core/cleaners/history.js';
import { LEFTOVERS } from '../core/cleaners/leftovers.js';
import { logLimit, MAX_TAIL_BYTES } from '../core/cleaners/logs.js';
import {
  applyReclaim,
  hasWork,
  outlineKind,
  planReclaim,
  type ReclaimOptions,
  type ReclaimPlan,
} from '../core/cleaners/reclaim.js';
import { UsageError } from '../core/errors.js';
import { type Disk, readDisk } from '../core/system/disk.js';
import { isWithin } from '../core/system/paths.js';
import { formatBytes, MiB, parseDuration, parseSize } from '../core/units.js';
import { findLowerLimit, type LowerLimit } from '../core/usage/lower-limits.js';
import type { Context, JobHandler, Option } from './command.js';
import { LIMIT_OPTIONS, RECLAIM_OPTIONS } from './input/options.js';
import { planReply, type Review, receiptReply } from './reclaim-reply.js';
import { typedAge } from './rules/words.js';

export const reclaim: JobHandler<Review> = {
  async plan(context) {
    const options = optionsOf(context);
    const plan = await planReclaim(LEFTOVERS, options, context);
    const disk = readDisk(context.settings.root);
    const [active, short] = [plan.steps.some(hasWork), isShort(disk) || isLowOnInodes(disk)];
    const narrow = options.only !== undefined || options.limits?.within !== undefined;
    const review: Review = {
      ...plan,
      history: narrow ? { prunable: [], unknown: [] } : await lookAtHistory(plan.steps, context),
      lowerLimits: short ? await tryLowerLimits(plan, disk, context) : [],
      madeBy: context.jobId,
      resource: scarcest(disk),
      diskIsShort: short,
      freeBytes: disk.freeBytes,
      limitArgs: argsFor(LIMIT_OPTIONS, context),
      argv: ['reclaim', ...argsFor(RECLAIM_OPTIONS, context), ...(options.limits?.assumeIdle ? ['--assume-idle'] : [])],
    };
    return {
      plan: active ? review : undefined,
      estimatedBytes: plan.estimatedBytes,
      reply: planReply(review, context),
    };
  },

  async apply(review, context) {
    const receipt = await applyReclaim(LEFTOVERS, review, context);
    const isCurrent = review.madeBy === context.jobId;
    // A store that a full disk kept shut may open now.
    const again = review.history.unknown.length + (isCurrent ? 0 : review.history.prunable.length) > 0;
    const history =
      again && !context.signal.aborted ? await lookAtHistory([], context).catch(() => review.history) : review.history;
    const offers = isCurrent ? review : await offersNow(review, context).catch(() => ({ others: [], lowerLimits: [] }));
    return { ...receiptReply({ ...review, ...offers, history }, receipt, context), did: receipt };
  },

  habit({ steps }, context) {
    const { values, settings } = context;
    // A rule has no path and no tail, so it would not do the same.
    const cleared =
      values.path || values['log-tail'] ? [] : steps.filter((step) => hasWork(step) && step.name !== 'trash');
    const [most] = cleared.sort((a, b) => b.estimatedBytes - a.estimatedBytes);
    if (!most) return [];
    if (most.tier === 1) return [{ name: 'free', value: '15%' }];
    const logSize = values['log-size']?.replace(/\s/g, '') ?? `${Math.floor(logLimit(settings.root) / MiB)}MB`;
    return [{ name: most.name, value: most.name === 'logs' ? logSize : (typedAge(context) ?? 'on') }];
  },
};

/** While a plan waited for its yes, another job may have cleared what it offered. */
async function offersNow(review: Review, context: Context): Promise<Pick<Review, 'others' | 'lowerLimits'>> {
  const others: Review['others'] = [];
  for (const before of review.others) {
    const kind = hasWork(before) && LEFTOVERS.find(({ name }) => name === before.name);
    others.push(kind ? await outlineKind(kind, limitsOf(context), context) : before);
  }
  const disk = readDisk(context.settings.root);
  const lowerLimits = review.lowerLimits.length > 0 ? await tryLowerLimits({ ...review, others }, disk, context) : [];
  return { others, lowerLimits };
}

function argsFor(options: Option[], { values, lists }: Context): string[] {
  return options.flatMap(({ name }) => {
    const value = values[name] ?? (lists[name] && kindsIn(lists[name]).join(','));
    return value ? [`--${name}`, name === 'path' ? value : value.replace(/\s/g, '')] : [];
  });
}

async function tryLowerLimits({ steps, others }: ReclaimPlan, disk: Disk, context: Context): Promise<LowerLimit[]> {
  const found: LowerLimit[] = [];
  for (const kind of LEFTOVERS) {
    const usual = [...steps, ...others].find(({ name }) => name === kind.name);
    // A plan that stops at its target is small on purpose.
    if (!usual || (context.values.target && hasWork(usual))) continue;
    const lower = await findLowerLimit(kind, usual, { disk, limits: limitsOf(context) }, context);
    if (lower) found.push(lower);
  }
  return found;
}

/** A phone may turn the hyphen in `cron-output` into a dash. */
function kindsIn(lists: string[] = []): string[] {
  return lists
    .flatMap((list) =>
      list
        .toLowerCase()
        .replace(/[\p{Pd}_]/gu, '-')
        .split(/[\s,]+/),
    )
    .filter(Boolean);
}

function optionsOf(context: Context): ReclaimOptions {
  const { values, lists } = context;
  const targetBytes = values.target === undefined ? undefined : parseSize(values.target, '--target');
  if (targetBytes === 0) {
    throw new UsageError(
      'A --target of 0 frees nothing. Give a size such as 2GB, or leave it out to free all that is safe.',
    );
  }
  const [include, only] = [kindsIn(lists.include), lists.only?.length ? kindsIn(lists.only) : undefined];
  if (only?.length === 0) throw new UsageError('--only takes a kind, such as logs.');
  if (only && include.length > 0) throw new UsageError('Give --only or --include, not both. Each takes several kinds.');
  return { include, only, limits: limitsOf(context), targetBytes };
}

function limitsOf({ values, flags, settings: { root } }: Context): Limits {
  const read = (name: string, parse: typeof parseSize): number | undefined =>
    values[name] === undefined ? undefined : parse(values[name], `--${name}`);
  const limits = {
    logBytes: read('log-size', parseSize),
    logTailBytes: read('log-tail', parseSize),
    olderThanMs: read('older-than', parseDuration),
    within: values.path === undefined ? undefined : resolve(root, values.path),
    assumeIdle: flags.includes('assume-idle') || undefined,
    listsAll: flags.includes('json') || undefined,
  };
  const [logBytes, tailBytes] = [logLimit(root, limits), limits.logTailBytes ?? 0];
  if (logBytes === 0) throw new UsageError('--log-size takes a size above zero, such as 20MB.');
  if (tailBytes > MAX_TAIL_BYTES) throw new UsageError(`--log-tail can be at most ${formatBytes(MAX_TAIL_BYTES)}.`);
  if (tailBytes >= logBytes) {
    throw new UsageError(`--log-tail must be under --log-size, which is ${formatBytes(logBytes)}.`);
  }
  if (limits.within !== undefined && (limits.within === root || !isWithin(root, limits.within))) {
    throw new UsageError('--path takes a path inside the data root, such as logs/agent.log.');
  }
  return limits;
}
