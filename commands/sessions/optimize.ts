import { Refusal } from '../../core/errors.js';
import { optimizeStores, planStores, type StorePlan } from '../../core/history/space/cleaner.js';
import type { SpaceReceipt } from '../../core/history/space/optimize.js';
import type { Obstacle } from '../../core/history/space/outlook.js';
import { formatBytes } from '../../core/units.js';
import type { Applied, Context, JobHandler, Proposal } from '../command.js';
import { line, strong } from '../reply.js';
import { noStore, outcomeOf, promise, sizeLine, spaceData, spaceLines } from './words.js';

interface Plan {
  vacuum: boolean;
  stores: StorePlan;
}

export const sessionsOptimize: JobHandler<Plan> = {
  async plan(context: Context): Promise<Proposal<Plan>> {
    const vacuum = context.flags.includes('vacuum');
    const stores = await planStores(context, { profile: context.profile, vacuum });
    const found = stores.candidates[0]?.found;
    if (!found) return { reply: noStore(context.profile) };
    const { outlook, slackBytes, size } = found;
    if (vacuum && outlook.route === 'none') throw cannotVacuum(outlook.obstacle);

    const estimatedBytes = outlook.route === 'none' ? 0 : slackBytes;
    const blocks = [promise(outlook, slackBytes), 'No history changes.', sizeLine(size)];
    const laterBytes = slackBytes - estimatedBytes;
    const data = { estimatedBytes, laterBytes, storeBytes: size.diskBytes, route: outlook.route };
    return {
      plan: { vacuum, stores },
      estimatedBytes,
      warns: outlook.route === 'vacuum' && outlook.replicated,
      reply: { blocks, data },
    };
  },

  async apply({ vacuum, stores }: Plan, context: Context): Promise<Applied> {
    const done = await optimizeStores(stores, context, { profile: context.profile, vacuum });
    const receipt = done.stores[0] as SpaceReceipt;
    const stopped = receipt.stopped ? [line`${strong('Stopped early.')} ${receipt.stopped}`] : [];
    return {
      blocks: [...stopped, ...spaceLines(receipt), 'No history changed.'],
      outcome: receipt.stopped ? 'partial' : 'done',
      did: outcomeOf(receipt),
      data: spaceData(receipt),
    };
  },
};

function cannotVacuum(obstacle: Obstacle): Refusal {
  if (obstacle.kind === 'snapshot') {
    return new Refusal(
      'A snapshot or a reflinked copy holds the database, so a rewrite would only use more space. Remove that first.',
    );
  }
  const cause =
    obstacle.kind === 'room'
      ? `Rewriting the database needs ${formatBytes(obstacle.shortBytes)} more free space. Free that`
      : `The database is in use${obstacle.kind === 'running' ? ` by ${obstacle.who}` : ''}. Stop Hermes`;
  return new Refusal(`${cause} first, or leave out --vacuum.`);
}
