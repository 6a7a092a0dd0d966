/** The `rules` commands as the service knows them. `rules.ts` plans and applies the two that are jobs. */
import { covers } from '../../core/cleaner.js';
import { readTrashRule, saveRule, USUAL_TRASH_MS } from '../../core/home/rules-file.js';
import { readRules, ruleOf } from '../../core/rules/rules.js';
import { overlap, type RuleScope, standingRules } from '../../core/rules/standing.js';
import { formatBytes, formatDate, formatDuration } from '../../core/units.js';
import type { InlineCommand, Input, JobCommand, JobRecord, Option } from '../command.js';
import { DRY_RUN } from '../input/options.js';
import { isActive } from '../jobs.js';
import { code, command, line, strong } from '../reply.js';
import { EXAMPLES, nameIn, namesToRun, namesUnder, profilesIn, profilesTyped, rulesTyped } from './names.js';
import { inProfile, ruleInWords, spelled, standingCopyLine } from './words.js';

const PROFILE: Option = { name: 'profile', value: 'NAME', summary: 'Only for this profile, or several with commas' };

export const rules: InlineCommand = {
  name: 'rules',
  summary: 'List the rules that keep the disk free, each with what it last freed',
  options: [PROFILE],
  kind: 'inline',
  scope: 'root',
  role: 'viewer',
  async run(context) {
    const { settings, service } = context;
    const [found, only] = [readRules(settings.root), profilesIn(context, settings.root)];
    const listed = [...found.rules, ...standingRules(settings).filter(({ type }) => type === 'auto-prune')]
      .filter((rule) => only.length === 0 || only.some(({ name }) => covers(rule, name)))
      .map((rule) => ({ rule, lastFreed: service.lastRun(rule)?.lastFreed }));
    const lines = listed.map(({ rule, lastFreed }) => {
      const freed = lastFreed ? ` Freed ${formatBytes(lastFreed.bytes)} on ${formatDate(lastFreed.at)}.` : '';
      return line`${strong(spelled(rule))}${inProfile(rule, settings)}: ${ruleInWords(rule)}.${freed}`;
    });
    const start = ['rules', 'set', 'logs', '100MB'];
    const none = [line`There are no rules. To start: ${command(start.join(' '))}`];
    const hasTrashRule = ruleOf(found, 'trash') ?? ruleOf(found, 'trash forever');
    const json = listed.map(({ rule: { name, value, profile, builtIn }, lastFreed }) => ({
      name,
      value,
      profile: profile ?? null,
      builtIn: builtIn ?? false,
      lastFreed: lastFreed ? { at: lastFreed.at, bytes: lastFreed.bytes } : null,
    }));
    return {
      reply: {
        blocks: [
          ...found.problems,
          ...(lines.length > 0 || found.problems.length > 0 ? lines : none),
          ...(hasTrashRule ? [] : [standingCopyLine(settings)]),
        ],
        footer: [line`${command('help rules set')} shows what else a rule can do.`],
        offers: listed.length > 0 ? [] : [{ label: 'Keep logs under 100 MB', argv: start }],
        data: { rules: json, problems: found.problems },
      },
    };
  },
};

/**
 * Whether a job acts on one of the rules that are being changed. It is then cancelled at once, or it would go on
 * deleting by the old rule while the change waits its turn.
 */
function actsOn({ names, profiles }: RuleScope, { rules: its }: JobRecord, root: string): boolean {
  const copies = (profile?: string): boolean => readTrashRule(root, profile).copies;
  const endsForGood = names.includes('trash') && !(copies() && profiles.every(copies));
  const changed = endsForGood ? [...names, 'sessions', 'slim', 'auto-prune'] : names;
  return its !== undefined && overlap({ names: changed, profiles }, its);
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
  options: [PROFILE, DRY_RUN],
  kind: 'inline',
  scope: 'root',
  role: 'admin',
  changes: () => true,
  // Without its own rule, a profile falls under the general one, which may take more.
  stops: (input) => nameIn(input) !== 'trash' && profilesTyped(input).length === 0,
  async confirms(context) {
    const [name, { root }] = [nameIn(context), context.settings];
    if (profilesTyped(context).length > 0) return name === 'trash' || readRules(root).rules.some(isGeneral(name));
    // Copies that it kept for longer would then expire.
    return name === 'trash' && readTrashRule(root).keptForMs > USUAL_TRASH_MS;
  },
  async run(context) {
    const { settings, service, flags } = context;
    const [name, profiles, { root }] = [nameIn(context), profilesTyped(context), settings];
    const general = profiles.length > 0 ? readRules(root).rules.filter(isGeneral(name)) : [];
    const usual = `Copies then stay in the trash for ${formatDuration(USUAL_TRASH_MS)}, and older ones expire.`;
    const effect = general.map((rule) => `The general rule then holds there: ${ruleInWords(rule)}.`);
    if (name === 'trash' && general.length === 0) effect.push(usual);
    const which = [code(name), profiles.length > 0 ? ` of profile ${profiles.join(', ')}` : ''];
    if (flags.includes('dry-run'))
      return { reply: { blocks: [['Remove the rule ', ...which, '?'], ...effect], data: { dryRun: true } } };

    for (const job of service.listJobs())
      if (isActive(job) && actsOn({ names: [name], profiles }, job, root)) service.cancelJob(job.id);
    // A profile that is gone may be named, so that its line can be removed.
    const removed = (profiles.length > 0 ? profiles : [undefined]).flatMap((profile) =>
      namesUnder(name, root).filter((each) => saveRule(root, each, undefined, profile)),
    );
    const blocks =
      removed.length > 0
        ? [['Removed the rule ', ...which, '.'], ...effect]
        : [['There is no rule for ', ...which, ...line`. See ${command('rules')}.`]];
    return { reply: { blocks, data: { removed } } };
  },
};

const isGeneral =
  (heading: string) =>
  ({ name, profile }: { name: string; profile?: string }): boolean =>
    !profile && overlap({ names: [name], profiles: [] }, { names: [heading], profiles: [] });

const setScope = (input: Input): RuleScope => ({
  names: rulesTyped(input.args).map(([name]) => name),
  profiles: profilesTyped(input),
});

export const rulesSet: JobCommand = {
  name: 'rules set',
  summary: 'Set a rule, after showing what it would take today',
  argument: { name: 'RULE', summary: EXAMPLES, required: true, repeats: true },
  options: [PROFILE],
  kind: 'job',
  scope: 'root',
  role: 'admin',
  usesHistory: true,
  rulesOf: setScope,
  cancels: (job, input, { root }) => actsOn(setScope(input), job, root),
  confirms: () => true,
  load: async () => (await import('./rules.js')).rulesSet,
};

export const rulesRun: JobCommand = {
  name: 'rules run',
  summary: 'Apply the rules now, as the service does by itself',
  deletes: true,
  argument: { name: 'NAME', summary: 'only this rule', repeats: true },
  options: [PROFILE],
  kind: 'job',
  scope: 'root',
  role: 'admin',
  usesHistory: true,
  goesByClock: true,
  rulesOf: (input) => ({ names: namesToRun(input), profiles: profilesTyped(input) }),
  // These run by default. On a full disk they must not hand the reserve to whatever filled it.
  needsNoRoom: (input) => ['pm-gc', 'trash', 'mend', 'copy-ahead'].includes(namesToRun(input).join()),
  confirms: () => true,
  load: async () => (await import('./rules.js')).rulesRun,
};
