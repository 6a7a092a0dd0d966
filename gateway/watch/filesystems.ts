import { realpathSync } from 'node:fs';
import { remember, type Sample } from '../../core/advisor/history.js';
import { listProfiles, type Profile } from '../../core/home/profiles.js';
import { type Disk, readDisk } from '../../core/system/disk.js';
import { sharesFilesystem } from '../../core/usage/homes.js';
import type { Runtime } from '../host/runtime.js';

/** One reading of a filesystem that holds profiles. Usually there is just the root's. */
export interface Filesystem {
  /** The name of its first profile, which is steadier than a device number. The root's is `default`. */
  key: string;
  profiles: Profile[];
  disk: Disk;
  /** With this reading last. */
  samples: Sample[];
}

/** Reads each filesystem, and adds the reading to its history. */
export function readFilesystems({ settings, journal }: Runtime, now: number, read = readDisk): Filesystem[] {
  const found: Filesystem[] = [];
  for (const profile of listProfiles(settings.root)) {
    const known = found.find(
      ({ profiles: [first] }) => first && sharesFilesystem(realpathSync(first.home), profile.home),
    );
    if (known) {
      known.profiles.push(profile);
      continue;
    }
    const disk = read(profile.home);
    const { freeBytes, freeInodes } = disk;
    const samples = remember(journal.get('samples', profile.name) ?? [], { at: now, freeBytes, freeInodes });
    journal.put('samples', profile.name, samples);
    found.push({ key: profile.name, profiles: [profile], disk, samples });
  }
  return found;
}
