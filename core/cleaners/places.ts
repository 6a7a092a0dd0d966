/** Where in a home a kind of leftover lies, and the rule that judges what is found there. */
import type { Limits } from '../cleaner.js';
import type { Profile } from '../home/profiles.js';
import { isFile, isFolder } from '../system/folder.js';
import { entriesIn, type PathEntry } from '../system/tree.js';
import type { Work } from '../work.js';
import type { Guard } from './guard.js';
import type { Verdict } from './sweep.js';

/** A pattern has `*`, `{a,b}`, `<n>` for a number and `<stamp>` for a time. In a folder, `**` is any depth. */
export interface Place {
  /** A pattern for the folders, from a profile's home. */
  folder: string;
  /** A pattern for the entries in each. */
  name: string;
  /** Regular files, if absent. A symlink is never taken. */
  type?: 'folder' | 'any';
  /** Each entry is a database. Its `-wal`, `-shm` and `-journal` are counted with it, and go with it. */
  sidecars?: boolean;
  rule: PlaceRule;
  /** Frees an entry in another way than by removing it. It may still keep it. */
  clear?(found: PathEntry, pass: Pass): Promise<Verdict>;
  /** Set if it is cleared even while it is open: the bytes of it that stay. */
  tailBytes?(pass: Pass): number;
}

/** One plan, or one applying of a plan, over all profiles. */
export interface Pass {
  work: Work;
  limits: Limits;
  guard: Guard;
  /** For an outline: slow checks are taken to pass. */
  quick: boolean;
  warnings: Set<string>;
  /** Makes something at most once in this pass. */
  once<T>(make: (pass: Pass) => T): T;
}

/** One folder of a place, as a rule sees it. */
export interface Folder extends Pass {
  profile: Profile;
  path: string;
  /** Lists the place's entries in it again. */
  list(): Iterable<PathEntry>;
}

/** Gives undefined for an entry that is not of this kind after all. */
export type Judge = (found: PathEntry) => Verdict | undefined | Promise<Verdict | undefined>;

/** Is called once for each folder that has an entry. Whatever it or its judge throws keeps the entry. */
export type PlaceRule = (folder: Folder) => Judge | Promise<Judge>;

const TOKENS: Record<string, string> = {
  '/**': '(?:/[^/]+)*',
  '*': '[^/]*',
  '{': '(?:',
  ',': '|',
  '}': ')',
  '.': '\\.',
  '<n>': '\\d+',
  // A time that Hermes wrote, with any counter or digest after it. It starts with a digit.
  '<stamp>': '\\d[\\da-fTZ_:-]*',
};

/** `after` is what may follow the match, as a regular expression. */
export function matcher(pattern: string, after = ''): RegExp {
  return new RegExp(`^${pattern.replace(/\/\*\*|[*{,}.]|<\w+>/g, (token) => TOKENS[token] ?? token)}${after}$`, 's');
}

export const SIDECARS = ['-wal', '-shm', '-journal'];

export function pathOf({ folder, name, sidecars }: Place): string {
  return `${folder && `${folder}/`}${name}${sidecars ? `{,${SIDECARS}}` : ''}`;
}

/** The folders that a pattern stands for. They need not exist. */
export function foldersOf(home: string, pattern: string): string[] {
  const step = (folder: string, part: string): string[] => {
    if (part === '**') return [folder, ...subfolders(folder).flatMap((inner) => step(inner, part))];
    return part === '*' ? subfolders(folder) : [`${folder}/${part}`];
  };
  return choicesOf(pattern).flatMap((choice) => {
    const parts = choice.split('/').filter(Boolean);
    return parts.reduce((folders, part) => folders.flatMap((folder) => step(folder, part)), [home]);
  });
}

/** The patterns that one with `{a,b}` in it stands for. */
export function choicesOf(pattern: string): string[] {
  const [choice, words = ''] = /\{([^{}]*)\}/.exec(pattern) ?? [];
  return choice ? words.split(',').flatMap((word) => choicesOf(pattern.replace(choice, word))) : [pattern];
}

/** A folder that cannot be read is passed by, so that it does not shield a runaway beside it. */
function subfolders(folder: string): string[] {
  try {
    return Array.from(listIn(folder, { name: '*', type: 'folder' }), ({ path }) => path).sort();
  } catch {
    return [];
  }
}

export function* listIn(folder: string, { name, type }: Pick<Place, 'name' | 'type'>): Generator<PathEntry> {
  for (const found of entriesIn(folder, matcher(name))) {
    if (!found) continue;
    if (isFolder(found.entry) ? type !== undefined : type !== 'folder' && isFile(found.entry)) yield found;
  }
}
