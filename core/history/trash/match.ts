/**
 * The store is the truth. This compares a copy with it: which of the copy's messages it has, and where the others belong.
 *
 * An id alone says nothing. A store that was rolled back or made anew gives the same ids to other messages, and Hermes
 * rewrites a conversation under new ids, as for /retry.
 */
import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { attempt } from '../../errors.js';
import type { RootSettings } from '../../work.js';
import { isSlimmed, slimContent } from '../store/content.js';
import { resultFinder } from '../store/results.js';
import { type Store, sessionFinder } from '../store/store.js';
import { placeFor } from '../store/transcripts.js';
import { holdsMessages, idsIn, type TrashEntry } from './list.js';
import { copyReader, type Message, storeReader } from './messages.js';
import { savedFiles } from './saved-files.js';

type Key = (message: Message) => string;

function grouped(messages: Message[], keyOf: Key): Map<string, Message[]> {
  const groups = new Map<string, Message[]>();
  for (const message of messages) {
    const key = keyOf(message);
    if (!groups.get(key)?.push(message)) groups.set(key, [message]);
  }
  return groups;
}

/** The same for a message and for the note that slimming leaves of it. */
function digestOf({ session, role, read }: Message): string {
  const { content = null, tool_name: tool = null, tool_call_id: call = null } = read() ?? {};
  const text = slimContent({ role, tool, content })?.content ?? content;
  return createHash('sha1')
    .update(JSON.stringify([session, role, call]))
    .update(Buffer.isBuffer(text) ? text : String(text))
    .digest('base64');
}

const momentOf: Key = ({ session, role, timestamp }) => JSON.stringify([session, role, timestamp]);

/**
 * Gives each saved message the one in `stored` that is the same message, if there is one. Both lists are in order.
 * `originals` says that the saved ones are only those that were slimmed. One that could be either of two is left out.
 */
export function pairUp(saved: Message[], stored: Message[], originals = false): Map<Message, Message> {
  const [pairs, taken, digests] = [new Map<Message, Message>(), new Set<Message>(), new Map<Message, string>()];
  const pair = (ours: Message, theirs: Message | undefined): void => {
    if (!theirs || pairs.has(ours) || taken.has(theirs)) return;
    pairs.set(ours, theirs);
    taken.add(theirs);
  };
  const textOf: Key = (message) =>
    digests.get(message) ?? (digests.set(message, digestOf(message)).get(message) as string);
  /** Shows `visit` the messages that are still single and share a key. */
  const eachGroup = (
    keyOf: Key,
    visit: (ours: Message[], theirs: Message[]) => void,
    within?: [Message[], Message[]],
  ) => {
    const [ours, theirs] = within ?? [saved, stored];
    const single = ours.filter((message) => !pairs.has(message));
    const others = grouped(single.length > 0 ? theirs.filter((message) => !taken.has(message)) : [], keyOf);
    for (const [key, group] of grouped(others.size > 0 ? single : [], keyOf))
      if (others.has(key)) visit(group, others.get(key) ?? []);
  };
  const byId = (ours: Message[], theirs: Message[]): void => {
    const ids = new Map(theirs.map((message) => [message.id, message]));
    for (const message of ours) pair(message, ids.get(message.id));
  };
  const inOrder = (ours: Message[], theirs: Message[]): void => {
    if (ours.length !== theirs.length) byId(ours, theirs);
    if (ours.length !== theirs.length && originals) return;
    const free = theirs.filter((message) => !taken.has(message));
    for (const [index, message] of ours.filter((each) => !pairs.has(each)).entries()) pair(message, free[index]);
  };

  eachGroup(momentOf, (ours, theirs) => {
    // The usual case needs no text to be read.
    if (ours.length > 1 || theirs.length > 1 || ours[0]?.id !== theirs[0]?.id)
      eachGroup(textOf, inOrder, [ours, theirs]);
    // What is left has the same id and time, and was edited in place.
    byId(ours, theirs);
  });
  // Older releases of Hermes give every message a new time when they rewrite a conversation.
  if (originals) {
    eachGroup(textOf, (ours, theirs) => ours.length === theirs.length && inOrder(ours, theirs));
    return pairs;
  }
  eachGroup(
    ({ session }) => session,
    (ours, theirs) => {
      // Only a run from the very beginning counts. A later "ok" is not the old one.
      if (saved.find(({ session }) => session === ours[0]?.session) !== ours[0]) return;
      for (const [index, message] of ours.entries()) {
        const other = theirs[index];
        if (!other || textOf(message) !== textOf(other)) break;
        pair(message, other);
      }
    },
  );
  return pairs;
}

