import { isContentMerged } from './merged.js';
import type { Repository } from './repository.js';

/** Where else a commit's work is: in the trunk as it stands, in the trunk by content, on a remote, or nowhere. */
export type Standing = 'ancestor' | 'content' | 'pushed' | 'unique';

export async function standingOf({ git, trunk }: Repository, head: string): Promise<Standing> {
  if (trunk) {
    const base = (await git(['merge-base', head, trunk.commit], { mayFindNothing: true })).trim();
    if (base === head) return 'ancestor';
    if (base && (await isContentMerged(git, base, head, trunk.commit))) return 'content';
  }
  return (await git(['rev-list', '--max-count=1', head, '--not', '--remotes', '--'])) === '' ? 'pushed' : 'unique';
}
