/** For a shell profile: puts the auto-prune question at a prompt, when it is due. */
import { hasTerminal, onInterrupt, print, prompt, showProgress } from '../../adapters/terminal/output.js';
import type { Input } from '../../commands/command.js';
import { terminalRequest } from '../../commands/command.js';
import { listProfiles } from '../../core/home/profiles.js';
import { readDisk } from '../../core/system/disk.js';
import { MINUTE } from '../../core/units.js';
import { Notifier, replyOf, screenAudience } from '../alerts/notifier.js';
import { Question } from '../alerts/question.js';
import { Journal } from '../journal.js';
import { loadSettings } from '../settings.js';
import { askAtPrompt, NO, openTerminal, UNCHANGED, YES } from './terminal.js';

/** A terminal that nobody is watching still gets its shell. */
const PATIENCE_MS = MINUTE;

/** Always gives 0, and keeps quiet about a broken set-up: a shell profile must go on. `doctor` tells of that. */
export async function run({ values }: Input): Promise<number> {
  if (hasTerminal()) await askWhereDue(values).catch(() => {});
  return 0;
}

/** Asks for each profile that it is due for, until one goes unanswered. */
async function askWhereDue(values: Input['values']): Promise<void> {
  const settings = loadSettings(values);
  const terminal = await openTerminal(settings, 'local');
  const leaving = new AbortController();
  onInterrupt(() => {
    leaving.abort();
    void terminal.close();
  });

  const audience = screenAudience('terminal', async (alert) => {
    const [profile] = alert.profiles;
    if (!profile || leaving.signal.aborted) return false;
    print({ ...replyOf(alert), footer: [] });
    const timer = setTimeout(() => leaving.abort(), PATIENCE_MS);
    const answer = answerTo(await prompt('Turn on auto-prune? y = on, n = off, Enter = later: ', leaving.signal));
    clearTimeout(timer);
    if (!answer) leaving.abort();
    const argv = answer && ['autoprune', answer, '--if-unanswered', '--profile', profile.name];
    print(
      argv
        ? await terminal.run(
            terminalRequest(argv),
            { progress: showProgress, notice: print },
            askAtPrompt(leaving.signal),
          )
        : UNCHANGED,
    );
    return true;
  });
  const question = terminal.host && new Question(terminal.host, new Notifier(new Journal(), audience));
  for (const profile of listProfiles(settings.root))
    if (!leaving.signal.aborted) await question?.check([profile], readDisk(profile.home));
  await terminal.close();
}

/** Anything else may be a shell command that was typed ahead. */
function answerTo(typed: string | undefined): string | undefined {
  if (typed === undefined) return undefined;
  if (YES.test(typed)) return 'on';
  if (NO.test(typed)) return 'off';
  return ['on', 'off', 'later'].find((answer) => answer === (typed || 'later'));
}
