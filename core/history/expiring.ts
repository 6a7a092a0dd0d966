/** The copies of people's own conversations that are soon to leave the trash. */
import type { Profile } from '../home/profiles.js';
import { readTrashRule } from '../home/rules-file.js';
import type { Work } from '../work.js';
import { readHistory } from './search/history.js';
import { trashedConversations } from './search/trashed.js';
import { isAutomation } from './store/rule.js';
import { keptSince, soonExpiring } from './trash/files.js';

/** Plain JSON. Undefined if there are none. */
export function countExpiring(
  work: Work,
  profile: Profile,
): Promise<{ conversations: number; firstAt: number } | undefined> {
  return readHistory(work, profile, true, async (history) => {
    const files = soonExpiring(work.settings, profile, work.now());
    const own = trashedConversations({ ...history, trashFiles: files }, (piece) => !isAutomation(piece));
    const times = own.flatMap(({ copies }) => copies.map(({ file }) => keptSince(file)));
    const { keptForMs } = readTrashRule(work.settings.root, profile.name);
    return own.length > 0
      ? { conversations: own.length, firstAt: times.reduce((a, b) => Math.min(a, b)) + keptForMs }
      : undefined;
  });
}
