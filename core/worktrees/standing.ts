import { type Git, records } from './git.js';
import { changesIn, isContentMerged, versionsIn } from './merged.js';
import type { Repository } from './repository.js';

/** Where else a commit's work is: in the trunk as it stands, in the trunk by content, on a remote, or nowhere. */
export type Standing = 'ancestor' | 'content' | 'pushed' | 'unique';

type Parents = Map<string, string[]>;

/** Answers for any of `heads`. Starting git is most of the cost, so what can be asked for all of them is asked once. */
export async function standings(
  { git, trunk }: Repository,
  heads: string[],
): Promise<(head: string) => Promise<Standing>> {
  const unpushed = await commitsBeyond(git, heads, '--remotes');
  const unmerged = (head: string): Standing => (unpushed.has(head) ? 'unique' : 'pushed');
  if (!trunk) return async (head) => unmerged(head);

  const ahead = await commitsBeyond(git, heads, trunk.commit);
  const bases = new Map<string, string>();
  for (const head of heads.filter((commit) => ahead.has(commit))) {
    const base = await forkPoint(git, head, trunk.commit, ahead);
    if (base) bases.set(head, base);
  }
  const changes = await changesIn(
    git,
    [...bases].map(([head, base]) => `${head} ${base}`),
  );
  const versions = bases.size > 0 ? await versionsIn(git, trunk.commit) : new Map();
  return async (head) => {
    if (!ahead.has(head)) return 'ancestor';
    const range = `${bases.get(head)}..${trunk.commit}`;
    return (await isContentMerged(git, changes.get(head) ?? [], versions, range)) ? 'content' : unmerged(head);
  };
}

/** The commits that `tips` reach and `limit` does not. */
async function commitsBeyond(git: Git, tips: string[], limit: string): Promise<Parents> {
  const output = await git(['rev-list', '--parents', '--stdin', '--not', limit, '--'], {
    input: `${tips.join('\n')}\n`,
  });
  return new Map(
    records(output)
      .map((record) => record.split(' '))
      .map(([commit = '', ...parents]) => [commit, parents]),
  );
}

/** Undefined if the two have no commit in common. Git is asked only where the branch holds a merge. */
async function forkPoint(git: Git, head: string, trunk: string, ahead: Parents): Promise<string | undefined> {
  let commit: string | undefined = head;
  while (commit && ahead.has(commit)) {
    const parents: string[] = ahead.get(commit) ?? [];
    if (parents.length > 1)
      return (await git(['merge-base', head, trunk], { mayFindNothing: true })).trim() || undefined;
    commit = parents[0];
  }
  return commit;
}