/**
 * One session's messages in the order that they are to have. `stored` is absent for one that is missing, and `saved` for
 * one that only the store has. Ids give the order. But beside a copy of a whole conversation, a message that the copy
 * lacks may be from a store that gave its ids anew, so one from before or after the whole copy goes by its time.
 */
export function mergedOrder(
  saved: Message[],
  stored: Message[],
  pairs: Map<Message, Message>,
  whole: boolean,
): { saved?: Message; stored?: Message }[] {
  const paired = new Set(saved.map((message) => pairs.get(message)));
  const others = stored.filter((message) => !paired.has(message));
  const timeOf = ({ timestamp }: Message): number => Number(timestamp);
  const times = whole ? saved.map(timeOf).filter(Boolean) : [];
  const firstAt = times.reduce((a, b) => Math.min(a, b), times[0] ?? Number.NEGATIVE_INFINITY);
  const lastAt = times.reduce((a, b) => Math.max(a, b), times[0] ?? Number.POSITIVE_INFINITY);
  const comesFirst = (other: Message, message: Message): boolean => {
    const present = pairs.get(message);
    if (timeOf(other) > lastAt) return false;
    return other.id < (present ?? message).id || (!present && timeOf(other) < firstAt);
  };
  const order: { saved?: Message; stored?: Message }[] = [];
  let next = 0;
  for (const message of saved) {
    for (let other = others[next]; other && comesFirst(other, message); other = others[++next])
      order.push({ stored: other });
    order.push({ saved: message, stored: pairs.get(message) });
  }
  return [...order, ...others.slice(next).map((other) => ({ stored: other }))];
}

export const bySession = (messages: Message[]): Map<string, Message[]> => grouped(messages, ({ session }) => session);

/** Gives a test of whether the store lacks anything that an entry holds. With no store, it lacks everything. */
export function lackTest(
  settings: RootSettings,
  store: Store | undefined,
  problems?: Set<string>,
): (entry: TrashEntry) => boolean {
  if (!store) return () => true;
  const [exists, fromStore, fromCopy] = [sessionFinder(store), storeReader(store), copyReader(problems)];
  const resultsOf = resultFinder(store);
  const isMissing = (name: string): boolean => {
    const place = attempt(() => placeFor(settings, store.profile, name));
    return place !== undefined && !existsSync(join(place.folder.path, place.leaf));
  };
  return (entry) => {
    const [ids, originals] = [idsIn(entry), entry.file.kind === 'slim'];
    if (!originals && !ids.every(exists)) return true;
    // One that was emptied before has only its files and its results in the ledger.
    if (!holdsMessages(entry)) {
      const isTrimmed = entry.pieces.some(({ results }) => results) && [...resultsOf(ids)].length === 0;
      return isTrimmed || [...savedFiles(entry).keys()].some(isMissing);
    }
    const stored = fromStore.messages(ids);
    if (stored.length === 0) return true;
    const saved = fromCopy.messages(entry);
    const pairs = pairUp(saved, stored, originals);
    // With none read, the copy is damaged, and that is not to be hidden.
    if (saved.length === 0 || pairs.size < saved.length) return true;
    return originals && [...pairs.values()].some((message) => isSlimmed(message.read()?.content));
  };
}
