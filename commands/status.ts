import { existsSync } from 'node:fs';
import { forecast } from '../core/advisor/forecast.js';
import { isLowOnInodes, isShort, scarcest } from '../core/advisor/warning.js';
import { messageOf } from '../core/errors.js';
import { hasUnfinished, trashFolder } from '../core/history/trash/files.js';
import { readPolicy } from '../core/home/policy.js';
import { listProfiles, unreadableProfiles } from '../core/home/profiles.js';
import { questionState } from '../core/rules/question.js';
import { floorBytes, readRules } from '../core/rules/rules.js';
import { type Disk, readDisk } from '../core/system/disk.js';
import { sharesFilesystem } from '../core/system/mounts.js';
import { count, DAY, formatDate } from '../core/units.js';
import { lookAtHermes, takenByHermes } from './autoprune/status.js';
import { clockQuestion } from './clock.js';
import type { InlineCommand, InlineContext } from './command.js';
import { howFull } from './disk/words.js';
import { isActive, jobsFor } from './jobs.js';
import { code, command, gistOf, type Line, line, type Offer, strong } from './reply.js';
import { spelled, standingCopyLine } from './rules/words.js';

/** Something that needs a person, and the button for it. */
interface Attention {
  words: Line;
  offer?: Offer;
}

const MAX_SHOWN = 4;

export const status: InlineCommand = {
  name: 'status',
  summary: 'Show the disk, the forecast, the rules, and anything that needs you',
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
    const isFilling = (outlook.bytesFullInMs ?? Number.POSITIVE_INFINITY) < DAY;
    const isLow = isShort(disk) || isLowOnInodes(disk) || disk.freeBytes < floorBytes(found, disk) || isFilling;
    const profiles = await profilesIn(context, disk);
    const attention: Attention[] = [
      ...(isLow
        ? [
            {
              words: line`Space is short: ${command('disk')} shows why.`,
              offer: { label: 'Free space', argv: ['reclaim'] },
            },
          ]
        : []),
      ...profiles.attention,
      ...found.problems.map((words) => ({ words })),
      ...service.troubles().map(({ title, cause }) => ({ words: line`${code(title)}: ${cause}` })),
      ...service
        .deliveryProblems()
        .map(({ where, reason, fix = '' }) => ({ words: `An alert did not reach ${where}: ${reason} ${fix}` })),
    ];
    const goesByClock = found.rules.length + profiles.pruning.length > 0 || existsSync(trashFolder(settings));
    const doubt = goesByClock ? service.clock.peek() : undefined;
    if (doubt !== undefined) {
      const { blocks, offers = [] } = clockQuestion(doubt, now());
      attention.unshift({ words: blocks.flatMap((block) => [' ', block].flat()).slice(1) as Line, offer: offers[0] });
    }

    const shown = flags.includes('all') ? attention : attention.slice(0, MAX_SHOWN);
    const watched = (samples.at(-1)?.at ?? 0) - (samples[0]?.at ?? 0) >= DAY;
    const trend = outlook.bytesFullInMs ? '' : watched ? ' It is not filling.' : ' No forecast yet.';
    const standing = [...found.rules.map(spelled), ...(profiles.pruning.length > 0 ? ['auto-prune'] : [])];
    const blocks: Line[] = [
      [strong(`Disk ${howFull(disk, 'bytes', outlook.bytesFullInMs)}`), trend],
      ...(isLowOnInodes(disk) ? [`It is ${howFull(disk, 'inodes', outlook.inodesFullInMs)}`] : []),
      standing.length > 0
        ? `Rules: ${standing.join(', ')}.`
        : line`No rules: ${command('rules')} can keep it free by itself.`,
      standingCopyLine(settings) + (profiles.hermesPrunes ? ' Hermes also prunes, and keeps no copy.' : ''),
      ...(job ? [line`Job ${code(job.id)} is ${job.state}: ${code(job.title)}.`] : []),
      ...(shown.length > 0 ? shown.map(({ words }): Line => ['• ', ...[words].flat()]) : ['Nothing needs you.']),
      ...(shown.length < attention.length
        ? [line`And ${count(attention.length - shown.length, 'more', 'more')}: ${command('status --all')}`]
        : []),
    ];
    const data = {
      disk,
      ...outlook,
      rules: found.rules,
      autoPrune: profiles.pruning,
      attention: attention.map(({ words }) => gistOf({ blocks: [words] })),
    };
    return { reply: { blocks, offers: shown.flatMap(({ offer }) => offer ?? []), data } };
  },
};

async function profilesIn(
  { settings, service }: InlineContext,
  disk: Disk,
): Promise<{ pruning: string[]; hermesPrunes: boolean; attention: Attention[] }> {
  const profiles = listProfiles(settings.root);
  const pruning: string[] = [];
  const undecided: string[] = [];
  let hermesPrunes = false;
  const attention: Attention[] = unreadableProfiles(settings.root).map(({ path, reason }) => ({
    words: line`${code(path)} ${reason}.`,
  }));
  for (const profile of profiles) {
    try {
      const own = sharesFilesystem(settings.root, profile.home) ? undefined : readDisk(profile.home);
      if (own && (isShort(own) || isLowOnInodes(own))) {
        const words = line`Profile ${code(profile.name)} is on another disk, ${howFull(own, scarcest(own))} ${command('disk')} shows why.`;
        attention.unshift({ words, offer: { label: 'What fills it', argv: ['disk'] } });
      }
      const policy = readPolicy(settings, profile);
      if (policy.autoPrune === 'on') pruning.push(profile.name);
      hermesPrunes ||= policy.hermesPrunes;
      const option = profiles.length > 1 ? ` --profile ${profile.name}` : '';
      const isUnset = policy.autoPrune === 'unset';
      const pruner = isUnset || policy.hermesPrunes ? await lookAtHermes(service, profile) : undefined;
      if (hasUnfinished(settings, profile) && !service.listJobs().some(isActive))
        attention.push({
          words: `A job on the chats${profiles.length > 1 ? ` of profile ${profile.name}` : ''} was interrupted. The service, or the next job, puts back what it left half done.`,
        });
      const last = policy.autoPrune === 'on' ? service.lastAutoPrune(profile) : undefined;
      if (last?.outcome === 'paused') attention.push({ words: `Auto-prune is paused: ${last.summary}.` });
      if (policy.autoPruneProblem) attention.push({ words: policy.autoPruneProblem });
      if (policy.hermesPrunes && pruner?.takesMore) {
        const words = line`Hermes's own pruner is on, and takes ${takenByHermes(pruner)}, with no copy: ${command(`autoprune status${option}`)}`;
        attention.push({ words });
      }
      if (isUnset && pruner?.lastPrunedAt) {
        const words = line`Hermes itself is pruning chats, last on ${formatDate(pruner.lastPrunedAt)}: ${command(`autoprune status${option}`)}`;
        attention.push({ words });
      }
      if (questionState(settings, profile, disk, false) === 'due') undecided.push(profile.name);
    } catch (error) {
      attention.push({ words: messageOf(error) });
    }
  }
  const option = profiles.length > 1 ? ` --profile ${undecided.join()}` : '';
  if (undecided.length > 0)
    attention.push({
      words: line`Auto-prune is undecided: ${command(`autoprune on --dry-run${option}`)} shows its effect.`,
    });
  return { pruning, hermesPrunes, attention };
}
