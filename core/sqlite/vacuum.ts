import { dirname } from 'node:path';
import { MiB } from '../units.js';
import { connect } from './open.js';
import type { Size } from './size.js';

/** A temporary copy, the same again in the log, and any holes that writing it back fills in. */
export function vacuumRoomBytes({ usedBytes, fileBytes, diskBytes, logBytes }: Size): number {
  const holeBytes = Math.max(0, fileBytes - (diskBytes - logBytes));
  return 2.05 * usedBytes + Math.min(usedBytes, holeBytes) + 4 * MiB;
}

/**
 * Rewrites the database into its own file, which shortens it. The exclusive connection fails if any process has it
 * open in WAL mode, even one in another container.
 */
export function vacuum(path: string): void {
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
