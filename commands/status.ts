import { forecast } from '../core/advisor/forecast.js';
import { isLowOnInodes } from '../core/advisor/warning.js';
import { attempt } from '../core/errors.js';
import { readPolicy } from '../core/home/policy.js';
import { listProfiles } from '../core/home/profiles.js';
import { readRules } from '../core/rules/rules.js';
import { readDisk } from '../core/system/disk.js';
import { count, DAY } from '../core/units.js';
import type { InlineCommand } from './command.js';
import { howFull } from './disk/words.js';
import { findingJson, findingsOf } from './findings.js';
import { isActive, jobsFor } from './jobs.js';
import { diskJson } from './json.js';
import { code, command, type Line, line, strong } from './reply.js';
import { inProfile, spelled, standingCopyLine } from './rules/words.js';

const MAX_SHOWN = 4;

export const status: InlineCommand = {
  name: 'status',
  summary: 'Show the disk, the forecast, the rules, and anything that needs you',
  tool: 'Check how full the disk is, when it will run out, which cleanup rules are on, and what needs attention.',
  options: [{ name: 'all', summary: 'List everything that needs attention' }],
  kind: 'inline',
  scope: 'root',
  role: 'viewer',
  async run(context) {
    const { settings, service, now, flags } = context;
    const disk = readDisk(settings.root);
    const samples = service.samples();
    const outlook = forecast(samples, now());
    const found = readRules(settings.root);
    // The oldest is the one that runs.
    const job = jobsFor(context).findLast(isActive);
    const findings = await findingsOf(settings, service, now());
    const policies = listProfiles(settings.root).map((profile) => ({
      name: profile.name,
      policy: attempt(() => readPolicy(settings, profile)),
    }));
    const pruning = policies.flatMap(({ name, policy }) => (policy?.autoPrune === 'on' ? name : []));
    const hermesPrunes = policies.some(({ policy }) => policy?.hermesPrunes);

    const shown = flags.includes('all') ? findings : findings.slice(0, MAX_SHOWN);
    const watched = (samples.at(-1)?.at ?? 0) - (samples[0]?.at ?? 0) >= DAY;
    const trend = outlook.bytesFullInMs ? '' : watched ? ' It is not filling.' : ' No forecast yet.';
    const standing = [
      ...found.rules.map((rule) => spelled(rule) + inProfile(rule, settings)),
      ...(pruning.length > 0 ? ['auto-prune'] : []),
    ];
    const blocks: Line[] = [
      [strong(`Disk ${howFull(disk, 'bytes', outlook.bytesFullInMs)}`), trend],
      ...(isLowOnInodes(disk) ? [`It is ${howFull(disk, 'inodes', outlook.inodesFullInMs)}`] : []),
      standing.length > 0
        ? `Rules: ${standing.join(', ')}.`
        : line`No rules: ${command('rules')} can keep it free by itself.`,
      standingCopyLine(settings) + (hermesPrunes ? ' Hermes also prunes.' : ''),
      ...(job ? [line`Job ${code(job.id)} is ${job.state}: ${code(job.title)}.`] : []),
      ...(shown.length > 0
        ? shown.map(({ detail, fix }): Line => ['• ', detail, ' ', fix].flat())
        : ['Nothing needs you.']),
      ...(shown.length < findings.length
        ? [line`And ${count(findings.length - shown.length, 'more', 'more')}: ${command('status --all')}`]
        : []),
    ];
    const data = {
      disk: diskJson(disk),
      bytesFullInMs: outlook.bytesFullInMs,
      inodesFullInMs: outlook.inodesFullInMs,
      rules: found.rules.map(({ name, value, profile }) => ({ name, value, profile: profile ?? null })),
      autoPrune: pruning,
      findings: findings.map(findingJson),
    };
    return { reply: { blocks, offers: shown.flatMap(({ offer }) => offer ?? []), data } };
  },
};
