import { removals } from '../../core/cleaner.js';
import type { ReadCommand } from '../command.js';
import { joinWords } from '../input/words.js';
import { command, line } from '../reply.js';
import { planFor, pruneArgv, SELECTION } from './selection.js';
import { planReply } from './verdicts.js';

export const worktreeList: ReadCommand = {
  name: 'worktree list',
  summary: 'Show each git worktree, and whether it can go',
  ...SELECTION,
  scope: 'root',
  role: 'viewer',
  kind: 'read',

  async run(context) {
    const plan = await planFor(context);
    const reply = planReply(plan);
    if (removals(plan).length === 0) return reply;
    const argv = pruneArgv(context);
    return {
      ...reply,
      footer: [...(reply.footer ?? []), '', line`To go ahead, run ${command(joinWords(argv))}`],
      offers: [{ label: 'Prune worktrees', argv }],
    };
  },
};
