import { listProfiles } from '../../core/home/profiles.js';
import { type Disk, readDisk } from '../../core/system/disk.js';
import type { Connection, Poster } from '../chat/poster.js';
import type { Station } from '../station.js';

/** The running service. A worker has no chat side. */
export interface Observed {
  station: Station;
  connections?: Connection[];
  poster?: Poster;
}

/** Each profile's filesystem, as it is now. Undefined if the root cannot be read, and empty on a gateway without one. */
export function disksOf({ runtime }: Station): { profile: string; disk: Disk }[] | undefined {
  if (!runtime) return [];
  try {
    return listProfiles(runtime.settings.root).map(({ name, home }) => ({ profile: name, disk: readDisk(home) }));
  } catch {
    return undefined;
  }
}
