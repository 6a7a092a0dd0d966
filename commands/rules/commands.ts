/** The `rules` commands as the service knows them. `rules.ts` plans and applies them. */
import { UsageError } from '../../core/errors.js';
import { readTrashRule, saveRule, USUAL_TRASH_MS } from '../../core/home/rules-file.js';
import { type Rule, readRules, ruleOf } from '../../core/rules/rules.js';
import { formatBytes, formatDate, formatDuration } from '../../core/units.js';
import { AUTO_PRUNE_JOB } from '../autoprune/status.js';
import type { InlineCommand, JobCommand, JobRecord } from '../command.js';
import { DRY_RUN } from '../input/options.js';
import { splitWords } from '../input/words.js';
import { isActive } from '../jobs.js';
import { code, command, line, type Reply, strong } from '../reply.js';
import { EXAMPLES, nameIn, namesUnder, rulesTyped } from './names.js';
import { ruleInWords, spelled, standingCopyLine } from './words.js';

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

export const rulesSet: JobCommand = {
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
  load: async () => (await import('./rules.js')).rulesSet,
};

export const rulesRun: JobCommand = {
  name: 'rules run',
  summary: 'Apply the rules now, as the service does by itself',
  argument: { name: 'NAME', summary: 'only this rule' },
  kind: 'job',
  scope: 'root',
  role: 'admin',
  usesHistory: true,
  goesByClock: true,
  confirms: () => true,
  load: async () => (await import('./rules.js')).rulesRun,
};

export const autoPruneJob: JobCommand = {
  name: 'auto-prune',
  summary: 'Prune sessions past their retention, if auto-prune is on',
  scope: 'profile',
  role: 'admin',
  kind: 'job',
  confirms: () => false,
  load: async () => (await import('../sessions/auto-prune.js')).autoPruneJob,
};

export const trashUpkeepJob: JobCommand = {
  name: 'trash-upkeep',
  summary: 'Finish what an interrupted prune left, and remove expired copies from the trash',
  options: [{ name: 'no-expiry', summary: 'Remove nothing from the trash, as when the clock may be wrong' }],
  scope: 'profile',
  role: 'admin',
  kind: 'job',
  confirms: () => false,
  needsNoRoom: true,
  load: async () => (await import('../sessions/restore.js')).trashUpkeepJob,
};

/** What each rule did, going by a reply of `rules set` or `rules run`. */
export function rulesIn({ data }: Reply): { name: string; value: string; releasedBytes?: number; problem?: string }[] {
  return (data as { rules?: Rule[] } | undefined)?.rules ?? [];
}
