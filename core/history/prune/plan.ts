import { readPolicy } from '../../home/policy.js';
import type { Profile } from '../../home/profiles.js';
import type { Work } from '../../work.js';
import {
  type ChangePlan,
  type Forecast,
  forecast,
  keepsCopy,
  type NotUnderstood,
  notUnderstood,
  type PlanRequest,
} from '../plan.js';
import { type Conversation, pruneHold, type Summary, summarize } from '../store/conversations.js';
import type { Hold, Selection } from '../store/rule.js';
import { NEWEST_KNOWN_VERSION } from '../store/schema.js';
import { loadTokenizer, readStore, type Store } from '../store/store.js';
import { findTranscripts, hasFiles, measureSpills, transcriptBytes } from '../store/transcripts.js';
import { copyBytesOf } from '../trash/copy.js';
import { estimateCopy } from '../trash/estimate.js';
import { hasUnfinished } from '../trash/files.js';
import { findNamed } from './named.js';
import { type Survey, survey } from './survey.js';

export interface PruneRequest extends PlanRequest {
  selection: Selection;
  /** Ids or their beginnings, as typed. If there are any, they become `selection.named`. */
  ids?: string[];
  /** Gives `survey.summaries`, which takes memory. */
  listsAll?: boolean;
}

export interface PrunePlan extends ChangePlan {
  selection: Selection;
  /** Those of its sessions that had not ended. */
  open: string[];
  /** The named conversations of which the store has no message, and the trash a copy. Only deleting for good takes them. */
  trashOnly: (Summary & { ids: string[] })[];
  /** How many at the end of `conversations` were emptied before, and are there only for their files. */
  onlyFiles: number;
  /** The sources that it takes from. */
  sources: string[];
  /** The conversations that were named, and that it leaves. */
  held: Held[];
}

export interface Held {
  id: string;
  hold: Hold;
}

export interface PruneForecast extends Forecast<PrunePlan> {
  survey: Survey;
  largest?: Summary;
  newest?: Summary;
  /** The same as `plan.held`, with their titles. */
  held: (Summary & Held)[];
  /** Why transcript files must stay, if they must. */
  filesStay?: string;
  /** An earlier job was interrupted. What it left half done is put back first. */
  interrupted: boolean;
  /** The store's schema version, if it is newer than any that this release knows. */
  newerSchema?: number;
}

/** It only reads. Undefined if there is no store. */
export function planPrune(
  work: Work,
  profile: Profile,
  request: PruneRequest,
): Promise<PruneForecast | NotUnderstood | undefined> {
  return readStore<PruneForecast | NotUnderstood>(
    profile,
    (store) => notUnderstood(store.schema, request) ?? planIn(store, work, request),
  );
}

async function planIn(store: Store, work: Work, request: PruneRequest): Promise<PruneForecast> {
  const { settings } = work;
  const { profile, schema } = store;
  const { ids = [], listsAll = false } = request;
  const { named: byId, trashOnly = [] } = ids.length > 0 ? await findNamed(store, work, ids) : {};
  const selection = byId ? { ...request.selection, named: byId } : request.selection;
  const [optimize, trash] = [
    readPolicy(settings, profile).vacuumAfterPrune,
    keepsCopy(settings, profile, request.copy),
  ];
  loadTokenizer(store);

  const open: string[] = [];
  const [named, held] = [new Set(selection.named?.ids), [] as PruneForecast['held']];
  let largest: Summary | undefined;
  let newest: Summary | undefined;
  const visit = (conversation: Conversation): void => {
    if (!conversation.hold) for (const session of conversation.sessions) if (session.open) open.push(session.id);
    const hold = pruneHold(conversation);
    const isTrashOnly =
      hold === 'emptied' && trashOnly.some(({ ids }) => ids.includes(conversation.sessions[0]?.id ?? ''));
    if (hold && !isTrashOnly && conversation.sessions.some(({ id }) => named.has(id)))
      held.push({ ...summarize(conversation), hold });
    if (hold) return;
    const summary = summarize(conversation);
    if (!largest || summary.bytes > largest.bytes) largest = summary;
    if (!newest || (summary.lastActiveAt ?? 0) > (newest.lastActiveAt ?? 0)) newest = summary;
  };
  const found = await survey(store, selection, work, {
    summaries: listsAll || named.size > 0,
    visit,
    findsWaiting: true,
  });
  for (const summary of new Set([largest, newest])) {
    if (summary) summary.bytes = Math.round(summary.bytes * found.bytesPerWeight);
  }

  // Hermes's own clear, or a kill, can leave the files of a conversation that has no messages. With no such
  // conversation, any other shows whether the folder may be touched.
  const left = findTranscripts(settings, profile, found.emptied[0] ? found.emptied : found.conversations.slice(0, 1));
  const onlyFiles = found.emptied.filter((ids) => hasFiles(left, ids));
  const conversations = onlyFiles.length > 0 ? found.conversations.concat(onlyFiles) : found.conversations;
  const ownBytes = onlyFiles.reduce((sum, ids) => sum + transcriptBytes(left, ids), found.transcriptBytes);
  const spills = await measureSpills(store, work, found.conversations);
  const copy = trash && conversations.length > 0 ? await estimateCopy(store, work, conversations, ownBytes) : undefined;
  if (copy) for (const file of spills.files) copy.bytes += copyBytesOf(file);

  const interrupted = hasUnfinished(settings, profile);
  // One that is pinned stays in the trash too.
  const free = trashOnly.filter(({ ids }) => !held.some(({ id }) => ids.includes(id)));
  const draft = {
    selection,
    conversations,
    open,
    trashOnly: free,
    onlyFiles: onlyFiles.length,
    sources: found.sources.flatMap(({ source, going }) => (going.conversations > 0 ? source : [])),
    held: held.map(({ id, hold }) => ({ id, hold })),
    concerns: schema.concerns,
    optimize,
    trash,
    waiting: found.waiting,
  };
  const bytes = { storeBytes: found.storeGainBytes, fileBytes: ownBytes + spills.bytes };
  return {
    ...forecast(store, work, draft, { ...bytes, outlook: found.outlook, copy, interrupted }),
    survey: found,
    largest,
    newest,
    held,
    filesStay: left.obstacle,
    interrupted,
    newerSchema: schema.version > NEWEST_KNOWN_VERSION ? schema.version : undefined,
  };
}

/** The plan as it is applied once the user has said `for-good`: it keeps no copy, and erases the earlier ones. */
export function forGood(plan: PrunePlan): PrunePlan {
  const { conversations, onlyFiles, trashOnly } = plan;
  const erases = [
    ...conversations.slice(0, conversations.length - onlyFiles),
    ...trashOnly.map(({ ids }) => ids),
  ].flat();
  return { ...plan, trash: false, erases };
}
