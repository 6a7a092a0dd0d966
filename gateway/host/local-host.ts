import { statSync } from 'node:fs';
import { isChange } from '../../commands/command.js';
import { parse } from '../../commands/input/parse.js';
import { COMMANDS } from '../../commands/registry.js';
import { failure } from '../../commands/reply.js';
import { which } from '../../commands/which.js';
import { oneAtATime } from '../../core/async.js';
import { Refusal, unlessMissing } from '../../core/errors.js';
import { Expiring } from '../expiring.js';
import type { Target } from '../jobs/task.js';
import type { Settings } from '../settings.js';
import { type Answer, type Call, CONFIRM_WITHIN_MS, type Host, type Listener, newId } from './call.js';
import { chooseProfiles } from './choose-profiles.js';
import { inlineTurn, type Ran } from './inline-turn.js';
import { signed } from './present.js';
import type { Runtime } from './runtime.js';
import { jobTurn, readTurn, type Turn, type TurnResult } from './turn.js';

const MAX_HELD_PLANS = 20;
const HOST_COMMANDS = COMMANDS.filter((command) => command.kind !== 'service');

/** Takes calls for this machine's data root. Plans wait here for their confirmation, and never leave. */
export class LocalHost implements Host {
  readonly name: string;
  private readonly plans = new Expiring<Target[]>(CONFIRM_WITHIN_MS, MAX_HELD_PLANS);
  /** `autoprune on` looks at the store before it saves, and must not overtake an `off` sent just after it. */
  private readonly inOrder = oneAtATime((change: () => Promise<Ran[]>) => change());

  constructor(
    private readonly settings: Settings,
    private readonly runtime: Runtime,
  ) {
    this.name = settings.host;
  }

  call(call: Call, listener: Listener): Promise<Answer> {
    return this.answer(call, listener).catch((error) => ({ reply: signed(this.settings, failure(error)) }));
  }

  private async answer(call: Call, listener: Listener): Promise<Answer> {
    const { settings, runtime } = this;
    const { command, input } = parse(call.argv, HOST_COMMANDS, call.asker.surface);
    const changes = isChange(command, input);
    if (!unlessMissing(() => statSync(settings.root))?.isDirectory())
      throw new Refusal(`The data root ${settings.root} is not there. Is its disk mounted?`);

    let targets: Target[] | undefined;
    if (call.planId) {
      targets = this.plans.take(call.planId);
      if (!targets) throw new Refusal('That plan has expired, so nothing was changed. Send the command again.');
    } else {
      const { profiles, settled } = chooseProfiles(settings, command, input, call.asker);
      const names = profiles.map(({ name }) => name);
      if (changes && !settled) return { reply: signed(settings, which('profile', names, call.argv)) };
      targets = profiles.map((profile) => ({ profile }));
    }

    const confirmed = call.planId !== undefined || input.flags.includes('yes');
    const { reply, awaiting = [] } = await this.take({ runtime, command, input, call, listener, targets, confirmed });
    return awaiting.length > 0 ? { reply, planId: this.hold(awaiting) } : { reply, changed: changes };
  }

  private take({ command, ...turn }: Turn): Promise<TurnResult> {
    if (command.kind === 'read') return readTurn({ ...turn, command });
    if (command.kind === 'job') return jobTurn({ ...turn, command });
    return inlineTurn({ ...turn, command }, this.inOrder);
  }

  private hold(awaiting: Target[]): string {
    const planId = newId();
    // Without their replies, which can be large.
    const targets = awaiting.map(({ profile, plan }) => ({ profile, plan }));
    this.plans.set(planId, targets);
    return planId;
  }
}
