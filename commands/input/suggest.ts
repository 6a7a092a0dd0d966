import { closest, distance } from 'fastest-levenshtein';

/** ` Did you mean "x"?` for a near miss, and otherwise nothing. A typo is never acted on. */
export function didYouMean(typed: string, known: string[], prefix = ''): string {
  const nearest = known.length > 0 ? closest(typed, known) : undefined;
  if (!nearest || distance(typed, nearest) > Math.max(2, nearest.length / 4)) return '';
  return ` Did you mean "${prefix}${nearest}"?`;
}
