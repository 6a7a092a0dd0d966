/** A conversation's rows: those in the store, with what the trash has of it laid over them. */
import { isWhole, type TrashEntry } from '../trash/list.js';
import { bySession, mergedOrder, pairUp } from '../trash/match.js';
import { copyReader, type Message, type Row, type Rows, storeReader } from '../trash/messages.js';
import type { Found, History } from './history.js';

/** Sessions come oldest first. The messages of one are together, in the order that a restore would give them. */
export function rowReader(history: History): Rows<Found> {
  const [store, fromCopy] = [history.store && storeReader(history.store), copyReader(history.problems)];
  const copiesOf = ({ copies }: Found, slim: boolean): TrashEntry[] =>
    copies.filter(({ file }) => (file.kind === 'slim') === slim);

  const sessions = (found: Found): Row[] => {
    // Oldest first, so that a later copy has the last word.
    const rows = [
      ...(store?.sessions(found.ids) ?? []),
      ...copiesOf(found, false).reverse().flatMap(fromCopy.sessions),
    ];
    const distinct = new Map(rows.map((row) => [row.id, row]));
    return [...distinct.values()].sort((a, b) => Number(a.started_at) - Number(b.started_at));
  };
  const messages = (found: Found): Message[] => {
    const all = bySession(store?.messages(found.ids) ?? []);
    for (const copy of [...copiesOf(found, false), ...copiesOf(found, true)]) {
      const originals = copy.file.kind === 'slim';
      for (const [session, saved] of bySession(fromCopy.messages(copy))) {
        const known = all.get(session) ?? [];
        const merged = mergedOrder(saved, known, pairUp(saved, known, originals), isWhole(copy));
        const chosen = merged.map(({ saved, stored }) =>
          stored && saved && originals ? { ...stored, read: saved.read } : (stored ?? saved),
        );
        all.set(session, chosen as Message[]);
      }
    }
    const order = found.ids.length > 1 ? sessions(found).map(({ id }) => id) : [];
    return [...all].sort(([a], [b]) => order.indexOf(a) - order.indexOf(b)).flatMap(([, own]) => own);
  };
  return { sessions, messages };
}
