import { closest, distance } from 'fastest-levenshtein';

/** ` Did you mean "x"?` for a near miss or a word cut short, and otherwise nothing. A typo is never acted on. */
export function didYouMean(typed: string, known: string[], prefix = ''): string {
  const nearest = known.length > 0 ? closest(typed, known) : undefined;
  const isNear = nearest && distance(typed, nearest) <= Math.max(2, nearest.length / 4);
  const [longer, another] = known.filter((name) => name.startsWith(typed));
  const meant = isNear ? nearest : !another && longer;
  return meant ? ` Did you mean "${prefix}${meant}"?` : '';
}
