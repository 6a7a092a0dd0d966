import { type Size, sizeOf, slackBytes } from '../../sqlite/size.js';
import type { Work } from '../../work.js';
import { LARGE_MESSAGE_BYTES, largeFinder, readLarge, waitForecast } from '../space/large-messages.js';
import { meansFor, type Outlook, outlookFor } from '../space/outlook.js';
import { weighConversations } from '../store/chains.js';
import { type Conversation, idsOf, pruneHold, type Summary, summarize } from '../store/conversations.js';
import { type Hold, pruneRule, type Selection } from '../store/rule.js';
import { assertUnderstood, type Store } from '../store/store.js';
import { measureTranscripts } from '../store/transcripts.js';
import { namedJudge } from './named.js';

export interface Tally {
  conversations: number;
  sessions: number;
  /** An estimate of their share of the store, indexes included. */
  bytes: number;
}

/** What a prune would do. */
export interface Survey {
  /** The session ids of each conversation that would go. */
  conversations: string[][];
  /** The same conversations, in the same order. Empty if they were not asked for. */
  summaries: Summary[];
  /** The session ids of each conversation that would go, had it anything left to remove. */
  emptied: string[][];
  all: Tally;
  going: Tally;
  /** How many of the conversations going would be emptied, not deleted. */
  emptying: number;
  /** The sessions that stay, by reason. `linked` ones could go, but another of their conversation is held. */
  kept: Partial<Record<Hold, Tally>>;
  /** How many conversations wait for Hermes to stop, if that was asked. They are neither going nor kept. */
  waiting: number;
  sources: { source: string; all: Tally; going: Tally }[];
  transcriptBytes: number;
  /** What would come back from the store itself: the sessions going, and the pages that are free already. */
  storeGainBytes: number;
  size: Size;
  bytesPerWeight: number;
  outlook: Outlook;
}

const none = (): Tally => ({ conversations: 0, sessions: 0, bytes: 0 });

export interface SurveyNeeds {
  /** False saves memory where nobody will read the plan. */
  summaries?: boolean;
  /** Is shown every conversation, kept or not. Its weights are not yet bytes: see `Survey.bytesPerWeight`. */
  visit?(conversation: Conversation): void;
  /** Sets apart, among those that could go, the ones that must wait for Hermes to stop. `visit` is not shown them. */
  findsWaiting?: boolean;
}

/** Reads only. */
export async function survey(
  store: Store,
  selection: Selection,
  work: Work,
  wanted: SurveyNeeds = {},
): Promise<Survey> {
  assertUnderstood(store);
  const [conversations, emptied, summaries]: [string[][], string[][], Summary[]] = [[], [], []];
  const [all, going, kept] = [none(), none(), {} as Survey['kept']];
  const sources = new Map<string, Survey['sources'][number]>();
  let [emptying, waiting] = [0, 0];
  const [largeIn, mustWait] = [largeFinder(store), waitForecast(store, work)];
  const hasToWait = (conversation: Conversation): boolean =>
    summarize(conversation).bytes > LARGE_MESSAGE_BYTES &&
    mustWait(readLarge(store, [...largeIn(idsOf(conversation)).keys()]));
  const judge = namedJudge(selection);
  const scale = await weighConversations(store, pruneRule(store, selection), work, (read) => {
    const conversation = judge(read);
    const hold = pruneHold(conversation);
    const waits = !hold && wanted.findsWaiting && hasToWait(conversation);
    if (waits) waiting++;
    else wanted.visit?.(conversation);
    if (hold === 'emptied') emptied.push(idsOf(conversation));
    if (!hold && !waits) {
      conversations.push(idsOf(conversation));
      if (wanted.summaries !== false) summaries.push(summarize(conversation));
      if (conversation.anchored) emptying++;
    }
    // One of its sessions counts for the conversation: the one that keeps it, or else the one that Hermes lists.
    const { sessions } = conversation;
    const counted =
      sessions.find((session) => session.hold === 'recent' || session.hold === 'filtered') ??
      sessions.find((session) => session.hold) ??
      sessions.find((session) => !session.compressed) ??
      sessions[0];
    for (const session of sessions) {
      const name = String(session.source);
      const source = sources.get(name) ?? { source: name, all: none(), going: none() };
      sources.set(name, source);
      const reason = hold && (session.hold ?? (hold === 'emptied' ? hold : 'linked'));
      if (reason) kept[reason] ??= none();
      for (const tally of [
        all,
        source.all,
        ...(reason ? [kept[reason] as Tally] : waits ? [] : [going, source.going]),
      ]) {
        if (session === counted) tally.conversations++;
        tally.sessions++;
        tally.bytes += session.weight;
      }
    }
  });

  // Only now is the total weight known, and so what a weight comes to in bytes.
  const size = sizeOf(store.db);
  const bySource = [...sources.values()].flatMap((source) => [source.all, source.going]);
  for (const tally of [all, going, ...Object.values(kept), ...bySource]) tally.bytes *= scale;
  for (const summary of summaries) summary.bytes = Math.round(summary.bytes * scale);

  const after = { ...size, usedBytes: size.usedBytes - going.bytes, freeBytes: size.freeBytes + going.bytes };
  const path = store.path;
  return {
    conversations,
    summaries,
    emptied,
    bytesPerWeight: scale,
    all,
    going,
    emptying,
    waiting,
    kept,
    sources: [...sources.values()].sort((a, b) => b.all.bytes - a.all.bytes),
    transcriptBytes: measureTranscripts(work.settings, store.profile, conversations),
    storeGainBytes: Math.round(slackBytes(size) + going.bytes),
    size,
    outlook: outlookFor(work, store.profile, path, after, meansFor(work, store)),
  };
}
