/** One conversation for a person to read, a page at a time, wherever it is. */
import { attempt, UsageError } from '../../errors.js';
import type { Work } from '../../work.js';
import { readableText } from '../store/content.js';
import { matchId } from '../store/find.js';
import type { Message, Rows } from '../trash/messages.js';
import type { Found, History } from './history.js';
import { eachConversation } from './list.js';
import { trashedConversations, withCopies } from './trashed.js';

/** A long message is read in chunks. Both count from 0. */
export interface Position {
  message: number;
  chunk: number;
}

export interface Passage extends Position {
  role: string;
  /** In seconds. */
  timestamp: unknown;
  text: string;
  /** The tools that it calls. */
  calls: string[];
  /** Set for a tool's output of which only this much is shown: the length of all of it. */
  foldedFrom?: number;
}

export interface Page {
  passages: Passage[];
  messages: number;
  earlier?: Position;
  later?: Position;
}

const CHUNK = { characters: 800, lines: 16 };
const FOLDED = { characters: 160, lines: 2 };
/** What a heading and a line's markup take of a page, in characters. */
const OVERHEAD = { passage: 40, line: 16 };

/** What was said, in order. Compaction adds a copy of each message that it keeps, and that is left out. */
export function transcriptOf(reader: Rows<Found>, found: Found): Message[] {
  const compacted = new Map<string, Message>();
  return reader.messages(found).filter((message) => {
    const key = `${message.role} ${message.timestamp}`;
    const twin = compacted.get(key);
    if (!message.active) compacted.set(key, message);
    return message.role !== 'session_meta' && !(twin && twin.read()?.content === message.read()?.content);
  });
}

/** Where a piece that begins at `start` ends: at a line's or a word's end, if there is one in its second half. */
function endOf(text: string, start: number, most: typeof CHUNK): number {
  const piece = text
    .slice(start, start + most.characters)
    .split('\n', most.lines)
    .join('\n');
  if (start + piece.length >= text.length) return text.length;
  const cut = Math.max(piece.lastIndexOf('\n'), piece.lastIndexOf(' '));
  if (text[start + piece.length] === '\n') return start + piece.length + 1;
  return start + (cut > piece.length / 2 ? cut + 1 : piece.replace(/[\ud800-\udbff]$/, '').length);
}

function chunkStarts(text: string): number[] {
  const starts = [0];
  for (let at = endOf(text, 0, CHUNK); at < text.length; at = endOf(text, at, CHUNK)) starts.push(at);
  return starts;
}

export const chunkAt = (text: string, index: number): number =>
  chunkStarts(text).findLastIndex((start) => start <= index);

export interface PageRequest {
  at?: Position;
  /** About how many characters fit. */
  room: number;
  /** Tool output is shown whole. */
  unfolded: boolean;
}

export function pageOf(messages: Message[], { at: asked, room, unfolded }: PageRequest): Page {
  const at = asked ?? { message: 0, chunk: 0 };
  if (at.message > 0 && at.message >= messages.length) throw new UsageError(`It has only ${messages.length} messages.`);
  let last: { index: number; passages: Passage[] } | undefined;
  /** Of a tool's output only the opening is shown, or the chunk that was asked for. */
  const passagesOf = (index: number): Passage[] => {
    if (last?.index === index) return last.passages;
    const { role, timestamp, read } = messages[index] as Message;
    const row = read() ?? {};
    const text = readableText(row.content).trimEnd();
    const common = { message: index, role: String(role), timestamp, calls: [] };
    const starts = chunkStarts(text);
    let passages: Passage[] = starts.map((start, chunk) => ({
      ...common,
      chunk,
      text: text.slice(start, starts[chunk + 1]),
    }));
    if (role === 'tool' && !unfolded) {
      const opening = { ...common, chunk: 0, text: text.slice(0, endOf(text, 0, FOLDED)) };
      const shown = (asked && index === at.message && passages[at.chunk]) || opening;
      passages = [{ ...shown, foldedFrom: shown.text.length < text.length ? text.length : undefined }];
    }
    (passages.at(-1) as Passage).calls = callsIn(row.tool_calls);
    last = { index, passages };
    return passages;
  };
  const costOf = ({ text }: Passage): number =>
    text.length + OVERHEAD.passage + OVERHEAD.line * text.split('\n').length;
  function* walk(step: 1 | -1): Generator<Passage> {
    for (let index = at.message; index >= 0 && index < messages.length; index += step) {
      const own = passagesOf(index).filter(
        ({ chunk }) => index !== at.message || (step > 0 ? chunk >= at.chunk : chunk < at.chunk),
      );
      yield* step > 0 ? own : own.reverse();
    }
  }
  /** What fits from `at` in one direction, and the passage after that. */
  const fill = (step: 1 | -1): [Passage[], Passage?] => {
    const taken: Passage[] = [];
    let left = room;
    for (const passage of walk(step)) {
      left -= costOf(passage);
      if (left < 0 && taken.length > 0) return [taken, passage];
      taken.push(passage);
    }
    return [taken];
  };
  const positionOf = (passage?: Passage): Position | undefined =>
    passage && { message: passage.message, chunk: passage.chunk };
  const [[passages, later], [before]] = [fill(1), fill(-1)];
  return { passages, messages: messages.length, earlier: positionOf(before.at(-1)), later: positionOf(later) };
}

function callsIn(json: unknown): string[] {
  const calls = attempt(() => JSON.parse(String(json)));
  return Array.isArray(calls) ? calls.map((call) => String(call?.function?.name ?? call?.name ?? 'a tool')) : [];
}

/** The one conversation that an id, or the start of one, names in the store or the trash. Undefined if none does. */
export async function findConversation(history: History, work: Work, typed: string): Promise<Found | undefined> {
  const begins = ({ ids }: { ids: string[] }): boolean =>
    ids.some((id) => id.toLowerCase().startsWith(typed.trim().toLowerCase()));
  const stored: Found[] = [];
  await eachConversation(
    history,
    work,
    { place: 'store', filters: {}, ids: [], marks: [] },
    (found) => begins(found) && stored.push(found),
  );
  const known = new Set(stored.flatMap(({ ids }) => ids));
  const all = withCopies(
    stored,
    trashedConversations(history, (piece) => begins(piece) || piece.ids.some((id) => known.has(id))),
  );
  if (all.length <= 1 && typed.trim()) return all[0];
  const id = matchId(
    typed,
    all.flatMap(({ ids }) => ids),
  );
  return all.find(({ ids }) => ids.includes(id));
}
