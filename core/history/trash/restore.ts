/** Brings conversations back from the trash: some by their ids, or all that one job took. */
import { messageOf, Refusal, UsageError } from '../../errors.js';
import type { Profile } from '../../home/profiles.js';
import { LISTED } from '../../sqlite/open.js';
import { formatDate } from '../../units.js';
import type { RootSettings, Work } from '../../work.js';
import { type Maintenance, maintain } from '../space/maintenance.js';
import { isFrom } from '../store/conversations.js';
import { matchId } from '../store/find.js';
import { addOwnPins } from '../store/pins.js';
import { POLICY_PREFIX } from '../store/policies.js';
import { hasColumn } from '../store/schema.js';
import { assertUnderstood, loadTokenizer, type Store } from '../store/store.js';
import { eraseNoted } from './erase.js';
import { whenExpired } from './expired.js';
import { hasUnfinished, type TrashFile, trashFiles, undoFiles } from './files.js';
import { whyTrashIsAway } from './folders.js';
import type { Piece } from './format.js';
import { Inserter } from './insert.js';
import { describeEntry, idsIn, readEntries, scanFile, type TrashEntry, type Trashed } from './list.js';
import { lackTest } from './match.js';
import { assertRoom, flawOf, putBack } from './put-back.js';
import { noRecovery, type Recovery, recover } from './recover.js';

/** Plain JSON. `ids` are whole session ids. */
export type Wanted = { job: string } | { ids: string[] };

export interface Found {
  /** Newest first, which is the order that undoes them: a prune, and then the slimming before it. */
  files: { file: TrashFile; entries: TrashEntry[] }[];
  /** Each child and its parent, where they are in different conversations and one of those is in the trash. */
  links: [string, string][];
  problems: string[];
}

export interface Restored extends Recovery {
  conversations: Trashed[];
  /** Transcript files. */
  filesRestored: number;
  retitled: number;
  /** Transcript files that came back under another name, because theirs was taken. */
  filesRenamed: number;
  /** Slimmed conversations that have lost messages since, so that some originals had nowhere to go. */
  absent: string[];
  /** Those of the conversations that Hermes will not continue. */
  readOnly: string[];
  /** Conversations that stay in the trash until Hermes is stopped, because of one very large message. */
  waitForStop: string[];
  problems: string[];
  stopped?: string;
}

const LINKS_PER_BATCH = 500;
const RETIRED_PREFIX = 'gateway.retired_session.v1.';

/** Turns what was typed, each an id or a unique prefix, into the ids of whole conversations in the trash. */
export function resolveIds(settings: RootSettings, profile: Profile, typed: string[]): string[] {
  const prefixes = typed.map((each) => each.trim().toLowerCase());
  const similar = new Map<string, string[]>();
  // What a prune was deleting for good when it was interrupted can come back too.
  const problems = [...trashFiles(settings, profile), ...undoFiles(settings, profile)].flatMap(
    (file) =>
      scanFile(file, ({ ids }) => {
        for (const id of ids) {
          const lower = id.toLowerCase();
          if (prefixes.some((prefix) => lower.startsWith(prefix)))
            similar.set(id, [...new Set([...(similar.get(id) ?? []), ...ids])]);
        }
      }) ?? [],
  );
  return typed.flatMap((each, index) => {
    const matches = [...similar.keys()].filter((id) => id.toLowerCase().startsWith(prefixes[index] as string));
    if (matches.length === 0 && problems[0]) throw new Refusal(`${problems[0]} No other file holds that id.`);
    if (matches.length === 0) explainAbsence(settings, profile, { id: each });
    // Several ids may be parts of one conversation.
    const first = similar.get(matches[0] ?? '');
    if (first && prefixes[index] && matches.every((id) => first.includes(id))) return first;
    return similar.get(matchId(each, matches, 'in the trash')) ?? [];
  });
}

export function findInTrash(settings: RootSettings, profile: Profile, wanted: Wanted): Found {
  const found: Found = { files: [], links: [], problems: [] };
  const ids = new Set('ids' in wanted ? wanted.ids : []);
  const isWanted = (piece: Piece): boolean => {
    for (const pair of piece.links ?? []) found.links.push(pair);
    return 'job' in wanted || piece.ids.some((id) => ids.has(id));
  };
  const files = trashFiles(settings, profile).filter(({ job }) => !('job' in wanted) || job === wanted.job);
  for (const file of files) {
    const { entries, problem } = readEntries(file, isWanted);
    if (entries.length > 0) found.files.push({ file, entries });
    if (problem && ('job' in wanted || entries.length > 0)) found.problems.push(problem);
  }
  return found;
}

export function findOrRefuse(settings: RootSettings, profile: Profile, wanted: Wanted): Found {
  const found = findInTrash(settings, profile, wanted);
  if (found.files.length + found.problems.length > 0) return found;
  if ('job' in wanted) explainAbsence(settings, profile, wanted);
  const what = 'job' in wanted ? `from job ${wanted.job}` : 'with that id';
  throw new UsageError(`The trash has nothing ${what}. It may be another profile's.`);
}

/** Throws if it is known why the trash does not have something. */
export function explainAbsence(
  settings: RootSettings,
  profile: Profile,
  wanted: { id: string } | { job: string },
): void {
  const [away, at] = [whyTrashIsAway(settings, profile), whenExpired(settings, profile, wanted)];
  if (away) throw new Refusal(away);
  if (at === undefined) return;
  throw new Refusal(
    `Its copy expired from the trash, or was cleared, on ${formatDate(at)}. A backup from before then may have it: see "sessions backups".`,
  );
}

