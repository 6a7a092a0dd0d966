import type { Hold } from './rule.js';

export interface Session {
  id: string;
  /** As Hermes's listings show it: for a local chat, its surface. */
  source: string;
  /** 1 if Hermes stores it with the source `local`. */
  local: number;
  title: string | null;
  /** In milliseconds. Null if none of its times is plausible. */
  lastActiveAt: number | null;
  /** The session that this one carries on from, after Hermes compressed it. */
  continues: string | null;
  hold: Hold | null;
  /** 1 if it has not ended. */
  open: number;
  /** 1 if it ended because Hermes compressed it. */
  compressed: number;
  /** 1 if its row must stay: a record that is not ours to delete refers to it, or it is a chat that is still open. */
  referenced: number;
  /** 0 only if it has no messages and no result to trim. In a survey, its share of the store. */
  weight: number;
  /** The part of that weight which a prune would trim from the ledger's results. */
  resultBytes: number;
  /** In a survey, the weight of its row if it has no messages. */
  emptyWeight?: number;
}

/** What Hermes's gateway keeps about sessions outside their own rows. */
export interface Records {
  /** Sessions that make up one local chat, across resets. */
  groups: string[][];
  isRouted(session: Session): boolean;
}

/** Sessions that go together or not at all. */
export interface Conversation {
  sessions: Session[];
  /** Why it stays, if it does. */
  hold?: Hold;
  /** Its messages may go, but its rows must stay for Hermes to retire. */
  anchored: boolean;
  /** The size of its policies. Only a recheck reads that. */
  policyBytes?: number;
}

/** What a person is told of a conversation. Plain JSON. */
export interface Summary {
  /** Its newest session, which is the one that Hermes lists and resumes. */
  id: string;
  title: string | null;
  source: string;
  /** Hermes stores it with the source `local`, and `source` is its surface. */
  local?: true;
  lastActiveAt: number | null;
  /** An estimate of its share of the store, indexes included. */
  bytes: number;
  sessions: number;
}

/** Joins sessions along their links. One that links to a session which is not given is held. */
export function* intoConversations(sessions: Session[], records: Records): Generator<Conversation> {
  const links = linksAmong(sessions, records.groups);
  const grouped = new Set(records.groups.flat());
  const isAnchor = ({ id, referenced }: Session): boolean => referenced > 0 || grouped.has(id);
  // Most sessions stand alone, and need no bookkeeping.
  const linked = new Map(sessions.filter(({ id }) => links.has(id)).map((session) => [session.id, session]));
  const seen = new Set<string>();

  for (const first of sessions) {
    if (seen.has(first.id)) continue;
    if (linked.has(first.id)) seen.add(first.id);
    const members = [first];
    let hold: Hold | undefined;
    for (const member of members) {
      hold ??= member.hold ?? undefined;
      for (const id of links.get(member.id) ?? []) {
        const next = linked.get(id);
        if (!next) hold ??= 'linked';
        else if (!seen.has(id)) members.push(next);
        seen.add(id);
      }
    }
    yield { sessions: members, hold, anchored: members.some(isAnchor) || members.some(records.isRouted) };
  }
}

/** Each session's neighbours, in both directions. */
function linksAmong(sessions: Session[], groups: string[][]): Map<string, string[]> {
  const links = new Map<string, string[]>();
  const link = (a: string, b: string): void => {
    if (!links.get(a)?.push(b)) links.set(a, [b]);
    if (!links.get(b)?.push(a)) links.set(b, [a]);
  };
  for (const { id, continues } of sessions) if (continues !== null) link(id, continues);
  // If one is missing, its neighbours are held. So are all the rest, which stay joined to one of those.
  for (const group of groups) for (const [index, id] of group.entries()) link(id, group[index - 1] ?? id);
  return links;
}

/** Why a prune leaves a conversation, if it does. */
export function pruneHold({ hold, anchored, sessions }: Conversation): Hold | undefined {
  return hold ?? (anchored && sessions.every(({ weight }) => weight === 0) ? 'emptied' : undefined);
}

/** Whether a source, as somebody typed it, is that of a conversation. `local` stands for every local surface. */
export function isFrom({ source, local }: Pick<Summary, 'source' | 'local'>, typed: string): boolean {
  return [source.toLowerCase(), local && 'local'].includes(typed.toLowerCase());
}

export function idsOf(conversation: Conversation): string[] {
  return conversation.sessions.map(({ id }) => id);
}

/** `bytes` is the sum of the sessions' weights, which a survey then scales to the store. */
export function summarize({ sessions }: Conversation): Summary {
  const newestFirst = sessions.toSorted((a, b) => (b.lastActiveAt ?? 0) - (a.lastActiveAt ?? 0));
  const newest = newestFirst[0] as Session;
  const tip = newestFirst.find(({ compressed }) => !compressed) ?? newest;
  return {
    id: tip.id,
    title: tip.title ?? newestFirst.find(({ title }) => title !== null)?.title ?? null,
    source: tip.source,
    ...(tip.local > 0 && { local: true }),
    lastActiveAt: newest.lastActiveAt,
    bytes: sessions.reduce((sum, { weight }) => sum + weight, 0),
    sessions: sessions.length,
  };
}
