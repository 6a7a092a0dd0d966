import { type Item, removals, totalBytes } from '../core/cleaner.js';
import { applyOrphans, type OrphanPlan, planOrphans, unseenInstalls } from '../core/cleaners/installs/orphans.js';
import { UsageError } from '../core/errors.js';
import { lessHeld } from '../core/system/freed.js';
import { measure } from '../core/system/measure.js';
import { refuseIfReadOnly } from '../core/system/remove.js';
import { count, formatBytes, parseDuration } from '../core/units.js';
import { byReason, checkoutName, freedLine, largestFirst, listed, outcomeOf, unseenBlocks } from './cleaning.js';
import type { Context, JobHandler } from './command.js';
import { candidateJson, receiptJson } from './json.js';
import { type Block, code, line, strong } from './reply.js';

export const pmGc: JobHandler<OrphanPlan> = {
  async plan(context) {
    const since = unusedSince(context);
    refuseIfReadOnly(context.settings.root);
    const plan = await planOrphans(context, since, context.appliesAtOnce);
    const going = largestFirst(removals(plan));
    const kept = keptBlocks(plan, context);
    if (going.length === 0) {
      const blocks = ['Nothing to remove.', ...kept];
      return {
        reply: {
          blocks,
          footer: [closing('Removed', 0, 0)],
          data: { ...planJson(plan), freedBytes: 0, releasedBytes: 0 },
        },
      };
    }
    const unseen = going.filter(({ checkout }) => checkout.state === 'unseen');
    plan.estimatedBytes = lessHeld(plan.estimatedBytes, going);
    const blocks = [
      line`Would free up to ${strong(formatBytes(plan.estimatedBytes))}:`,
      // What is confirmed on age alone is listed in full: only the user can tell whether those checkouts are gone.
      ...listed(
        [...unseen, ...going.filter((install) => !unseen.includes(install))],
        (install) => line`• ${code(checkoutName(install, context))} (${formatBytes(install.bytes)}): ${install.reason}`,
        unseen.length + (context.flags.includes('all') ? going.length : 2),
      ),
      ...(unseen.length > 0 ? [UNSEEN_WARNING] : []),
      ...kept,
    ];
    const footer = [closing('Would remove', going.length - unseen.length, unseen.length)];
    return { plan, estimatedBytes: plan.estimatedBytes, reply: { blocks, footer, data: planJson(plan) } };
  },

  async apply(plan, context) {
    const limit = context.flags.includes('all') ? Number.POSITIVE_INFINITY : 1;
    const receipt = await applyOrphans(plan, context);
    const [failed, skipped] = [await whatIsLeftOf(receipt.failed), await whatIsLeftOf(receipt.skipped)];
    const done = new Set(receipt.done.map((item) => item.name));
    const unseen = plan.candidates.filter(({ name, checkout }) => done.has(name) && checkout.state === 'unseen').length;
    return {
      blocks: [
        freedLine(receipt.releasedBytes, context),
        ...byReason('Could not remove (run this again once the cause is fixed):', failed, context, limit),
        ...byReason('Skipped:', skipped, context, limit),
        ...keptBlocks(plan, context),
      ],
      footer: [closing('Removed', done.size - unseen, unseen)],
      outcome: outcomeOf(receipt, context.signal),
      did: receipt,
      data: {
        ...receiptJson({ ...receipt, skipped, failed }),
        // A plan that is applied unread has no sizes.
        done: receipt.done.map(({ name, reason }) => ({ name, reason })),
      },
    };
  },
};

function planJson({ estimatedBytes, candidates }: OrphanPlan): object {
  return {
    estimatedBytes,
    candidates: candidates.map((each) => ({ ...candidateJson(each), checkout: each.checkout.path })),
  };
}

const UNSEEN_WARNING =
  'A checkout that cannot be seen from here may still exist in a container or on an unmounted disk. ' +
  'Hermes would have to install its dependencies again there.';

async function whatIsLeftOf(items: Item[]): Promise<Item[]> {
  const { each } = await measure(items.map(({ name }) => name));
  return items.map((item, index) => ({ ...item, bytes: each[index]?.bytes ?? 0 }));
}

function unusedSince({ values, now }: Context): number | undefined {
  const age = values['unused-for'];
  if (age === undefined) return undefined;
  const ms = parseDuration(age, '--unused-for');
  if (ms === 0) throw new UsageError('--unused-for takes an age above zero, such as 14d.');
  return now() - ms;
}

/** In brief: the one thing that holds back most. An install in daily use is no news. */
function keptBlocks(plan: OrphanPlan, context: Context): Block[] {
  const unseen = unseenInstalls(plan);
  const others = plan.candidates.filter((install) => install.verdict === 'keep' && !unseen.includes(install));
  if (context.flags.includes('all')) {
    return [...byReason('Kept:', others, context, Infinity), ...unseenBlocks(unseen, context, Infinity)];
  }
  const held = others.filter(({ checkout }) => checkout.state !== 'live');
  const [byHold, byCheckout] = [byReason('Kept:', held, context, 1), unseenBlocks(unseen, context, 1)];
  if (held.length === 0 || unseen.length === 0) return [...byHold, ...byCheckout];
  const [first, rest] = totalBytes(held) > totalBytes(unseen) ? [byHold, unseen] : [byCheckout, held];
  return [...first, line`${code('--all')} lists ${rest.length} more.`];
}

function closing(verb: string, deleted: number, unseen: number): string {
  const also = unseen > 0 ? `, and ${unseen.toLocaleString('en-US')} long unused` : '';
  return `${verb} ${count(deleted, 'install state of a deleted checkout', 'install states of deleted checkouts')}${also}.`;
}
