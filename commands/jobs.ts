import { UsageError } from '../core/errors.js';
import { formatBytes, formatTime } from '../core/units.js';
import type { InlineCommand, InlineContext, JobRecord } from './command.js';
import { code, command, type Line, line } from './reply.js';

const HISTORY_SHOWN = 20;

export function isActive(job: JobRecord): boolean {
  return job.state === 'queued' || job.state === 'running';
}

/** The host's jobs, newest first. What was typed as a title or a path is shown only to someone who may see those. */
export function jobsFor(context: InlineContext): JobRecord[] {
  const typed = /(--(?:title|cwd|branch|repo|output)) ('(?:[^']|'\\'')*'|"[^"]*"|\S+)/g;
  return context.service
    .listJobs()
    .map((job) => (context.private ? job : { ...job, title: job.title.replace(typed, '$1 …') }));
}

function jobJson({ id, title, by, profiles, at, state, step, freedBytes, releasedBytes }: JobRecord): object {
  return { id, title, by, profiles, at, state, step, freedBytes, releasedBytes };
}

function describeActive({ id, title, state, step, by }: JobRecord): Line {
  return line`${code(id)} ${code(title)}: ${state}${step ? ` (${step})` : ''}, for ${code(by)}`;
}

export const jobs: InlineCommand = {
  name: 'jobs',
  summary: 'List the jobs that are running or waiting',
  kind: 'inline',
  scope: 'root',
  role: 'viewer',
  async run(context) {
    const active = jobsFor(context).filter(isActive).reverse();
    const blocks =
      active.length > 0
        ? [...active.map(describeActive), line`${command('jobs cancel')} ID stops one.`]
        : [line`No job is running or waiting. ${command('jobs history')} shows past ones.`];
    return { reply: { blocks, data: { jobs: active.map(jobJson) } } };
  },
};

export const jobsCancel: InlineCommand = {
  name: 'jobs cancel',
  summary: 'Stop a job at its next safe point',
  argument: { name: 'ID', summary: 'the job to stop, or all; not needed if there is only one' },
  kind: 'inline',
  scope: 'root',
  role: 'admin',
  changes: () => true,
  stops: () => true,
  async run(context) {
    const { args, service } = context;
    const id = args[0]?.toLowerCase();
    const active = jobsFor(context).filter(isActive);
    const chosen = active.filter((job) => !id || id === 'all' || job.id === id);
    if (id && id !== 'all' && chosen.length === 0) throw new UsageError(`No job "${id}" is running or waiting.`);
    if (!id && chosen.length > 1) {
      return {
        reply: { blocks: ['Which one? Give its id, or all.', ...active.map(describeActive)], outcome: 'usage' },
      };
    }
    for (const job of chosen) service.cancelJob(job.id);
    const blocks = chosen.map(
      (job) => line`Cancelling ${code(job.id)} ${code(job.title)}. It stops at its next safe point.`,
    );
    const data = { cancelled: chosen.map((job) => job.id) };
    return { reply: { blocks: blocks.length > 0 ? blocks : ['No job is running or waiting.'], data } };
  },
};

export const jobsHistory: InlineCommand = {
  name: 'jobs history',
  summary: 'Show who ran what, when, and the space it freed',
  kind: 'inline',
  scope: 'root',
  role: 'viewer',
  async run(context) {
    const past = jobsFor(context).filter((job) => !isActive(job));
    const blocks = past
      .slice(0, HISTORY_SHOWN)
      .map(({ at, title, by, state, freedBytes, releasedBytes = freedBytes }) => {
        const freed = releasedBytes === undefined ? '' : `, freed ${formatBytes(Math.max(0, releasedBytes))}`;
        return line`${formatTime(at)} ${code(title)} by ${code(by)}: ${state}${freed}`;
      });
    return {
      reply: { blocks: blocks.length > 0 ? blocks : ['No job has run here yet.'], data: { jobs: past.map(jobJson) } },
    };
  },
};
