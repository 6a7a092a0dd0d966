import { hasTerminal, onInterrupt } from '../../adapters/terminal/output.js';
import type { Input } from '../../commands/command.js';
import { command, line, origin } from '../../commands/reply.js';
import { UsageError } from '../../core/errors.js';
import { Conversation } from '../console/conversation.js';
import { watchQuestion } from '../console/notices.js';
import { isRootless } from '../enter-root.js';
import { loadSettings } from '../settings.js';
import { openTerminalDesk } from '../terminal-desk.js';
import { VERSION } from '../version.js';

export async function run(input: Input): Promise<number> {
  const settings = loadSettings(input.values);
  if (!hasTerminal()) {
    throw new UsageError(
      'The console needs a terminal. Without one, run a single command such as "hermes-keeper disk", or the bot with "hermes-keeper serve".',
    );
  }
  const { runtime, close } = await openTerminalDesk(settings, isRootless(settings) ? 'none' : 'local');
  let notices: ReturnType<typeof watchQuestion> | undefined;
  await new Promise<void>((ended) => {
    const { screen } = new Conversation(settings, ended);
    onInterrupt(() => screen.close());
    screen.say({
      blocks: [
        line`hermes-keeper ${VERSION}. ${command('disk')} shows what fills the disk, ${command('help')} lists the commands, ${command('exit')} leaves.`,
        origin(settings),
      ],
    });
    notices = runtime && watchQuestion(runtime, screen);
  });
  await Promise.all([notices?.stop(), close()]);
  return 0;
}
