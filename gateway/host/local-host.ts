import { statSync } from 'node:fs';
import { combine } from '../../commands/combine.js';
import {
  type HostCommand,
  type InlineCommand,
  type InlineResult,
  isChange,
  type JobCommand,
} from '../../commands/command.js';
import { failure } from '../../commands/failure.js';
import { type Invocation, parse, titleOf } from '../../commands/input/parse.js';
import { origin } from '../../commands/origin.js';
import { COMMANDS } from '../../commands/registry.js';
import { code, line, type Reply } from '../../commands/reply.js';
import { which } from '../../commands/which.js';
import { Refusal, unlessMissing } from '../../core/errors.js';
import { Expiring } from '../expiring.js';
import { oneAtATime } from '../jobs/queue.js';
import type { Result, Target } from '../jobs/task.js';
import type { Settings } from '../settings/settings.js';
import { type Answer, type Call, CONFIRM_WITHIN_MS, type Host, type Listener, newId } from './call.js';
import { chooseProfiles } from './choose-profiles.js';
import { NO_INPUT, type Runtime } from './runtime.js';

const MAX_HELD_PLANS = 20;
const HOST_COMMANDS = COMMANDS.filter((command) => command.kind !== 'service');

/** One call, once its command and profiles are known. */
interface Turn<C extends HostCommand = HostCommand> extends Invocation<C> {
  call: Call;
  listener: Listener;
  targets: Target[];
  confirmed: boolean;
}

/** Runs commands on this machine's data root. Plans wait here for their confirmation, and never leave. */
export class LocalHost implements Host {
  readonly name: string;
  private readonly plans = new Expiring<Target[]>(CONFIRM_WITHIN_MS, MAX_HELD_PLANS);
  /** `autoprune on` looks at the store before it saves, and must not overtake an `off` sent just after it. */
  private readonly inOrder = oneAtATime((change: () => Promise<(InlineResult & Target)[]>) => change());

  constructor(
    private readonly settings: Settings,
    private readonly runtime: Runtime,
  ) {
    this.name = settings.site.host;
  }

  async call(call: Call, listener: Listener): Promise<Answer> {
    try {
      return await this.dispatch(call, listener);
    } catch (error) {
      return { reply: this.signed(failure(error)) };
    }
  }

  private async dispatch(call: Call, listener: Listener): Promise<Answer> {
    const { command, input } = parse(call.argv, HOST_COMMANDS, call.asker.surface);
    const { root } = this.settings.site;
    if (!unlessMissing(() => statSync(root))?.isDirectory())
      throw new Refusal(`The data root ${root} is not there. Is its disk mounted?`);

    let targets: Target[] | undefined;
    if (call.planId) {
      targets = this.plans.take(call.planId);
      if (!targets) throw new Refusal('That plan has expired, so nothing was changed. Send the command again.');
    } else {
      const { profiles, settled } = chooseProfiles(this.settings, command, input, call.asker);
      if (!settled && isChange(command, input)) {
        return {
          reply: this.signed(
            which(
              'profile',
              profiles.map(({ name }) => name),
              call.argv,
            ),
          ),
        };
      }
      targets = profiles.map((profile) => ({ profile }));
    }

    const turn = {
      call,
      listener,
      input,
      targets,
      confirmed: call.planId !== undefined || input.flags.includes('yes'),
    };
    if (command.kind === 'read') return { reply: this.present(command, await this.read({ ...turn, command }, 'run')) };
    const answer = await (command.kind === 'job' ? this.job({ ...turn, command }) : this.inline({ ...turn, command }));
    return { ...answer, changed: isChange(command, input) && !answer.planId };
  }

  private read({ command, input, targets, call, listener }: Turn, step: 'run' | 'plan'): Promise<Result[]> {
    return this.runtime.reads.run(this.runtime.task(command, step, targets, input, call.asker), listener.progress);
  }

