import type { Hold } from './rule.js';

export interface Session {
  id: string;
  source: string;
  /** The session that this one carries on from, after Hermes compressed it. */
  continues: string | null;
  hold: Hold | null;
  /** 1 if it ended because Hermes compressed it. */
  compressed: number;
  /** 1 if a record that is not ours to delete refers to it. */
  referenced: number;
  /** 0 only if it has no messages. In a survey, its share of the store. */
  weight: number;
}

/** What Hermes's gateway keeps about sessions outside their own rows. */
export interface Records {
  /** Sessions that make up one local chat, across resets. */
  groups: string[][];
  routed: Set<string>;
}

/** Sessions that go together or not at all. */
export interface Conversation {
  sessions: Session[];
  /** Why it stays, if it does. */
  hold?: Hold;
  /** Its messages may go, but its rows must stay for Hermes to retire. */
  anchored: boolean;
}

/** Joins sessions along their links. One that links to a session which is not given is held. */
export function intoConversations(sessions: Session[], records: Records): Conversation[] {
  const byId = new Map(sessions.map((session) => [session.id, session]));
  const links = new Map<string, string[]>();
  const link = (a: string, b: string): void => {
    for (const [from, to] of [
      [a, b],
      [b, a],
    ] as const) {
      if (!links.get(from)?.push(to)) links.set(from, [to]);
    }
  };
  for (const { id, continues } of sessions) if (continues !== null) link(id, continues);
  const grouped = new Set<string>();
  for (const group of records.groups) {
    const present = group.find((id) => byId.has(id));
    if (present === undefined) continue;
    for (const id of group) {
      grouped.add(id);
      link(present, id);
    }
  }

  const conversations: Conversation[] = [];
  const seen = new Set<string>();
  for (const first of sessions) {
    if (seen.has(first.id)) continue;
    seen.add(first.id);
    const members = [first];
    let hold: Hold | undefined;
    for (const member of members) {
      hold ??= member.hold ?? undefined;
      for (const id of links.get(member.id) ?? []) {
        const next = byId.get(id);
        if (!next) hold ??= 'linked';
        else if (!seen.has(id)) members.push(next);
        seen.add(id);
      }
    }
    const anchored = members.some(({ id, referenced }) => referenced || grouped.has(id) || records.routed.has(id));
    conversations.push({ sessions: members, hold, anchored });
  }
  return conversations;
}

/** Why a prune leaves a conversation, if it does. */
export function pruneHold({ hold, anchored, sessions }: Conversation): Hold | undefined {
  return hold ?? (anchored && sessions.every(({ weight }) => weight === 0) ? 'emptied' : undefined);
}

export function idsOf(conversation: Conversation): string[] {
  return conversation.sessions.map(({ id }) => id);
}
