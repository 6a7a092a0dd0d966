import { NO, UNCHANGED, YES } from '../../adapters/terminal/answers.js';
import { hasTerminal, onInterrupt, print, prompt, showProgress } from '../../adapters/terminal/output.js';
import type { Input } from '../../commands/command.js';
import { listProfiles } from '../../core/home/profiles.js';
import { MINUTE } from '../../core/units.js';
import { settle } from '../one-shot.js';
import { loadSettings } from '../settings.js';
import { openTerminalDesk } from '../terminal-desk.js';
import { isDue, questionFor } from '../terminal-question.js';

/** A terminal that nobody is watching still gets its shell. */
const PATIENCE_MS = MINUTE;

/** Always gives 0, and keeps quiet about a broken set-up: a shell profile must go on. `doctor` tells of that. */
export async function run({ values }: Input): Promise<number> {
  if (hasTerminal()) await askWhereDue(values).catch(() => {});
  return 0;
}

/** Puts the question for each profile that it is due for, until one goes unanswered. */
async function askWhereDue(values: Input['values']): Promise<void> {
  const settings = loadSettings(values);
  const { run: send, runtime, close } = await openTerminalDesk(settings, 'local');
  const leaving = new AbortController();
  onInterrupt(() => {
    leaving.abort();
    void close();
  });
  const listener = { progress: showProgress, notice: print };

  for (const profile of listProfiles(settings.root)) {
    const question = runtime && (await isDue(runtime, profile)) && (await questionFor(runtime, profile));
    if (leaving.signal.aborted) break;
    if (!question) continue;
    print(question);
    const timer = setTimeout(() => leaving.abort(), PATIENCE_MS);
    const answer = answerTo(await prompt('Turn on auto-prune? y = on, n = off, Enter = later: ', leaving.signal));
    clearTimeout(timer);
    if (!answer) {
      print(UNCHANGED);
      break;
    }
    print(
      await settle(await send(['autoprune', answer, '--if-unanswered', '--profile', profile.name], listener), listener),
    );
  }
  await close();
}

/** Anything else may be a shell command that was typed ahead. */
function answerTo(typed: string | undefined): string | undefined {
  if (typed === undefined) return undefined;
  if (YES.test(typed)) return 'on';
  if (NO.test(typed)) return 'off';
  return ['on', 'off', 'later'].find((answer) => answer === (typed || 'later'));
}