/** One for each conversation, however many files hold some of it. */
export function describeAll(entries: TrashEntry[]): Trashed[] {
  const byKey = new Map<string, Trashed>();
  for (const entry of entries) {
    const [known, described] = [byKey.get(entry.key), describeEntry(entry)];
    if (known) known.bytes += described.bytes;
    else byKey.set(entry.key, described);
  }
  return [...byKey.values()];
}

export function dueEntries(settings: RootSettings, store: Store, { files }: Found): TrashEntry[] {
  return files.flatMap(({ entries }) => entries).filter(lackTest(settings, store));
}

/**
 * The conversations that can be read but not continued. When Hermes deletes a session, it marks the id as retired and
 * drops its policy. It gives no turn beside that marker, or to a local chat without a policy. Its own importer refuses
 * such an id: it never lifts a marker or writes a policy, so we do neither.
 */
export function readOnlyAmong({ db, schema }: Store, entries: TrashEntry[]): string[] {
  if (!schema.tables.has('state_meta')) return [];
  const find = db.prepare(`SELECT 1 FROM state_meta WHERE key ${LISTED}`);
  const hasAny = (keys: string[]): boolean => find.get(JSON.stringify(keys)) !== undefined;
  const isReadOnly = (piece: Piece): boolean => {
    const { ids, policies } = piece;
    if (hasAny(ids.map((id) => RETIRED_PREFIX + id))) return true;
    if (policies) return !hasAny(policies);
    // Older copies do not list their policies.
    const needsPolicy = schema.tables.has('session_admissions') && isFrom(piece, 'local');
    return needsPolicy && !hasAny(ids.map((id) => POLICY_PREFIX + id));
  };
  const pruned = entries.flatMap(({ file, pieces }) => (file.kind === 'slim' ? [] : pieces.slice(-1)));
  return [...new Set(pruned.filter(isReadOnly).map(({ id }) => id))];
}

export async function restore(work: Work, profile: Profile, wanted: Wanted): Promise<Restored> {
  // A wrong id is refused before the store is checked, which can take long.
  const known = hasUnfinished(work.settings, profile) ? undefined : findOrRefuse(work.settings, profile, wanted);
  return maintain(work, profile, { release: false }, async (maintenance) => {
    assertUnderstood(maintenance);
    loadTokenizer(maintenance);
    const restored: Restored = {
      ...noRecovery(),
      conversations: [],
      filesRestored: 0,
      filesRenamed: 0,
      retitled: 0,
      absent: [],
      readOnly: [],
      waitForStop: [],
      problems: [],
    };
    await recover(maintenance, restored);
    await eraseNoted(maintenance);
    const recovered = restored.putBack.length + restored.cutShort.length > 0;
    const found = known ?? (recovered ? findInTrash : findOrRefuse)(work.settings, profile, wanted);
    const owed = dueEntries(work.settings, maintenance, found);
    const total = new Set(owed.map(({ key }) => key)).size;
    assertRoom(
      maintenance,
      owed.flatMap(({ pieces }) => pieces),
    );

    if (!hasColumn(maintenance.schema, 'sessions', 'pinned')) addOwnPins(profile, owed.flatMap(idsIn));

    const changed: TrashEntry[] = [];
    const problems = new Set(found.problems);
    // The originals from an earlier slimming need their conversation first.
    const waiting = new Set<string>();
    let done = 0;
    const next = (): boolean => {
      work.progress({ step: 'Restoring conversations', done: Math.min(done++, total), total });
      return !work.signal.aborted;
    };
    try {
      for (const { file, entries } of found.files) {
        // A newer copy may just have brought back what this one holds. Its files may be missing all the same.
        const lacks = lackTest(work.settings, maintenance);
        const hasMore = (entry: TrashEntry): boolean => !flawOf(entry) && entry.pieces.some(({ files }) => files);
        const chosen = entries.filter((entry) => !waiting.has(entry.key) && (lacks(entry) || hasMore(entry)));
        const result = await putBack(maintenance, file, chosen, { restoring: true, next });
        for (const entry of result.changed) changed.push(entry);
        for (const problem of result.problems) problems.add(problem);
        for (const entry of result.unmatched) restored.absent.push(describeEntry(entry).id);
        for (const entry of result.waiting) {
          waiting.add(entry.key);
          restored.waitForStop.push(describeEntry(entry).id);
        }
        restored.filesRestored += result.files;
        restored.filesRenamed += result.renamed;
        restored.retitled += result.retitled;
      }
      await adoptChildren(maintenance, found);
      if (work.signal.aborted) restored.stopped = 'It was cancelled.';
    } catch (error) {
      restored.stopped = messageOf(error);
    }
    restored.readOnly = readOnlyAmong(maintenance, changed);
    return { ...restored, conversations: describeAll(changed), problems: [...problems] };
  });
}

/** Deleting a session detached its branches and delegates. Either of the two may be the one that has just come back. */
async function adoptChildren(maintenance: Maintenance, { files, links }: Found): Promise<void> {
  const back = new Set(files.flatMap(({ entries }) => entries.flatMap(({ pieces }) => pieces[0]?.ids ?? [])));
  const pairs = links.filter((pair) => pair.some((id) => back.has(id)));
  const inserter = new Inserter(maintenance, false);
  for (let at = 0; at < pairs.length; at += LINKS_PER_BATCH) {
    await maintenance.writer.transaction(() => {
      for (const [child, parent] of pairs.slice(at, at + LINKS_PER_BATCH)) inserter.link(child, parent);
    });
  }
}
