import type { Cleaner, Limits } from '../core/cleaner.js';
import { UsageError } from '../core/errors.js';
import type { HistoryOutlook } from '../core/reclaim/history.js';
import { LOG_BYTES, MAX_TAIL_BYTES } from '../core/reclaim/logs.js';
import { applyReclaim, hasWork, planReclaim, type Step, type Wish } from '../core/reclaim/reclaim.js';
import { readDisk } from '../core/system/disk.js';
import { formatBytes, parseDuration, parseSize } from '../core/units.js';
import type { Work } from '../core/work.js';
import type { Input, JobCommand, Option } from './command.js';
import { type Outlook, planReply, receiptReply } from './reclaim-reply.js';

const LIMIT_OPTIONS: Option[] = [
  { name: 'log-size', value: 'SIZE', summary: 'Cut logs larger than this (100MB)' },
  { name: 'log-tail', value: 'SIZE', summary: 'Keep this much of each log that is cut (5MB)' },
  {
    name: 'older-than',
    value: 'AGE',
    summary: 'Spare dumps (1d), copies, backups and worktrees (1d at least) newer than this',
  },
];

// Loaded late, because both bring SQLite with them.
const loadCleaners = async (): Promise<Cleaner[]> => (await import('../core/reclaim/cleaners.js')).CLEANERS;
const lookAtHistory = async (pending: Step[], work: Work): Promise<HistoryOutlook> =>
  (await import('../core/reclaim/history.js')).lookAtHistory(pending, work);

export const reclaim: JobCommand<Outlook> = {
  name: 'reclaim',
  summary: 'Free what is safe to free, and offer the rest',
  options: [
    { name: 'target', value: 'SIZE', summary: 'Stop once this much would be freed, such as 2GB' },
    {
      name: 'include',
      value: 'KIND',
      repeats: true,
      summary: 'Also clear logs, dumps, damaged, backups, worktrees or all',
    },
    ...LIMIT_OPTIONS,
  ],
  scope: 'root',
  role: 'admin',
  kind: 'job',
  confirms: () => true,

  async plan(context) {
    const plan = await planReclaim(await loadCleaners(), wishOf(context), context);
    const outlook = {
      ...plan,
      history: await lookAtHistory(plan.steps, context),
      freeBytes: readDisk(context.settings.root).freeBytes,
      limitArgs: LIMIT_OPTIONS.flatMap(({ name }) => {
        const value = context.values[name];
        return value === undefined ? [] : [`--${name}`, value.replace(/\s/g, '')];
      }),
    };
    return { plan: plan.steps.some(hasWork) ? outlook : undefined, reply: planReply(outlook, context.settings.root) };
  },

  async apply(outlook, context) {
    const receipt = await applyReclaim(await loadCleaners(), outlook, context);
    // A store that a full disk kept shut may open now.
    const again = outlook.history.unknown.length > 0 && !context.signal.aborted;
    const history = again ? await lookAtHistory([], context).catch(() => outlook.history) : outlook.history;
    return receiptReply({ ...outlook, history }, receipt, context, readDisk(context.settings.root).freeBytes);
  },
};

function wishOf({ values, lists }: Input): Wish {
  const read = (name: string, parse: typeof parseSize): number | undefined =>
    values[name] === undefined ? undefined : parse(values[name], `--${name}`);
  const targetBytes = read('target', parseSize);
  if (targetBytes === 0) {
    throw new UsageError(
      'A --target of 0 frees nothing. Give a size such as 2GB, or leave it out to free all that is safe.',
    );
  }
  const limits = {
    logBytes: read('log-size', parseSize),
    logTailBytes: read('log-tail', parseSize),
    olderThanMs: read('older-than', parseDuration),
  };
  checkLogLimits(limits);
  const include = (lists.include ?? []).flatMap((list) => list.toLowerCase().split(/[\s,]+/)).filter(Boolean);
  return { include, limits, targetBytes };
}

function checkLogLimits({ logBytes = LOG_BYTES, logTailBytes = 0 }: Limits): void {
  if (logBytes === 0) throw new UsageError('--log-size takes a size above zero, such as 20MB.');
  if (logTailBytes > MAX_TAIL_BYTES) throw new UsageError(`--log-tail can be at most ${formatBytes(MAX_TAIL_BYTES)}.`);
  if (logTailBytes >= logBytes)
    throw new UsageError(`--log-tail must be under --log-size, which is ${formatBytes(logBytes)}.`);
}
