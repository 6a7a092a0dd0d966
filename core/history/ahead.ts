/**
 * Hermes's own pruner keeps no copy. While it is on, this copies to the trash what it will take in the next two days,
 * and deletes nothing. The trash shows such a copy once the store lacks what it holds.
 */
import { utimesSync } from 'node:fs';
import { Refusal } from '../errors.js';
import type { Profile } from '../home/profiles.js';
import { readTrashRule } from '../home/rules-file.js';
import { LISTED } from '../sqlite/open.js';
import { readDisk } from '../system/disk.js';
import { DAY, SECOND } from '../units.js';
import type { Work } from '../work.js';
import type { Batch, Tally } from './change.js';
import { Loop } from './loop.js';
import { BATCH_COST, batchPicker, finishedBy } from './prune/batch.js';
import { maintain } from './space/maintenance.js';
import { readConversations, rechecker, UNWEIGHED } from './store/chains.js';
import { type Conversation, idsOf, summarize } from './store/conversations.js';
import { hermesRule, hermesTakes, isArmed } from './store/hermes-pruner.js';
import { retentionOf } from './store/rule.js';
import { assertUnderstood, readStore, type Store } from './store/store.js';
import { findSpills, findTranscripts, measureTranscripts } from './store/transcripts.js';
import { estimateCopy } from './trash/estimate.js';
import { keptSince, trashFiles } from './trash/files.js';
import { assertTrashIsThere, nearestFolder, trashFolder } from './trash/folders.js';
import { idsIn, readEntries, type TrashEntry } from './trash/list.js';
import { pairUp } from './trash/match.js';
import { copyReader } from './trash/messages.js';
import { flawOf } from './trash/put-back.js';
import { noRecovery, recover } from './trash/recover.js';
import { dropFrom } from './trash/rewrite.js';
import { savedFiles } from './trash/saved-files.js';

const AHEAD_MS = 2 * DAY;

/** Plain JSON. */
export interface AheadPlan {
  /** The session ids of each conversation that has no copy as it is now. */
  conversations: string[][];
  /** Whether their copy takes at most half of what is free. */
  fits: boolean;
  /** The files whose conversations are still waiting for Hermes. Their time in the trash has not begun. */
  waiting: string[];
}

const keyOf = (ids: string[]): string => JSON.stringify(ids.toSorted());
const newestIn = ({ pieces }: TrashEntry): number =>
  pieces.reduce((most, piece) => Math.max(most, piece.newestMessage ?? 0), 0);

/** It only reads. Undefined if there is nothing to do. */
export function planAhead(work: Work, profile: Profile): Promise<AheadPlan | undefined> {
  const { settings } = work;
  return readStore(profile, async (store) => {
    if (!isArmed(settings, store)) return undefined;
    assertUnderstood(store);
    const copies = new Map<string, TrashEntry>();
    for (const file of trashFiles(settings, profile)
      .filter(({ kind }) => kind === 'ahead')
      .reverse())
      for (const entry of readEntries(file).entries) if (!flawOf(entry)) copies.set(keyOf(idsIn(entry)), entry);
    const newest = store.db
      .prepare<[string], number>(`SELECT max(id) FROM messages WHERE session_id ${LISTED}`)
      .pluck();
    const renewAfterMs = Math.min(DAY, readTrashRule(settings.root, profile.name).keptForMs / 4);

    const [conversations, waiting] = [[] as string[][], new Set<string>()];
    await eachDoomed(store, work, (conversation) => {
      const ids = idsOf(conversation);
      const copy = copies.get(keyOf(ids));
      const isCurrent =
        copy?.pieces.at(-1)?.lastActiveAt === summarize(conversation).lastActiveAt &&
        newestIn(copy) === newest.get(JSON.stringify(ids));
      if (!isCurrent) conversations.push(ids);
      else if (work.now() - keptSince(copy.file) > renewAfterMs) waiting.add(copy.file.path);
    });
    if (conversations.length + waiting.size + replacedCopies(work, profile).length === 0) return undefined;
    if (conversations.length > 0) assertTrashIsThere(settings, profile);
    const { bytes } = await estimateCopy(
      store,
      work,
      conversations,
      measureTranscripts(settings, profile, conversations),
    );
    const fits = bytes <= readDisk(nearestFolder(trashFolder(settings))).freeBytes / 2;
    return { conversations, fits, waiting: [...waiting] };
  });
}

