import { Refusal } from '../../core/errors.js';
import { findHermes, hermesArguments, planConversion, runConversion } from '../../core/history/space/convert.js';
import { measureRemoval } from '../../core/system/freed.js';
import { formatBytes } from '../../core/units.js';
import type { Applied, Context, JobHandler, Proposal } from '../command.js';
import { type Block, code, command, line, strong } from '../reply.js';
import { noStore } from './words.js';

interface Plan {
  vacuum: boolean;
}

const THEN_OPTIMIZE = line`There is no room to rewrite the file, so run ${command('sessions optimize')} afterwards to get the space.`;

export const sessionsOptimizeStorage: JobHandler<Plan> = {
  async plan(context: Context): Promise<Proposal<Plan>> {
    const found = await planConversion(context, context.profile);
    if (!found) return { reply: noStore(context.profile) };
    const { needed, gainBytes, vacuum, shortBytes, running } = found;
    const data = { estimatedBytes: vacuum && !found.held ? gainBytes : 0, needed, gainBytes, shortBytes };
    if (!needed)
      return { reply: { blocks: ['The search index already has the compact layout. Nothing to do.'], data } };

    const gain = line`The compact search index would save about ${strong(formatBytes(gainBytes))}. No history changes.`;
    if (found.hermesTooOld) {
      const update = line`This version of Hermes cannot shrink its search index. Update it first, with ${code('hermes update')}.`;
      return { reply: { blocks: [update, gain], data: { ...data, estimatedBytes: 0 }, outcome: 'failed' } };
    }
    const first: Block[] = [];
    if (shortBytes > 0) {
      first.push(line`It needs ${formatBytes(shortBytes)} more free space. Try ${command('reclaim')} first.`);
    }
    if (found.held) first.push('A snapshot holds the database, so nothing would come back. Remove that first.');
    if (running) first.push(line`Stop Hermes first: the database is in use by ${code(running)}.`);
    if (!findHermes(context.settings.hermesBin)) {
      first.push(
        line`Only Hermes can do this, and it is not installed here. Where it is, run ${code(await byHand(context, vacuum))}`,
      );
    }
    const blocks = [gain, ...first, ...(vacuum || shortBytes > 0 ? [] : [THEN_OPTIMIZE])];
    if (first.length > 0) return { reply: { blocks, data, outcome: 'failed' } };
    return {
      reply: { blocks: [...blocks, 'Keep Hermes stopped until it is done.'], data },
      plan: { vacuum },
      estimatedBytes: data.estimatedBytes,
    };
  },

  async apply({ vacuum }: Plan, context: Context): Promise<Applied> {
    const { profile, settings } = context;
    const [bin, now] = [findHermes(settings.hermesBin), await planConversion(context, profile)];
    if (!bin || !now?.needed || now.running || now.held || now.shortBytes > 0 || (vacuum && !now.vacuum)) {
      throw new Refusal('Things have changed since the plan. Run sessions optimize-storage again to see how.');
    }
    const freed = measureRemoval(profile.home);
    let problem = await runConversion(context, profile, bin, vacuum);
    const freedBytes = await freed();
    const did = { releasedBytes: Math.max(0, freedBytes), freedBytes };
    if (!problem && (await planConversion(context, profile))?.needed) problem = 'left the old layout in place';
    if (problem) {
      const blocks = [
        `Hermes ${problem}.`,
        line`To try again and see its output, run ${code(await byHand(context, vacuum))}`,
      ];
      return { blocks, outcome: 'failed', did, data: { freedBytes } };
    }
    const done = line`The search index is now compact. Freed ${strong(formatBytes(Math.max(0, freedBytes)))}. Hermes can be started again.`;
    return { blocks: vacuum ? [done] : [done, THEN_OPTIMIZE], did, data: { freedBytes } };
  },
};

async function byHand({ profile }: Context, vacuum: boolean): Promise<string> {
  return ['hermes', ...hermesArguments(profile, vacuum)].join(' ');
}
