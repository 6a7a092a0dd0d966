import type { History } from '../core/advisor/history.js';
import type { Profile } from '../core/home/profiles.js';
import type { RootSettings, Work } from '../core/work.js';
import type { Reply } from './reply.js';
import type { DeskService, HostService } from './service.js';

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
  /** It narrows what the command takes, so every suggested command of the same family keeps it. See `hints.ts`. */
  filter?: boolean;
}

export interface Argument {
  /** The placeholder that help shows, such as `KEY`. */
  name: string;
  summary: string;
  /** The usual words for it, which a platform's menu may offer. The command still checks what it is given. */
  choices?: string[];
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
  /** Only an admin, or a terminal, sees the reply. Without this it shows no title, and no path outside Hermes. */
  private: boolean;
  /** The profile to act on. For a command of root scope, the one Hermes's CLI would pick. */
  profile: Profile;
  /** What `jobs history` calls this job. */
  jobId: string;
  /** The working directory, in a terminal only. */
  cwd?: string;
  /** Empty unless the command declares `usesHistory`. */
  history: History;
  /** The plan is applied at once and shown to nobody, so it may leave out what only a reader needs. */
  appliesAtOnce?: boolean;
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
  /** It runs only for this machine's own terminal, and its process may write to that terminal's standard output. */
  terminalOnly?: boolean;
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
  /** The ways to say yes, safest first, if there are several. `--yes` takes none of them. */
  choices?: Choice[];
}

export interface Choice {
  label: string;
  /** Added to the input that `apply` is given. */
  flags: string[];
}

/** Changes the data root. Both halves run in a child process; `apply` holds the root's lock. */
export interface JobCommand<P = unknown> extends Declaration {
  kind: 'job';
  /** Whether the asker must confirm the plan before it is applied. */
  confirms(input: Input): boolean;
  /** It only removes files, so the reserve is not spent for it. */
  needsNoRoom?: boolean;
  plan(context: Context): Promise<Proposal<P>>;
  apply(plan: P, context: Context): Promise<Reply>;
}

export interface InlineContext extends Input {
  settings: RootSettings;
  profile: Profile;
  surface: Surface;
  now(): number;
  /** True when the asker has confirmed what an earlier run asked first, or passed `--yes`. */
  confirmed: boolean;
  service: HostService;
}

export interface InlineResult {
  reply: Reply;
  /** Nothing was done: `reply` is a warning, and the command runs again once the asker confirms it. */
  askFirst?: boolean;
  /** Queued for this profile once `reply` is out. */
  followUp?: JobCommand;
}

/** Quick, and answered by the host's own process, so that it never waits behind a job. */
export interface InlineCommand extends Declaration {
  kind: 'inline';
  /** Whether this use changes something. If so it takes an admin, whatever `role` says. */
  changes?(input: Input): boolean;
  run(context: InlineContext): Promise<InlineResult>;
}

/** About the bot itself rather than a data root: answered where it is typed. */
export interface ServiceCommand extends Declaration {
  kind: 'service';
  changes?(input: Input): boolean;
  run(context: Input & { surface: Surface; now(): number; service: DeskService }): Promise<Reply>;
}

export type HostCommand = InlineCommand | ReadCommand | JobCommand;
export type Command = HostCommand | ServiceCommand;

export function isChange(command: Command, input: Input): boolean {
  if (command.kind === 'read' || input.flags.includes('dry-run')) return false;
  return command.kind === 'job' || (command.changes?.(input) ?? false);
}
