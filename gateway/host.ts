/** One data root. It answers a Request itself, in a child process, or as a job, and holds plans until they are confirmed. */
import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import { clockQuestion } from '../commands/clock.js';
import { combine } from '../commands/combine.js';
import {
  type HostCommand,
  type HostStatus,
  type InlineCommand,
  type InlineContext,
  type InlineResult,
  type Input,
  isChange,
  isConfirmed,
  isPrivate,
  type JobCommand,
  newRequest,
  type Request,
  SURFACES,
  surfaceOf,
} from '../commands/command.js';
import { which, withOption, withScope } from '../commands/hints.js';
import { type Invocation, titleOf } from '../commands/input/parse.js';
import { didYouMean } from '../commands/input/words.js';
import { isActive } from '../commands/jobs.js';
import { commandOf } from '../commands/registry.js';
import { code, failure, line, type Reply, command as suggest } from '../commands/reply.js';
import { forecast } from '../core/advisor/forecast.js';
import { Refusal, UsageError } from '../core/errors.js';
import { hermesPlatform } from '../core/home/platforms.js';
import { listProfiles, type Profile, unreadableProfiles } from '../core/home/profiles.js';
import { activeProfileName } from '../core/home/root.js';
import { readDisk } from '../core/system/disk.js';
import { DAY } from '../core/units.js';
import type { Progress } from '../core/work.js';
import { CONFIRM_WITHIN_MS, isNamed } from './buttons.js';
import { hasRoot } from './enter-root.js';
import { HostState } from './host-state.js';
import type { Result, Target } from './jobs/spawn.js';
import type { Journal } from './journal.js';
import type { Settings } from './settings.js';
import { VERSION } from './version.js';

/** A weekly cron job passes. */
const MAX_CRON_GAP_MS = 8 * DAY;
const DRY_RUN = 'Dry run: nothing is changed.';
const MAX_HELD_PLANS = 20;

export interface Listener {
  progress(progress: Progress): void;
  /** A reply that comes before the last one. */
  notice(reply: Reply): void;
}

export const NOBODY: Listener = { progress() {}, notice() {} };

export interface Host {
  name: string;
  /** Never rejects. */
  run(request: Request, listener: Listener): Promise<Reply>;
}

/** Takes a job's Request to the host's `answer`, and gives the Reply. */
type Submit = (request: Request, listener: Listener) => Promise<Reply>;

export class LocalHost implements Host {
  readonly name: string;
  readonly state: HostState;
  /** Without Redis, a job goes straight to the host's own line of jobs. With it, this is replaced by BullMQ. */
  queue: Submit = (request, listener) => this.answer(request, listener);
  private readonly plans = new LRUCache<string, Target[]>({
    max: MAX_HELD_PLANS,
    ttl: CONFIRM_WITHIN_MS,
    ttlAutopurge: true,
  });
  /** `autoprune on` looks at the store before it saves, and must not overtake an `off` sent just after it. */
  private readonly inOrder = pLimit(1);

  constructor(
    readonly settings: Settings,
    readonly journal: Journal,
    /** Set only where the askers are at this process's own terminal. */
    cwd?: string,
  ) {
    this.name = settings.host;
    this.state = new HostState(settings, journal, cwd);
  }

  async run(request: Request, listener: Listener): Promise<Reply> {
    try {
      const { command, input } = invocationOf(request);
      const isJob = command.kind === 'job' && appliesNow(request, { command, input });
      return await (isJob ? this.queue(request, listener) : this.answer(request, listener));
    } catch (error) {
      return this.signed(failure(error));
    }
  }

  /** Never rejects. */
  async answer(request: Request, listener: Listener): Promise<Reply> {
    try {
      const invocation = invocationOf(request);
      const { command, input } = invocation;
      const { root } = this.settings;
      if (!hasRoot(this.settings)) throw new Refusal(`The data root ${root} is not there. Is its disk mounted?`);

      const changes = isChange(command, input);
      const { targets, settled } = request.confirms
        ? this.takePlan(request.confirms.planId)
        : this.choose(request, invocation);
      const names = targets.map(({ profile }) => profile.name);
      if (changes && !settled)
        return this.signed(which('profile', names, withOption(request.argv, 'host', request.inFleet && this.name)));

      const results = await this.perform(request, invocation, targets, listener);
      const reply = this.present(request, invocation, results);
      const planned = results.filter(({ plan }) => plan !== undefined);
      // Without their replies, which can be large.
      if (reply.confirm)
        this.plans.set(
          request.id,
          planned.map(({ profile, plan }) => ({ profile, plan })),
        );
      return changes && !reply.confirm ? this.keepReceipt(request, reply) : reply;
    } catch (error) {
      return this.signed(failure(error));
    }
  }

