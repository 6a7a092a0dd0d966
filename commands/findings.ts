/** The findings of a host in words, each with its fix. */
import { scarcest } from '../core/advisor/warning.js';
import { type Finding, listFindings } from '../core/health/findings.js';
import { listProfiles } from '../core/home/profiles.js';
import { formatBytes, formatDate, formatTime } from '../core/units.js';
import type { RootSettings } from '../core/work.js';
import { lookAtHermes, takenByHermes } from './autoprune/status.js';
import { clockQuestion } from './clock.js';
import type { HostService } from './command.js';
import { howFull } from './disk/words.js';
import { joinWords } from './input/words.js';
import { isActive } from './jobs.js';
import { code, command, gistOf, type Line, line, type Offer } from './reply.js';
import { byHand, spelled } from './rules/words.js';

export interface Worded {
  /** What it is about, as `doctor` names its checks. */
  check: string;
  detail: Line;
  fix: Line;
  offer?: Offer;
  /** Something that the user relies on will not work. */
  fails?: boolean;
}

export async function findingsOf(settings: RootSettings, service: HostService, now: number): Promise<Worded[]> {
  const findings = await listFindings(settings, {
    now,
    service: service.liveness(),
    samples: service.samples(),
    clockDoubt: service.clock.peek(),
    jobIsActive: service.listJobs().some(isActive),
    lastRun: (rule) => service.lastRun(rule),
    undelivered: service.deliveryProblems(),
    prunerOf: (profile) => lookAtHermes(service, profile),
  });
  const several = listProfiles(settings.root).length > 1;
  return findings.map((finding) => inWords(finding, now, several));
}

export function inWords(finding: Finding, now: number, severalProfiles = false): Worded {
  const profile = severalProfiles ? finding.profile : undefined;
  const named = (check: string): string => (profile ? `${check} (${profile})` : check);
  const [of, option] = profile ? [` of profile ${profile}`, ` --profile ${profile}`] : ['', ''];
  const doctor = line`Run ${code('hermes-keeper doctor')} on the server.`;
  const stop = line`To stop it: ${command(`autoprune off${option}`)}`;
  switch (finding.kind) {
    case 'clock': {
      const { blocks, offers } = clockQuestion(finding.trustedAt, now);
      return { check: 'clock', detail: blocks[0] as Line, fix: blocks[1] as Line, offer: offers?.[0] };
    }
    case 'low-disk': {
      const { disk } = finding;
      const fix = line`${command('disk')} shows why.`;
      if (!profile)
        return { check: 'disk', detail: 'The disk is low.', fix, offer: { label: 'Free space', argv: ['reclaim'] } };
      const detail = line`Profile ${code(profile)} is on another disk, ${howFull(disk, scarcest(disk))}`;
      return { check: named('disk'), detail, fix, offer: { label: 'What fills it', argv: ['disk'] } };
    }
    case 'no-service': {
      const { checkedAt } = finding;
      const state = checkedAt ? `has not run since ${formatTime(checkedAt)}` : 'has never run';
      const detail = `The service ${state}, so no alert is sent and no rule runs by itself.`;
      return { check: 'service', detail, fix: line`To start it: ${code('hermes-keeper setup')}` };
    }
    case 'stalled':
      return { check: 'service', detail: 'The disk checks have stopped.', fix: 'Restart the service.' };
    case 'redis-down':
      return { check: 'service', detail: 'Redis is not connected.', fix: doctor };
    case 'redis-refuses':
      return { check: 'service', detail: 'Redis takes no job.', fix: doctor };
    case 'platform-down':
      return { check: 'service', detail: `The bot is not connected to ${finding.platform}.`, fix: doctor };
    case 'unreadable-profile':
      return {
        check: 'profiles',
        detail: line`${code(finding.path)} ${finding.reason}, so it is not watched or cleaned.`,
        fix: "Mend it for the root's owner, or remove it.",
      };
    case 'bad-config': {
      const fix = `Mend that. Until then auto-prune takes nothing${of}.`;
      return { check: named('config'), detail: finding.problem, fix, fails: true };
    }
    case 'trash-away':
      return { check: named('trash'), detail: finding.problem, fix: `Until then no conversation${of} is pruned.` };
    case 'bad-rule':
      return { check: 'rules', detail: finding.problem, fix: line`See ${command('help rules set')}.` };
    case 'paused':
    case 'failed': {
      const { kind, rule, cause } = finding;
      const own = severalProfiles ? rule.profile : undefined;
      const name = rule.type === 'auto-prune' ? ['Auto-prune'] : ['The rule ', code(spelled(rule))];
      const what = [...name, own ? ` of profile ${own}` : ''];
      const argv = kind === 'paused' && byHand(rule, own ?? (severalProfiles ? 'all' : undefined));
      return {
        check: 'rules',
        detail: [...what, kind === 'paused' ? ` is paused: ${cause}.` : ` failed: ${cause}`],
        fix: argv ? line`${command(joinWords(argv))} shows what you can do by hand.` : 'It will be tried again.',
      };
    }
    case 'undelivered': {
      const { where, reason, fix = 'It will be tried again.' } = finding;
      return { check: 'alerts', detail: `An alert did not reach ${where}: ${reason}`, fix };
    }
    case 'half-done':
      return {
        check: named('history'),
        detail: `A job on the conversations${of} was interrupted.`,
        fix: 'The service, or the next job, puts back what it left half done.',
      };
    case 'too-long': {
      const shorten = line`stop Hermes, and run ${command(`sessions optimize --vacuum${option}`)}.`;
      return {
        check: named('history'),
        detail: `The chat database${of} is ${formatBytes(finding.bytes)} long. Over 1 GiB, Hermes makes no copy of it when it updates.`,
        fix: [
          ...(finding.fitsIfRewritten
            ? ['To shorten it, ']
            : line`See ${command(`sessions stats${option}`)} for what can go. Then `),
          ...shorten,
        ],
      };
    }
    case 'hermes-takes-more':
      return {
        check: named("Hermes's pruning"),
        detail: `Hermes's own pruner is on, and also takes ${takenByHermes(finding.pruner)}.`,
        fix: finding.wanted ? line`To leave pruning to hermes-keeper: ${command(`autoprune on${option}`)}` : stop,
      };
    case 'hermes-prunes-unasked':
      return {
        check: named("Hermes's pruning"),
        detail: `Hermes itself is pruning, with no key set: last on ${formatDate(finding.pruner.lastPrunedAt ?? now)}.`,
        fix: stop,
      };
    case 'undecided': {
      const which = severalProfiles ? ` --profile ${finding.profiles.join()}` : '';
      const fix = line`${command(`autoprune on --dry-run${which}`)} shows its effect.`;
      return { check: 'auto-prune', detail: 'Auto-prune is undecided.', fix };
    }
  }
}

export function findingJson({ check, fails, detail, fix }: Worded): {
  check: string;
  status: 'warn' | 'fail';
  detail: string;
  fix: string;
} {
  const text = (words: Line): string =>
    gistOf({
      blocks: [
        [words]
          .flat()
          .map((span) =>
            typeof span === 'object' && 'command' in span ? { command: `hermes-keeper ${span.command}` } : span,
          ),
      ],
    });
  return { check, status: fails ? 'fail' : 'warn', detail: text(detail), fix: text(fix) };
}
