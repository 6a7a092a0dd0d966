import { type Size, sizeOf, slackBytes } from '../sqlite/size.js';
import type { Work } from '../work.js';
import { idsOf, intoConversations, pruneHold } from './conversations.js';
import { mayReleaseInPlace, type Outlook, outlookFor } from './outlook.js';
import { readSessions } from './reader.js';
import { readRecords } from './records.js';
import { type Hold, pruneRule, type Selection } from './rule.js';
import { assertUnderstood, type Store } from './store.js';
import { listTranscripts, transcriptBytes } from './transcripts.js';
import { bystanderWeight } from './weights.js';

export interface Tally {
  sessions: number;
  /** An estimate of their share of the store, indexes included. */
  bytes: number;
}

/** What a prune would do. */
export interface Survey {
  /** The session ids of each conversation that would go. */
  conversations: string[][];
  all: Tally;
  going: Tally;
  /** How many of the sessions going would be emptied, not deleted. */
  emptying: number;
  /** The sessions that stay, by reason. `linked` ones could go, but another of their conversation is held. */
  kept: Partial<Record<Hold, Tally>>;
  sources: { source: string; all: Tally; going: Tally; idleOpen: number }[];
  transcriptBytes: number;
  /** What would come back from the store itself: the sessions going, and the pages that are free already. */
  storeGainBytes: number;
  size: Size;
  outlook: Outlook;
}

const none = (): Tally => ({ sessions: 0, bytes: 0 });

/** Reads only. */
export async function survey(store: Store, selection: Selection, work: Work): Promise<Survey> {
  assertUnderstood(store);
  const sessions = await readSessions(store, pruneRule(store, selection), work);
  let totalWeight = await bystanderWeight(store, work.signal);
  for (const { weight } of sessions) totalWeight += weight;
  const size = sizeOf(store.db);
  // Each table and index has one page even when it is empty, which matters in a small store.
  const fixedBytes = store.db
    .prepare<[], number>('SELECT count(*) * page_size FROM sqlite_schema, pragma_page_size WHERE rootpage > 0')
    .pluck()
    .get();
  const bytesPerWeight = Math.max(0, size.usedBytes - (fixedBytes ?? 0)) / (totalWeight || 1);

  const conversations: string[][] = [];
  const [all, going, kept] = [none(), none(), {} as Survey['kept']];
  const sources = new Map<string, Survey['sources'][number]>();
  let emptying = 0;
  for (const conversation of intoConversations(sessions, readRecords(store))) {
    const hold = pruneHold(conversation);
    if (!hold) conversations.push(idsOf(conversation));
    if (!hold && conversation.anchored) emptying += conversation.sessions.length;
    for (const session of conversation.sessions) {
      const source = sources.get(session.source) ?? {
        source: String(session.source),
        all: none(),
        going: none(),
        idleOpen: 0,
      };
      sources.set(session.source, source);
      const reason = hold && (session.hold ?? (hold === 'emptied' ? hold : 'linked'));
      if (reason) kept[reason] ??= none();
      if (reason === 'open') source.idleOpen++;
      for (const tally of [all, source.all, ...(reason ? [kept[reason] as Tally] : [going, source.going])]) {
        tally.sessions++;
        tally.bytes += session.weight * bytesPerWeight;
      }
    }
  }

  const transcripts = listTranscripts(work.settings, store.profile);
  const after = { ...size, usedBytes: size.usedBytes - going.bytes, freeBytes: size.freeBytes + going.bytes };
  const path = store.path;
  return {
    conversations,
    all,
    going,
    emptying,
    kept,
    sources: [...sources.values()].sort((a, b) => b.all.bytes - a.all.bytes),
    transcriptBytes: conversations.flat().reduce((sum, id) => sum + transcriptBytes(transcripts, id), 0),
    storeGainBytes: Math.round(slackBytes(size) + going.bytes),
    size,
    outlook: outlookFor(work, store.profile, path, after, { inPlace: mayReleaseInPlace(work, path) }),
  };
}
