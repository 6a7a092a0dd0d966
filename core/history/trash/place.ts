/**
 * Chooses the id that each saved message comes back with. Hermes orders a session's messages by id. A message keeps its
 * own where that is free and in order. Otherwise it gets a new one, and so does whatever must come after it.
 */
import { Refusal } from '../../errors.js';
import type { Maintenance } from '../space/maintenance.js';
import { idsIn, isWhole, type TrashEntry } from './list.js';
import { bySession, mergedOrder, pairUp } from './match.js';
import { copyReader, type Message, type Rows, storeReader } from './messages.js';
import { asArray, largeLine, SAVED_LINES, savedValue, tableOf } from './rows.js';

/** Ids are set aside this many at a time. */
const BLOCK = 10_000;
/** The id of no message. */
const NOWHERE = -1;

/** How a conversation's saved messages compare with the store's. */
export interface Examination {
  /** Some are there. */
  begun: boolean;
  hasLarge: boolean;
  /** Absent in the usual case: the store has no message of the conversation, and none with one of its ids. */
  compared?: { saved: Message[]; stored: Message[]; pairs: Map<Message, Message> };
}

export interface Placement {
  /** By saved id, where it differs: the id that the message has or is to get in the store. */
  places: Map<number, number>;
  /** By their ids now, in order: the new ids of the store's messages that must make way first. */
  moves: Map<number, number>;
  /** Some originals of slimmed messages have no message to go back into. */
  unmatched: boolean;
}

export class Placer {
  private readonly fromStore: Rows<string[]>;
  private readonly fromCopy = copyReader();
  private readonly isTaken: (id: number) => boolean;
  private readonly takesAny: (lines: Buffer[]) => boolean;
  private block = { next: 1, last: 0 };

  constructor(private readonly maintenance: Maintenance) {
    const { db } = maintenance;
    const one = db.prepare('SELECT 1 FROM messages WHERE id = ?');
    const any = db.prepare(`SELECT 1 FROM ${SAVED_LINES} CROSS JOIN messages AS m ON m.id = ${savedValue('id')}`);
    this.fromStore = storeReader(maintenance);
    this.isTaken = (id) => one.get(id) !== undefined;
    this.takesAny = (lines) => any.get({ lines: asArray(lines) }) !== undefined;
  }

  /** A store that was made anew has not reached these ids yet, and Hermes could take one while they are coming back. */
  async skipPast(entries: TrashEntry[]): Promise<void> {
    const { db, writer, schema } = this.maintenance;
    if (!schema.tables.has('sqlite_sequence')) return;
    const highest = entries
      .flatMap(({ pieces }) => pieces)
      .reduce((most, piece) => Math.max(most, piece.newestMessage ?? 0), 0);
    const reached = db.prepare<[], number>("SELECT seq FROM sqlite_sequence WHERE name = 'messages'").pluck();
    if (highest <= (reached.get() ?? 0)) return;
    await writer.transaction(() => {
      if (reached.get() === undefined) db.exec("INSERT INTO sqlite_sequence VALUES ('messages', 0)");
      db.prepare("UPDATE sqlite_sequence SET seq = max(seq, ?) WHERE name = 'messages'").run(BigInt(highest));
    });
  }

  /** It only reads. `lines` are the entry's rows. */
  examine(entry: TrashEntry, lines: Iterable<Buffer>): Examination {
    const [stored, originals] = [this.fromStore.messages(idsIn(entry)), entry.file.kind === 'slim'];
    let [hasLarge, isUsual, some]: [boolean, boolean, Buffer[]] = [false, stored.length === 0 && !originals, []];
    for (const line of lines) {
      if (tableOf(line) !== 'messages') continue;
      const rest = largeLine(line)?.rest;
      hasLarge ||= rest !== undefined;
      if (!isUsual || some.push(rest ?? line) < 200) continue;
      [isUsual, some] = [!this.takesAny(some), []];
    }
    if (isUsual && !this.takesAny(some)) return { begun: false, hasLarge };
    const saved = this.fromCopy.messages(entry);
    const pairs = pairUp(saved, stored, originals);
    return { begun: pairs.size > 0, hasLarge, compared: { saved, stored, pairs } };
  }

  async place(entry: TrashEntry, { compared }: Examination): Promise<Placement> {
    const { file } = entry;
    const placement: Placement = { places: new Map(), moves: new Map(), unmatched: false };
    if (!compared) return placement;
    const { places, moves } = placement;
    const { saved, stored, pairs } = compared;
    for (const message of saved) {
      const id = pairs.get(message)?.id ?? (file.kind === 'slim' ? NOWHERE : message.id);
      if (id !== message.id) places.set(message.id, id);
    }
    if (file.kind === 'slim') return { ...placement, unmatched: pairs.size < saved.length };

    const present = bySession(stored);
    for (const [session, own] of bySession(saved)) {
      if (own.every((message) => pairs.has(message))) continue;
      let previous = Number.NEGATIVE_INFINITY;
      for (const each of mergedOrder(own, present.get(session) ?? [], pairs, isWhole(entry))) {
        const { id } = (each.stored ?? each.saved) as Message;
        previous = id > previous && (each.stored || !this.isTaken(id)) ? id : await this.newId(previous);
        if (previous === id) continue;
        if (each.stored) moves.set(id, previous);
        if (each.saved) places.set(each.saved.id, previous);
      }
    }
    return placement;
  }

  /** One that Hermes will not use, because its counter has been moved past it. */
  private async newId(after: number): Promise<number> {
    const { db, writer, schema } = this.maintenance;
    if (this.block.next > this.block.last || this.block.next <= after) {
      const sql = `UPDATE sqlite_sequence SET seq = seq + ${BLOCK} WHERE name = 'messages' RETURNING seq`;
      const last =
        schema.tables.has('sqlite_sequence') &&
        (await writer.transaction(() => db.prepare<[], number>(sql).pluck().get()));
      if (!last) throw new Refusal('Other messages have taken its ids, and this store cannot set new ones aside.');
      this.block = { next: last - BLOCK + 1, last };
    }
    return this.block.next++;
  }
}
