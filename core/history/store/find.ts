import { UsageError } from '../../errors.js';
import type { Store } from './store.js';

const EXAMPLES = 3;

/** The one of `ids` that `typed` is, or else the only one that it begins. Letter case counts only where it must. */
export function matchId(typed: string, ids: Iterable<string>, where = 'here'): string {
  const wanted = typed.trim();
  if (wanted === '') throw new UsageError('Give the id of a conversation.');
  const lower = wanted.toLowerCase();
  const similar = new Set<string>();
  for (const id of ids) {
    if (id === wanted) return id;
    if (id.toLowerCase().startsWith(lower)) similar.add(id);
  }
  const whole = [...similar].filter((id) => id.length === wanted.length);
  const [first, ...others] = whole.length === 1 ? whole : [...similar].sort();
  const shown = JSON.stringify(wanted.slice(0, 80));
  if (first === undefined) throw new UsageError(`No conversation ${where} has an id that starts with ${shown}.`);
  if (others.length === 0) return first;
  const examples = [first, ...others].slice(0, EXAMPLES).map((id) => JSON.stringify(id.slice(0, 80)));
  throw new UsageError(`${similar.size} ids start with ${shown}, such as ${examples.join(', ')}. Type more of it.`);
}

/** The session that an id or a unique prefix names. */
export function findSession({ db }: Store, typed: string): string {
  const ids = db
    .prepare<{ typed: string }, string>(
      "SELECT id FROM sessions WHERE typeof(id) = 'text' AND substr(id, 1, length(:typed)) = :typed COLLATE NOCASE",
    )
    .pluck();
  return matchId(typed, ids.all({ typed: typed.trim() }));
}