  /** This host's line in `hosts`. */
  status(): HostStatus {
    const status = { name: this.name, version: VERSION, lastContact: Date.now(), stale: false };
    try {
      const { freeBytes, totalBytes } = readDisk(this.settings.root);
      const fullInMs = forecast(this.state.samples(), Date.now()).bytesFullInMs;
      return { ...status, disk: { freeBytes, totalBytes }, fullInMs };
    } catch {
      return status;
    }
  }

  private takePlan(planId: string): { targets: Target[]; settled: boolean } {
    const targets = this.plans.get(planId);
    if (!targets) throw new Refusal('That plan has expired, so nothing was changed. Send the command again.');
    this.plans.delete(planId);
    return { targets, settled: true };
  }

  private choose(request: Request, invocation: Invocation<HostCommand>): { targets: Target[]; settled: boolean } {
    const chosen = chooseProfiles(this.settings, request, invocation);
    return {
      targets: (chosen ?? listProfiles(this.settings.root)).map((profile) => ({ profile })),
      settled: Boolean(chosen),
    };
  }

  private async perform(
    request: Request,
    { command, input }: Invocation<HostCommand>,
    targets: Target[],
    listener: Listener,
  ): Promise<Result[]> {
    const { state } = this;
    if (command.kind === 'inline') return this.runInline(request, { command, input }, targets, listener);
    const doubt = trustsClock(command, input) ? state.clock.doubt(MAX_CRON_GAP_MS) : undefined;
    if (doubt !== undefined)
      return targets.map(({ profile }) => ({
        profile,
        reply: { ...clockQuestion(doubt, Date.now()), outcome: 'failed' },
      }));
    if (command.kind === 'job' && appliesNow(request, { command, input })) {
      for (const job of state.listJobs())
        if (isActive(job) && command.cancels?.(job, input, this.settings)) state.cancelJob(job.id);
      return state.jobs.run(
        state.task(request, { command, input }, targets, true),
        { title: titleOf(command, input), rules: command.rulesOf?.(input) },
        listener.progress,
      );
    }
    const results = await state.read(state.task(request, { command, input }, targets, false), listener.progress);
    return input.flags.includes('dry-run') ? results.map(({ profile, reply }) => ({ profile, reply })) : results;
  }

  private async runInline(
    request: Request,
    invocation: Invocation<InlineCommand>,
    targets: Target[],
    listener: Listener,
  ): Promise<Result[]> {
    const runAll = async (): Promise<(Result & InlineResult)[]> => {
      const results = [];
      for (const { profile } of targets) {
        const result = await this.runOrPreview(request, invocation, profile).catch((error) => ({
          reply: failure(error),
        }));
        results.push({ profile, ...result });
      }
      return results;
    };
    const results = await (isChange(invocation.command, invocation.input) ? this.inOrder(runAll) : runAll());

    const followed = results.filter(({ followUp }) => followUp);
    if (followed.length > 0) listener.notice(this.present(request, invocation, followed));
    for (const result of followed) {
      const profile = invocation.command.scope === 'profile' ? ['--profile', result.profile.name] : [];
      const job = { ...newRequest([...(result.followUp ?? []), ...profile], request.asker), partOf: request.id };
      const receipt = await this.run(job, listener);
      result.reply = { ...receipt, data: { ...result.reply.data, ...receipt.data } };
    }
    return results;
  }

  private async runOrPreview(
    request: Request,
    { command, input }: Invocation<InlineCommand>,
    profile: Profile,
  ): Promise<InlineResult & { plan?: true }> {
    const context: InlineContext = {
      ...input,
      settings: this.settings,
      profile,
      surface: surfaceOf(request),
      private: isPrivate(request),
      pressed: request.pressed ?? false,
      now: Date.now,
      service: this.state,
    };
    const asks =
      isChange(command, input) &&
      !isConfirmed(request, input) &&
      (isForAllHosts(input) || (await command.confirms?.(context)));
    if (!asks) {
      const result = await command.run(context);
      if (!input.flags.includes('dry-run') || (result.reply.outcome ?? 'done') !== 'done') return result;
      const real = titleOf(command, { ...input, flags: input.flags.filter((flag) => flag !== 'dry-run') });
      const footer = [...(result.reply.footer ?? []), line`${DRY_RUN} To do it: ${suggest(real)}`];
      return { ...result, reply: { ...result.reply, footer } };
    }
    if (!command.options?.some(({ name }) => name === 'dry-run'))
      return { plan: true, reply: { blocks: [line`Will run ${code(titleOf(command, input))}.`] } };
    const { reply } = await command.run({ ...context, flags: [...input.flags, 'dry-run'] });
    // A confirmed command asks nothing further, so it must not cover a profile whose warnings could not be shown.
    return (reply.outcome ?? 'done') === 'done' ? { plan: true, reply } : { reply };
  }