  private submit({ command, input, targets, call: { id, asker }, listener }: Turn<JobCommand>): Promise<Result[]> {
    const task = this.runtime.task(command, 'apply', targets, input, asker);
    return this.runtime.queue.submit({ id, title: titleOf(command, input), asker, task, progress: listener.progress });
  }

  private async job(turn: Turn<JobCommand>): Promise<Answer> {
    const { command, input, call, confirmed } = turn;
    const dryRun = input.flags.includes('dry-run');
    if (!dryRun && (confirmed || !(call.mustConfirm || command.confirms(input)))) {
      return { reply: this.present(command, await this.submit(turn)) };
    }
    const results = await this.read(turn, 'plan');
    const reply = this.present(command, results);
    if (dryRun)
      return {
        reply: { ...reply, blocks: ['Dry run: nothing is changed.', ...reply.blocks], data: { ...reply.data, dryRun } },
      };
    return this.hold(
      reply,
      results.filter(({ plan }) => plan !== undefined),
    );
  }

  private async inline(turn: Turn<InlineCommand>): Promise<Answer> {
    const { command, input, call, confirmed, targets, listener } = turn;
    const changes = isChange(command, input);
    if (changes && call.mustConfirm && !confirmed) return this.hold(await this.preview(turn), targets);

    const results = await (changes ? this.inOrder(() => this.runInline(turn)) : this.runInline(turn));
    const followed = results.filter(({ followUp }) => followUp);
    const followUp = followed[0]?.followUp;
    if (followUp) {
      listener.notice(this.present(command, followed));
      const receipts = await this.submit({
        ...turn,
        command: followUp,
        input: NO_INPUT,
        targets: followed.map(({ profile }) => ({ profile })),
      });
      for (const [index, result] of followed.entries()) {
        const receipt = receipts[index]?.reply ?? result.reply;
        result.reply = { ...receipt, data: { ...result.reply.data, ...receipt.data } };
      }
    }
    return this.hold(
      this.present(command, results),
      results.filter(({ askFirst }) => askFirst),
    );
  }

  private async preview(turn: Turn<InlineCommand>): Promise<Reply> {
    const { command, input } = turn;
    if (!command.options?.some(({ name }) => name === 'dry-run')) {
      return this.signed({ blocks: [line`Will run ${code(titleOf(command, input))}.`] });
    }
    return this.present(
      command,
      await this.runInline({ ...turn, input: { ...input, flags: [...input.flags, 'dry-run'] } }),
    );
  }

  private async runInline({
    command,
    input,
    targets,
    call,
    confirmed,
  }: Turn<InlineCommand>): Promise<(InlineResult & Target)[]> {
    const context = {
      ...input,
      site: this.settings.site,
      surface: call.asker.surface,
      now: Date.now,
      confirmed,
      service: this.runtime,
    };
    const results: (InlineResult & Target)[] = [];
    for (const { profile } of targets) {
      results.push({
        profile,
        ...(await command.run({ ...context, profile }).catch((error) => ({ reply: failure(error) }))),
      });
    }
    return results;
  }

  private hold(reply: Reply, awaiting: Target[]): Answer {
    if (awaiting.length === 0) return { reply };
    const planId = newId();
    this.plans.set(
      planId,
      awaiting.map(({ profile, plan }) => ({ profile, plan })),
    );
    return { reply, planId };
  }

  private present({ scope }: HostCommand, results: Result[]): Reply {
    const parts = results.map(({ profile, reply }) => ({ name: scope === 'root' ? 'all' : profile.name, reply }));
    const profiles = scope === 'root' ? 'all profiles' : parts.map(({ name }) => name).join(', ');
    return this.signed(combine(parts, 'profile'), profiles);
  }

  private signed(reply: Reply, profiles?: string): Reply {
    const { site } = this.settings;
    const footer = [origin(site, profiles), ...(reply.footer ?? [])];
    return { ...reply, footer, data: { host: site.host, root: site.root, ...reply.data } };
  }
}
