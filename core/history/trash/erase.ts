/**
 * Deleting for good also takes a conversation out of every earlier copy. The job first notes what it is to erase, so
 * that whichever job comes next finishes that after a kill.
 */
import { existsSync, statSync, writeFileSync } from 'node:fs';
import { codeOf, messageOf } from '../../errors.js';
import { LISTED } from '../../sqlite/open.js';
import type { Maintenance } from '../space/maintenance.js';
import { hasColumn } from '../store/schema.js';
import { syncStore } from './copy.js';
import { erasingPath, readNote, trashFiles } from './files.js';
import { whyTrashIsAway } from './folders.js';
import { damagedFile } from './format.js';
import { hasMessages } from './messages.js';
import { dropFrom } from './rewrite.js';

const TITLES_PER_BATCH = 500;

/**
 * Takes the noted sessions that have no message in the store out of the trash. The note is then left empty: the store
 * itself is still to be cleared. Gives what went wrong, and then the note keeps those sessions for another try.
 * `own` are this job's own, which a full disk may have kept out of the note.
 */
export async function eraseNoted(maintenance: Maintenance, own?: string[]): Promise<string[]> {
  const { work, profile, db, schema, writer } = maintenance;
  const path = erasingPath(profile);
  const noted = new Set([...readNote(path), ...(own ?? [])]);
  if (noted.size === 0) return [];
  const gone = new Set([...noted].filter((id) => !hasMessages(maintenance, [id])));
  // A session that was emptied keeps its row for Hermes, which finds one of them by its title.
  const titled = hasColumn(schema, 'sessions', 'title') && `FROM sessions WHERE id ${LISTED} AND title <> 'Bot Chat'`;
  const emptied = titled
    ? db
        .prepare<[string], string>(`SELECT id ${titled}`)
        .pluck()
        .all(JSON.stringify([...gone]))
    : [];
  for (let at = 0; at < emptied.length; at += TITLES_PER_BATCH) {
    const untitle = db.prepare(`UPDATE sessions SET title = NULL WHERE id IN (SELECT id ${titled})`);
    await writer.transaction(() => untitle.run(JSON.stringify(emptied.slice(at, at + TITLES_PER_BATCH))));
  }
  // After a power cut, a conversation must not be back in the store without its slimmed originals.
  syncStore(maintenance);

  const [failures, damage]: [string[], string[]] = [[whyTrashIsAway(work.settings, profile) ?? []].flat(), []];
  // A file that is newer than the note was written by a later job, which was asked to keep a copy.
  const notedAt = own || !existsSync(path) ? Number.POSITIVE_INFINITY : statSync(path).mtimeMs;
  for (const file of trashFiles(work.settings, profile).filter((each) => statSync(each.path).mtimeMs <= notedAt)) {
    try {
      if (!dropFrom(file, ({ ids }) => ids.some((id) => gone.has(id)) && !hasMessages(maintenance, ids)))
        damage.push(damagedFile(file.path).message);
    } catch (error) {
      failures.push(`The trash could not be rewritten (${codeOf(error) ?? messageOf(error)}).`);
    }
  }
  if (failures.length === 0 && existsSync(path)) writeFileSync(path, '', { flush: true });
  if (failures[0]) return [`An earlier copy may still be in the trash. ${failures[0]} The next job tries again.`];
  return damage.slice(0, 1).map((problem) => `${problem} Its damaged part may still hold some of the text.`);
}
