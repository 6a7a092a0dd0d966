import { type Entry, isFolder } from '../system/folder.js';

/** Which of its inode's names an entry is. Bytes count at the first, and are freed only with the last. */
export type Link = 'only' | 'first' | 'another' | 'last';

/** Remembers an inode only until its last link is met, so memory follows the links outstanding, not the files. */
export function linkCounter(): (entry: Entry) => Link {
  const devices = new Map<number, Map<Entry['inode'], number>>();
  return (entry) => {
    if (entry.links <= 1 || isFolder(entry)) return 'only';
    const inodes = devices.get(entry.device) ?? new Map<Entry['inode'], number>();
    devices.set(entry.device, inodes);
    const met = (inodes.get(entry.inode) ?? 0) + 1;
    if (met >= entry.links) {
      inodes.delete(entry.inode);
      return 'last';
    }
    inodes.set(entry.inode, met);
    return met === 1 ? 'first' : 'another';
  };
}
