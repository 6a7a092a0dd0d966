import { Refusal } from '../../core/errors.js';
import type { Obstacle } from '../../core/sessions/outlook.js';
import { formatBytes } from '../../core/units.js';
import type { Context, JobCommand, Proposal } from '../command.js';
import { line, type Reply, strong } from '../reply.js';

interface Plan {
  vacuum: boolean;
}

export const sessionsOptimize: JobCommand<Plan> = {
  name: 'sessions optimize',
  summary: "Give the database's unused space back to the disk; no history changes",
  options: [{ name: 'vacuum', summary: 'I have stopped Hermes: rewrite the file, which also shortens it' }],
  scope: 'profile',
  role: 'admin',
  kind: 'job',
  confirms: () => false,

  async plan(context: Context): Promise<Proposal<Plan>> {
    const { planOptimize } = await import('../../core/sessions/optimize.js');
    const { noStore, promise, sizeLine } = await import('./words.js');
    const vacuum = context.flags.includes('vacuum');
    const found = await planOptimize(context, context.profile, vacuum);
    if (!found) return { reply: noStore(context.profile) };
    const { outlook, slackBytes, size } = found;
    if (vacuum && outlook.route === 'none') throw cannotVacuum(outlook.obstacle);

    const estimatedBytes = outlook.route === 'none' ? 0 : slackBytes;
    const blocks = [
      'Merge the search indexes, then return free pages. No history changes.',
      promise(outlook, slackBytes),
      'Merging may free more.',
      sizeLine(size),
    ];
    return {
      plan: { vacuum },
      reply: { blocks, data: { estimatedBytes, laterBytes: slackBytes - estimatedBytes, ...found } },
    };
  },

  async apply({ vacuum }: Plan, context: Context): Promise<Reply> {
    const { optimize } = await import('../../core/sessions/optimize.js');
    const { spaceLines } = await import('./words.js');
    const receipt = await optimize(context, context.profile, { optimize: true, vacuum });
    const stopped = receipt.stopped ? [line`${strong('Stopped early.')} ${receipt.stopped}`] : [];
    return {
      blocks: [...stopped, ...spaceLines(receipt), 'No history changed.'],
      outcome: receipt.stopped ? 'partial' : 'done',
      data: receipt,
    };
  },
};

function cannotVacuum(obstacle: Obstacle): Refusal {
  const cause =
    obstacle.kind === 'room'
      ? `Rewriting the database needs ${formatBytes(obstacle.shortBytes)} more free space. Free that`
      : `The database is in use${obstacle.kind === 'running' ? ` by ${obstacle.who}` : ''}. Stop Hermes`;
  return new Refusal(`${cause} first, or leave out --vacuum.`);
}
