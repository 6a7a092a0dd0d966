/** The places that hold a profile's conversations. Whatever lists, reads or exports one is written over a `History`. */
import { messageOf } from '../../errors.js';
import { type Profile, storePath } from '../../home/profiles.js';
import { explain } from '../../sqlite/refusals.js';
import type { RootSettings, Work } from '../../work.js';
import type { Summary } from '../store/conversations.js';
import { assertUnderstood, hasStore, openStore, type Store } from '../store/store.js';
import { type TrashFile, trashFiles } from '../trash/files.js';
import { whyTrashIsAway } from '../trash/folders.js';
import type { TrashEntry } from '../trash/list.js';

export interface History {
  settings: RootSettings;
  store?: Store;
  /** Newest first. */
  trashFiles: TrashFile[];
  /** What could not be read. Reading adds to it, and goes on with the rest. */
  problems: Set<string>;
}

/** A conversation, wherever it is. */
export interface Found extends Summary {
  /** All of its sessions. */
  ids: string[];
  /** What the trash has of it that the store lacks, newest first. */
  copies: TrashEntry[];
}

/**
 * Opens a profile's history for the length of one call. With `withTrash`, a store that cannot be opened is only one
 * of the problems: the trash matters most when the store is broken.
 */
export async function readHistory<T>(
  work: Work,
  profile: Profile,
  withTrash: boolean,
  read: (history: History) => Promise<T>,
): Promise<T> {
  const history: History = { settings: work.settings, trashFiles: [], problems: new Set() };
  try {
    if (withTrash) history.trashFiles = trashFiles(work.settings, profile);
    const away = withTrash && whyTrashIsAway(work.settings, profile);
    if (away) history.problems.add(away);
  } catch (error) {
    history.problems.add(`The trash cannot be read: ${messageOf(error)}`);
  }
  try {
    history.store = hasStore(profile) ? openStore(profile) : undefined;
    if (history.store) assertUnderstood(history.store);
  } catch (error) {
    history.store?.db.close();
    history.store = undefined;
    if (!withTrash) throw error;
    history.problems.add(messageOf(error));
  }
  try {
    return await read(history);
  } catch (error) {
    throw explain(error, storePath(profile));
  } finally {
    history.store?.db.close();
  }
}
