/** `hermes-keeper uninstall`: takes out what we run and what we hold back, and never any history. */

import { EXIT_CODES, print } from '../../adapters/terminal/output.js';
import type { Input } from '../../commands/command.js';
import { joinWords } from '../../commands/input/words.js';
import { code, type Line, line, type Reply, command as suggest } from '../../commands/reply.js';
import { attempt, messageOf } from '../../core/errors.js';
import { isServed } from '../../core/health/findings.js';
import { trashedConversations } from '../../core/history/search/trashed.js';
import { isArmed } from '../../core/history/store/hermes-pruner.js';
import { openStore } from '../../core/history/store/store.js';
import { trashFiles } from '../../core/history/trash/files.js';
import { whyTrashIsAway } from '../../core/history/trash/folders.js';
import { readMcpEntry, saveMcpEntry } from '../../core/home/config-edit.js';
import { SETTINGS_FILE } from '../../core/home/dotenv.js';
import { asOwner } from '../../core/home/owner.js';
import { readPolicy } from '../../core/home/policy.js';
import { listProfiles, type Profile } from '../../core/home/profiles.js';
import { reserveBytes, spendReserve } from '../../core/home/reserve.js';
import { shellWord } from '../../core/system/paths.js';
import { count, formatBytes } from '../../core/units.js';
import { assertRoot } from '../enter-root.js';
import { checkSettings, required, type Settings } from '../settings.js';
import { runStep } from './setup/service.js';
import { serviceManager } from './setup/setup.js';
import { askAtPrompt, UNCHANGED, withoutAsking, YES } from './terminal.js';

export async function run({ values, flags }: Input): Promise<number> {
  const checked = checkSettings(values);
  const settings = checked.settings ?? required(checked);
  assertRoot(settings);
  const reply = await uninstall(settings, flags, values.settings ?? SETTINGS_FILE);
  print(reply, flags.includes('json'));
  return EXIT_CODES[reply.outcome ?? 'done'];
}

async function uninstall(settings: Settings, flags: string[], settingsFile: string): Promise<Reply> {
  const { root } = settings;
  const [manager, profiles] = [serviceManager(), listProfiles(root)];
  const [steps, reserve] = [manager?.remove() ?? [], reserveBytes(root)];
  const mayAsk = !flags.includes('yes');
  // The service goes first, or it would build the reserve again.
  const removals: [what: string, remove: () => void][] = [];
  if (steps.length > 0)
    removals.push([`the service ${manager?.name}`, () => steps.map((step) => runStep(step, mayAsk))]);
  for (const profile of profiles.filter((each) => attempt(() => readMcpEntry(each))))
    removals.push([
      `the agent's tools in profile ${profile.name}`,
      () => asOwner(root, () => saveMcpEntry(settings, profile, undefined)),
    ]);
  if (reserve > 0)
    removals.push([`the reserve of ${formatBytes(reserve)}`, () => spendReserve(root, Number.POSITIVE_INFINITY)]);

  const staying = profiles.map((profile) => asOwner(root, () => whatStays(settings, profile, profiles.length > 1)));
  const stays = staying.flatMap(({ lines }) => lines);
  const data = {
    removes: removals.map(([what]) => what),
    trashed: staying.reduce((sum, each) => sum + each.trashed, 0),
  };
  const heading =
    removals.length > 0
      ? `This removes ${data.removes.join(', ')}.`
      : 'There is no service, reserve or entry to remove.';
  const plan: Reply = { blocks: [heading, ...stays], data };
  if (flags.includes('dry-run')) return { ...plan, footer: ['Dry run: nothing is changed.'] };
  const asks = mayAsk && removals.length > 0;
  const answer = asks
    ? await (flags.includes('json') ? withoutAsking : askAtPrompt(new AbortController().signal))(plan)
    : 'y';
  if (typeof answer !== 'string') return answer;
  if (!YES.test(answer)) return UNCHANGED;

  const [removed, problems]: [string[], string[]] = [[], []];
  for (const [what, remove] of removals) {
    try {
      remove();
      removed.push(what);
    } catch (error) {
      problems.push(`Could not remove ${what}: ${messageOf(error)}`);
    }
  }
  if (isServed(settings.stateDir))
    problems.push('A hermes-keeper that was started in another way still runs here. Stop it, and run this again.');
  const last = line`Last, run ${code('npm uninstall -g hermes-keeper')}, and delete ${code(settingsFile)}, which has your tokens.`;
  return {
    blocks: [
      removed.length > 0 ? `Removed ${removed.join(', ')}.` : 'Nothing was removed.',
      ...problems,
      ...(asks ? [] : stays),
      last,
    ],
    outcome: problems.length > 0 ? 'partial' : 'done',
    data: { ...data, problems },
  };
}

function whatStays(settings: Settings, profile: Profile, several: boolean): { trashed: number; lines: Line[] } {
  const [of, option] = several ? [` of profile ${profile.name}`, ` --profile ${profile.name}`] : ['', ''];
  const [store, files] = [attempt(() => openStore(profile)), attempt(() => trashFiles(settings, profile)) ?? []];
  const history = { settings, trashFiles: files, problems: new Set<string>() };
  const trashed = (attempt(() => trashedConversations({ ...history, store })) ?? trashedConversations(history)).length;
  const policy = attempt(() => readPolicy(settings, profile));
  const hermesPrunes = (store && attempt(() => isArmed(settings, store))) ?? policy?.hermesPrunes;
  store?.db.close();

  const lines: Line[] = [whyTrashIsAway(settings, profile) ?? []].flat();
  const [folder] = files.map(({ path }) => path.replace(/[^/]+$/, ''));
  if (trashed > 0)
    lines.push(
      `The trash${of} stays, with ${count(trashed, 'conversation')}, and no copy expires any more.`,
      line`• To restore them: ${suggest(joinWords(['sessions', 'restore', '--from', `${folder}`]) + option)}`,
      line`• To export them for Hermes: ${suggest(`sessions export --trash --output trash.jsonl${option}`)}`,
      line`• To read them with no hermes-keeper: ${code(`gzip -dc ${shellWord(`${folder}`)}*.jsonl.gz`)}`,
    );
  if (hermesPrunes)
    lines.push(
      line`Hermes's own pruner${of} stays on, and will keep no copy. To stop it: ${suggest(`autoprune off${option}`)}`,
    );
  else if (policy?.autoPrune === 'on') lines.push(`Auto-prune${of} ends with the service.`);
  return { trashed, lines };
}