  /** Each profile's result, as one reply whose suggestions stay within what was asked. */
  private present(request: Request, asked: Invocation<HostCommand>, results: Result[]): Reply {
    const { command, input } = asked;
    const [first] = results;
    if (request.partOf && first) return first.reply;
    const named = command.scope === 'profile' && listProfiles(this.settings.root).length > 1;
    const host = input.values.host || request.inFleet ? this.name : undefined;
    const parts = results.map(({ profile, reply, plan, choices = [] }) => ({
      name: command.scope === 'root' ? 'all' : profile.name,
      reply: {
        ...withScope(reply, { asked, host, profile: named ? profile.name : undefined }),
        confirm: plan === undefined ? undefined : { planId: request.id, hosts: [this.name], choices },
      },
    }));
    const reply = this.signed(combine(parts, 'profile'));
    if (named && first && results.length === 1)
      reply.footer = [...(reply.footer ?? []), `Profile ${first.profile.name}`];
    if (command.kind !== 'job' || !input.flags.includes('dry-run')) return reply;
    return {
      ...reply,
      footer: [...(reply.footer ?? []), DRY_RUN],
      data: { ...reply.data, dryRun: true },
    };
  }

  private signed(reply: Reply): Reply {
    return { ...reply, data: { host: this.name, root: this.settings.root, ...reply.data } };
  }

  /** Whatever becomes of the chat service, Redis or this process, the notifier then sees the receipt delivered. */
  private keepReceipt({ id, asker, partOf }: Request, reply: Reply): Reply {
    if (!asker || !SURFACES[asker.surface].chat || partOf) return reply;
    const { blocks, footer, offers, outcome } = reply;
    this.journal.put('receipt', id, { at: Date.now(), asker, reply: { blocks, footer, offers, outcome } });
    return { ...reply, receiptFrom: [this.name] };
  }
}

function invocationOf(request: Request): Invocation<HostCommand> {
  const { command, input } = commandOf(request);
  if (command.kind === 'service') throw new UsageError(`"${command.name}" is not a command for a host.`);
  return { command, input: { ...input, flags: [...new Set([...input.flags, ...(request.confirms?.flags ?? [])])] } };
}

/** Whether it would delete by age with nobody to see its plan, as `rules run --yes` does from cron. */
function trustsClock(command: HostCommand, { flags }: Input): boolean {
  return command.kind === 'job' && command.goesByClock === true && flags.includes('yes') && !flags.includes('dry-run');
}

/** A change to every host is always shown first. */
const isForAllHosts = ({ values }: Input): boolean => values.host?.toLowerCase() === 'all';

function appliesNow(request: Request, { command, input }: Invocation<JobCommand>): boolean {
  if (input.flags.includes('dry-run')) return false;
  return isConfirmed(request, input) || !(isForAllHosts(input) || command.confirms(input));
}

/** The profiles that a command is for. Undefined if there are several, and none was singled out. */
function chooseProfiles(
  settings: Settings,
  { asker }: Request,
  { command, input }: Invocation<HostCommand>,
): Profile[] | undefined {
  const all = listProfiles(settings.root);
  const find = (name: string): Profile | undefined => all.find((profile) => isNamed(profile.name, name));
  if (command.scope === 'root') return [find(activeProfileName(settings.home)) ?? all[0] ?? []].flat();

  const surface = surfaceOf({ asker });
  const given =
    input.values.profile?.toLowerCase() ?? (SURFACES[surface].shell ? activeProfileName(settings.home) : undefined);
  // A profile may itself be named `all`, and the narrower reading is the safe one.
  if (given === 'all' && !find(given)) return all;
  if (given !== undefined)
    return [
      ...new Set(given.split(',').map((name) => find(name.trim()) ?? noSuchProfile(settings.root, name.trim(), all))),
    ];
  if (all.length === 1) return all;

  if (settings.platforms.some(({ platform, home }) => platform === surface && home)) return undefined;
  const inChannel = all
    .map((profile) => ({ profile, at: hermesPlatform(settings, profile, surface).home }))
    .filter(({ at }) => at && at.id === asker?.channel?.id);
  const inThread = inChannel.filter(({ at }) => at?.threadId === asker?.channel?.threadId);
  return [inChannel, inThread].find((matches) => matches.length === 1)?.map(({ profile }) => profile);
}

function noSuchProfile(root: string, name: string, all: Profile[]): never {
  const unreadable = unreadableProfiles(root).find((entry) => entry.name === name);
  if (unreadable) throw new Refusal(`${unreadable.path} ${unreadable.reason}.`);
  const names = all.map((profile) => profile.name);
  throw new UsageError(
    `There is no profile "${name}".${didYouMean(name, names) || ` There are: ${names.join(', ')}.`}`,
  );
}