/** Shows `visit` each conversation of which Hermes will soon delete a message. */
function eachDoomed(store: Store, work: Work, visit: (conversation: Conversation) => void): Promise<void> {
  const cutoff = (work.now() + AHEAD_MS - retentionOf(work.settings, store.profile).days * DAY) / SECOND;
  const rule = { sql: `iif(${hermesTakes(store)}, NULL, 'recent')`, values: { cutoff } };
  const { cutsChains } = hermesRule(store.schema);
  const pick = (conversation: Conversation): void => {
    const { sessions } = conversation;
    if ((cutsChains || sessions.every(({ hold }) => !hold)) && sessions.some(({ hold, weight }) => !hold && weight > 0))
      visit(conversation);
  };
  return readConversations(store, rule, work, pick, UNWEIGHED);
}

export async function copyAhead(work: Work, profile: Profile, { conversations, waiting }: AheadPlan): Promise<Tally> {
  const tally: Tally = { ...noRecovery(), conversations: 0, skipped: 0, tooLarge: 0, waitForStop: 0 };
  for (const path of waiting) utimesSync(path, work.now() / SECOND, work.now() / SECOND);
  // The lock that this takes keeps Hermes's pruner out meanwhile.
  if (conversations.length > 0)
    await maintain(work, profile, { release: false }, async (maintenance) => {
      if (maintenance.schema.blockers.length > 0) throw new Refusal("Hermes's database has changed meanwhile.");
      await recover(maintenance, tally);
      const files = findTranscripts(work.settings, profile, conversations);
      files.spills = await findSpills(maintenance, work);
      const recheck = rechecker(maintenance, { sql: 'NULL', values: {} }, work);
      const unheld = (ids: string[]): Conversation | undefined =>
        [recheck(ids)].map((each) => each && { ...each, hold: undefined })[0];
      const change = {
        step: 'Copying what Hermes will prune',
        kind: 'ahead',
        cost: BATCH_COST,
        files,
        pick: batchPicker(maintenance, unheld),
      } as const;
      const written = (batch: Batch): void => {
        tally.conversations += finishedBy(batch).length;
      };
      await new Loop(maintenance, { conversations, trash: true }, { ...change, written }, tally).run(() => undefined);
    });
  dropReplaced(work, profile);
  return tally;
}

/** Each copy made ahead, with a later copy whose list says that it has all the same sessions and messages. */
function replacedCopies({ settings }: Work, profile: Profile): [older: TrashEntry, newer: TrashEntry][] {
  const files = trashFiles(settings, profile).filter(({ kind, finished }) => kind !== 'slim' && finished);
  const [later, found] = [new Map<string, TrashEntry>(), [] as [TrashEntry, TrashEntry][]];
  for (const file of files.slice(0, files.findLastIndex(({ kind }) => kind === 'ahead') + 1)) {
    for (const entry of readEntries(file).entries) {
      const newer = later.get(entry.key);
      const isReplaced =
        newer && idsIn(entry).every((id) => idsIn(newer).includes(id)) && newestIn(newer) >= newestIn(entry);
      if (isReplaced && file.kind === 'ahead' && !file.restoring) found.push([entry, newer]);
      else if (!flawOf(entry)) for (const id of idsIn(entry)) later.set(id, entry);
    }
  }
  return found;
}

/** Our own prune usually takes the same conversations soon after. A copy goes only when reading the later one proves it. */
function dropReplaced(work: Work, profile: Profile): void {
  const problems = new Set<string>();
  const [readOlder, readNewer] = [copyReader(problems), copyReader(problems)];
  const proven = replacedCopies(work, profile).filter(([older, newer]) => {
    problems.clear();
    const [saved, files] = [readOlder.messages(older), savedFiles(newer)];
    const isWhole = (original: unknown, later: unknown): boolean => String(later).length >= String(original).length;
    const pairs = pairUp(saved, readNewer.messages(newer));
    return (
      saved.every(
        (message) => isWhole(message.read()?.content, pairs.get(message)?.read()?.content) && pairs.has(message),
      ) &&
      [...savedFiles(older)].every(([name, bytes]) => (files.get(name) ?? -1) >= bytes) &&
      problems.size === 0
    );
  });
  for (const file of new Set(proven.map(([older]) => older.file))) {
    const keys = new Set(proven.flatMap(([older]) => (older.file === file ? older.key : [])));
    dropFrom(file, ({ ids }) => keys.has(ids[0] as string));
  }
}
