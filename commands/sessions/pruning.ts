import type { SpaceReceipt } from '../../core/sessions/optimize.js';
import type { Outlook } from '../../core/sessions/outlook.js';
import type { PrunePlan, Removals } from '../../core/sessions/prune.js';
import type { Selection } from '../../core/sessions/rule.js';
import { NEWEST_KNOWN_VERSION } from '../../core/sessions/schema.js';
import { loadTokenizer, type Store } from '../../core/sessions/store.js';
import { type Survey, survey } from '../../core/sessions/survey.js';
import { count, formatBytes, MiB } from '../../core/units.js';
import type { Context, Proposal } from '../command.js';
import { type Block, code, command, line, type Reply, strong } from '../reply.js';
import { describeFilters } from './filters.js';
import { keptLines, number, promise, sourceTable, spaceLines } from './words.js';

/** The plan and the receipt that `sessions prune` and auto-prune share. */

export async function proposePrune(
  store: Store,
  selection: Selection,
  optimize: boolean,
  context: Context,
): Promise<Proposal<PrunePlan> & { plan: PrunePlan; returnsBytes: number }> {
  loadTokenizer(store);
  const found = await survey(store, selection, context);
  const { going, storeGainBytes, transcriptBytes, conversations } = found;
  const { concerns, version } = store.schema;
  const outlook: Outlook = optimize ? found.outlook : { route: 'none', obstacle: { kind: 'setting' } };
  const which = describeFilters(selection.filters, context.now());

  const blocks: Block[] = [];
  if (going.sessions === 0) {
    blocks.push([`Nothing to prune among ${count(found.all.sessions, 'session')} (`, ...which, ').']);
    if (storeGainBytes >= MiB) {
      blocks.push(
        line`${formatBytes(storeGainBytes)} of the database holds nothing: run ${command('sessions optimize')}.`,
      );
    }
  } else {
    blocks.push(
      [...line`Prune ${strong(number(going.sessions))} of ${count(found.all.sessions, 'session')} (`, ...which, ').'],
      promise(outlook, storeGainBytes, transcriptBytes),
      "They leave Hermes's resume and search for good, with their transcript files.",
      ...concerns.map((concern) => line`${strong('Warning:')} ${code(concern)}, so the effect on Hermes is not known.`),
      ...details(found, version),
    );
  }
  blocks.push(...keptLines(found, context.now() - (selection.filters['older-than'] ?? context.now())));
  if (found.kept.archived) blocks.push(line`Add ${code('--include-archived')} to take archived sessions too.`);

  const returnsBytes = transcriptBytes + (outlook.route === 'none' ? 0 : storeGainBytes);
  const estimatedBytes = going.sessions > 0 ? returnsBytes : 0;
  const data = {
    estimatedBytes,
    laterBytes: storeGainBytes + transcriptBytes - estimatedBytes,
    sessions: going.sessions,
    total: found.all.sessions,
    kept: found.kept,
    warnings: concerns,
  };
  return { reply: { blocks, data }, plan: { selection, conversations, concerns, optimize }, returnsBytes };
}

function details({ sources, emptying }: Survey, version: number): Block[] {
  const blocks = sourceTable(sources, 'going');
  if (emptying > 0)
    blocks.push(`${number(emptying)} will stay listed with no messages, because Hermes still refers to them.`);
  if (version > NEWEST_KNOWN_VERSION) {
    blocks.push(`Its schema (${version}) is newer than any this release was tested on (${NEWEST_KNOWN_VERSION}).`);
  }
  return blocks;
}

export function pruneReceipt(receipt: Removals & SpaceReceipt): Reply {
  const { deleted, emptied, skipped, cutShort, files, filesFailed, stopped } = receipt;
  const removed = deleted + emptied;
  const withFiles = files > 0 ? ` and ${count(files, 'transcript file')}` : '';
  const blocks: Block[] = [line`Pruned ${strong(count(removed, 'session'))}${withFiles}.`];
  if (stopped) blocks.push(line`${strong('Stopped early.')} ${stopped}`);
  blocks.push(...spaceLines(receipt, files > 0));
  if (emptied > 0) blocks.push(`${number(deleted)} deleted; ${number(emptied)} emptied, for Hermes to retire.`);
  if (skipped > 0) blocks.push(`Left ${count(skipped, 'session')} that changed after the plan.`);
  for (const id of cutShort)
    blocks.push(
      line`${code(id)} lost only its oldest messages. The next prune finishes it, unless it is in use again.`,
    );
  if (filesFailed > 0)
    blocks.push(`Could not remove ${count(filesFailed, 'transcript file')}: check the folder's permissions.`);
  const troubled = stopped !== undefined || filesFailed > 0 || cutShort.length > 0;
  const outcome = !troubled ? 'done' : removed + files + cutShort.length > 0 ? 'partial' : 'failed';
  return { blocks, outcome, data: { removed, ...receipt } };
}
