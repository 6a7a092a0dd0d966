/** Counts a hard-linked file once, however many of its names a walk meets. */
import { type Entry, isFolder, type PassBy } from './folder.js';

/** Which of its inode's names an entry is. Bytes count at the first, and are freed only with the last. */
export type Link = 'only' | 'first' | 'another' | 'last';

type Inode = Entry['inode'];

/** Remembers an inode only until its last link is met, so memory follows the links outstanding, not the files. */
export class LinkCounter {
  private readonly devices = new Map<number, LinksLeft>();

  meet(entry: Entry): Link {
    if (entry.links <= 1 || isFolder(entry)) return 'only';
    const inodes = this.inodesOn(entry.device);
    const again = inodes.meetAgain(entry.inode);
    if (!again) inodes.expect(entry.inode, entry.links - 1);
    return again ?? 'first';
  }

  /** What removing an entry would free, after all those before it. They may be gone already, and its count lower. */
  freeable(entry: Entry): number {
    const link = this.inodesOn(entry.device).meetAgain(entry.inode) ?? this.meet(entry);
    return link === 'only' || link === 'last' ? entry.bytes : 0;
  }

  /** Counts the links to inodes that have been met before, and passes them by. */
  passBy(device: number): PassBy {
    const inodes = this.inodesOn(device);
    return (_, inode) => inode !== undefined && inodes.meetAgain(inode) !== undefined;
  }

  private inodesOn(device: number): LinksLeft {
    const inodes = this.devices.get(device) ?? new LinksLeft();
    this.devices.set(device, inodes);
    return inodes;
  }
}

const GROUP_SIZE = 64;
const groupOf = (inode: Inode): Inode => (typeof inode === 'bigint' ? inode : Math.floor(inode / GROUP_SIZE));
const placeOf = (inode: Inode): number => (typeof inode === 'bigint' ? 0 : inode % GROUP_SIZE);

/**
 * By inode: how many links are still to come. A folder's files have neighbouring numbers, so neighbours are kept in
 * groups. One large Map misses the processor's cache at every file, which slows a scan by a fifteenth.
 */
class LinksLeft {
  private readonly groups = new Map<Inode, number[]>();

  expect(inode: Inode, links: number): void {
    const group = this.groups.get(groupOf(inode)) ?? [];
    group[placeOf(inode)] = links;
    this.groups.set(groupOf(inode), group);
  }

  /** Counts one more link, if the inode has been met before. */
  meetAgain(inode: Inode): 'another' | 'last' | undefined {
    const group = this.groups.get(groupOf(inode));
    const left = group?.[placeOf(inode)];
    if (!group || !left) return undefined;
    group[placeOf(inode)] = left - 1;
    if (left > 1) return 'another';
    if (group.every((links) => links === 0)) this.groups.delete(groupOf(inode));
    return 'last';
  }
}
