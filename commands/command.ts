import type { History } from '../core/advisor/history.js';
import type { Profile } from '../core/home/profiles.js';
import type { Work } from '../core/site.js';
import type { Reply } from './reply.js';

export const PLATFORMS = ['slack', 'discord', 'telegram'] as const;
export type Platform = (typeof PLATFORMS)[number];
export type Surface = Platform | 'terminal';

export interface Option {
  /** Without dashes: `older-than`. */
  name: string;
  summary: string;
  /** The placeholder that help shows, such as `AGE`. An option without one is a flag. */
  value?: string;
  /** May be given more than once. */
  repeats?: boolean;
  terminalOnly?: boolean;
}

export interface Argument {
  /** The placeholder that help shows, such as `KEY`. */
  name: string;
  summary: string;
  required?: boolean;
  repeats?: boolean;
}

/** What was typed after a command's name, checked against its declaration. */
export interface Input {
  args: string[];
  /** The flags that were given. */
  flags: string[];
  /** Options that take one value. */
  values: Record<string, string | undefined>;
  /** Options that repeat. */
  lists: Record<string, string[] | undefined>;
}

export interface Context extends Work, Input {
  surface: Surface;
  /** The profile to act on. For a command of root scope, the one Hermes's CLI would pick. */
  profile: Profile;
  /** The working directory, in a terminal only. */
  cwd?: string;
  /** Empty unless the command declares `usesHistory`. */
  history: History;
}

/** The part of a command that help, menus and manifests are made from. */
export interface Declaration {
  /** One or two lower-case words: `disk`, `sessions prune`. */
  name: string;
  /** At most 100 characters, with no full stop. */
  summary: string;
  argument?: Argument;
  /** Its own options. `--profile`, `--host` and `--dry-run` are added from its scope and kind. */
  options?: Option[];
  /** A command of profile scope runs once for each profile chosen. */
  scope: 'service' | 'root' | 'profile';
  role: 'viewer' | 'admin';
  usesHistory?: boolean;
}

/** Slow but harmless: runs in a child process, and never waits behind a job. */
export interface ReadCommand extends Declaration {
  kind: 'read';
  run(context: Context): Promise<Reply>;
}

export interface Proposal<P> {
  /** The plan in words. It says nothing of how to confirm, nor of host, root or profile: those are added. */
  reply: Reply;
  /** Plain JSON. Absent when there is nothing to do, and `reply` is then the whole answer. */
  plan?: P;
}

/** Changes the data root. Both halves run in a child process; `apply` holds the root's lock. */
export interface JobCommand<P = unknown> extends Declaration {
  kind: 'job';
  /** Whether the asker must confirm the plan before it is applied. */
  confirms(input: Input): boolean;
  plan(context: Context): Promise<Proposal<P>>;
  apply(plan: P, context: Context): Promise<Reply>;
}

export type Command = ReadCommand | JobCommand;
