import { dirname } from 'node:path';
import { isOpenElsewhere } from '../system/flock.js';
import { MiB } from '../units.js';
import { connect } from './open.js';
import { isBusy } from './refusals.js';
import type { Size } from './size.js';

/** A temporary copy, the same again in the log, and any holes that writing it back fills in. */
export function vacuumRoomBytes({ usedBytes, fileBytes, diskBytes, logBytes }: Size): number {
  const holeBytes = Math.max(0, fileBytes - (diskBytes - logBytes));
  return 2.05 * usedBytes + Math.min(usedBytes, holeBytes) + 4 * MiB;
}

/**
 * Rewrites the database into its own file, which shortens it. It does nothing, and gives false, if any process has it
 * open, even one in another container. The exclusive connection shows that too, but only in WAL mode.
 */
export function vacuum(path: string): boolean {
  if (isOpenElsewhere(path)) return false;
  try {
    rewrite(path);
    return true;
  } catch (error) {
    if (isBusy(error)) return false;
    throw error;
  }
}

function rewrite(path: string): void {
  const db = connect(path, 'exclusive');
  try {
    // The copy goes beside the database, where the room was measured, and not into memory or /tmp.
    db.pragma('temp_store = FILE');
    db.pragma(`temp_store_directory = '${dirname(path).replaceAll("'", "''")}'`);
    db.exec('VACUUM');
    db.pragma('wal_checkpoint(TRUNCATE)');
  } finally {
    // The setting is the whole process's.
    db.pragma("temp_store_directory = ''");
    db.close();
  }
}
