import type { History } from '../core/advisor/history.js';
import type { Outcome } from '../core/cleaner.js';
import type { Memory } from '../core/health/findings.js';
import type { Channel } from '../core/home/platforms.js';
import type { RuleLine } from '../core/home/rules-file.js';
import type { RuleReport, RuleRun } from '../core/rules/due.js';
import type { Rule } from '../core/rules/rules.js';
import type { RuleScope } from '../core/rules/standing.js';
import type { RootSettings, Sample, Work } from '../core/work.js';
import type { Choice, Confirmation, Reply } from './reply.js';

export type { Choice };

import type { Profile } from '../core/home/profiles.js';

export const PLATFORMS = ['slack', 'discord', 'telegram'] as const;
export type Platform = (typeof PLATFORMS)[number];
export type Surface = Platform | 'terminal' | 'agent';

/** What a surface can do. Code asks this, and never which surface it is. */
export interface Abilities {
  /**
   * The asker has a shell on the host. So they have chosen that host and their active profile already, may run the
   * programs, and may give any option or path.
   */
  shell: boolean;
  /** Its replies go through a chat service, to a phone. They have buttons and pictures, and may be lost on the way. */
  chat: boolean;
  /** How much of a conversation fits in one reply, and how many hits of a search. */
  pageCharacters: number;
  hits: number;
  /** It may read Hermes's backups. */
  takesBackups: boolean;
}

const CHAT: Abilities = { shell: false, chat: true, pageCharacters: 1500, hits: 5, takesBackups: true };

export const SURFACES: Record<Surface, Abilities> = {
  slack: CHAT,
  discord: CHAT,
  telegram: CHAT,
  terminal: { shell: true, chat: false, pageCharacters: 6000, hits: 10, takesBackups: true },
  agent: { shell: false, chat: false, pageCharacters: 5000, hits: 10, takesBackups: false },
};

/** What the service asks by itself is read as if it were typed on the host. */
export const surfaceOf = ({ asker }: Pick<Request, 'asker'>): Surface => asker?.surface ?? 'terminal';

export interface Asker {
  surface: Surface;
  userId: string;
  channel?: Channel;
  /** They are an admin, and nobody else will see the reply. */
  private?: boolean;
}

/** Who asked for what. It is plain JSON, and the same value in the router, in Redis, on the host and in its child. */
export interface Request {
  /** Also the id of the job or the plan that it makes. */
  id: string;
  /** Words rather than parsed options, so that an older host refuses an option it lacks instead of ignoring it. */
  argv: string[];
  /** Absent for what the service does by itself. */
  asker?: Asker;
  /** It came from a button, which may be days old and tapped by accident. */
  pressed?: boolean;
  /** Says yes to a plan that these hosts hold. `flags` are those of the choice that was made. */
  confirms?: { planId: string; hosts: string[]; flags: string[] };
  /** The asker has several hosts, so every command that the reply suggests must name this one. */
  inFleet?: boolean;
  /** The id of the request that started this one. That one has the asker's consent, and passes the reply on. */
  partOf?: string;
  /** Across a fleet: the time, by Redis's clock, after which it must not start. */
  deadline?: number;
}

export function isPrivate({ asker }: Request): boolean {
  return asker !== undefined && (SURFACES[asker.surface].shell || asker.private === true);
}

export function newRequest(argv: string[], asker?: Asker): Request {
  return { id: crypto.randomUUID().slice(0, 8), argv, asker };
}

/** From whoever is at this process's terminal. */
export function terminalRequest(argv: string[]): Request {
  const userId = process.env.SUDO_USER ?? process.env.USER ?? `uid ${process.getuid?.()}`;
  return newRequest(argv, { surface: 'terminal', userId });
}

/** The request that confirms the plan in the reply to an earlier one. */
export function confirming({ argv, asker }: Request, { planId, hosts }: Confirmation, choice?: Choice): Request {
  return { ...newRequest(argv, asker), confirms: { planId, hosts, flags: choice?.flags ?? [] } };
}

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
  /** It is the user's own text, so a word of it may begin with a dash. */
  text?: boolean;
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
  /** It removes something, so a typo is never pointed to it. */
  deletes?: boolean;
  /** Its words and its reply are what was said. It is answered to an admin alone, and sealed on its way through Redis. */
  secret?: boolean;
  /** It runs only for this machine's own terminal, and its process may write to that terminal's standard output. */
  terminalOnly?: boolean;
  /** It is a tool of Hermes's agent too. This tells a model when to choose it. A job that confirms is only planned there. */
  tool?: string;
}

/** Slow but harmless: runs in a child process, and never waits behind a job. */
export interface ReadCommand extends Declaration {
  kind: 'read';
  load(): Promise<ReadHandler>;
}

/** A handler is loaded only in the child process that runs it, so it may import anything, SQLite too. */
export interface ReadHandler {
  run(context: Context): Promise<Reply>;
}

export interface Proposal<P> {
  /** The plan in words. It says nothing of how to confirm, nor of host, root or profile: those are added. */
  reply: Reply;
  /** Plain JSON. Absent when there is nothing to do, and `reply` is then the whole answer. */
  plan?: P;
  /** What applying it would free. */
  estimatedBytes?: number;
  /** The ways to say yes, safest first, if there are several. `--yes` takes the first. */
  choices?: Choice[];
  /** It found a danger, so it is confirmed first even if the command does not usually ask. */
  warns?: boolean;
  /** For rules that had nothing to apply. */
  reports?: RuleReport[];
}

/** Changes the data root. Both halves run in a child process; `apply` holds the root's lock. */
export interface JobCommand extends Declaration {
  kind: 'job';
  /** Whether the asker must see the plan, and confirm it, first. */
  confirms(input: Input): boolean;
  /** It only removes files, so the reserve is not spent for it. */
  needsNoRoom?(input: Input): boolean;
  /** The rules that it acts on. */
  rulesOf?(input: Input): RuleScope;
  /** It deletes by age, and is run from cron too. With nobody to read its plan, a doubted clock stops it. */
  goesByClock?: boolean;
  /** Whether an earlier job is cancelled as soon as this one is confirmed. */
  cancels?(job: JobRecord, input: Input, settings: RootSettings): boolean;
  load(): Promise<JobHandler>;
}

export interface JobHandler<P = unknown> {
  plan(context: Context): Promise<Proposal<P>>;
  apply(plan: P, context: Context): Promise<Applied>;
  habit?(plan: P, context: Context): Habit;
}

/** The rule that would go on doing what a job has just done. `sessions` has one for each source. */
export type Habit = RuleLine[];

/** A job's reply, and beside it what the job did. The child process hands the two on apart. */
export interface Applied extends Reply {
  did: Outcome;
  reports?: RuleReport[];
}

export interface InlineContext extends Input {
  settings: RootSettings;
  profile: Profile;
  surface: Surface;
  now(): number;
  /** As in `Context`. */
  private: boolean;
  /** It came from a button. */
  pressed: boolean;
  service: HostService;
}

export interface InlineResult {
  reply: Reply;
  /** The words of a job to run for this profile, once `reply` is out. */
  followUp?: string[];
}

/** Quick, and answered by the host's own process, so that it never waits behind a job. */
export interface InlineCommand extends Declaration {
  kind: 'inline';
  /** Whether this use changes something. If so it takes an admin, whatever `role` says. */
  changes?(input: Input): boolean;
  /** Whether the asker must see the plan, which is the reply to `--dry-run`, and confirm it, first. */
  confirms?(context: InlineContext): Promise<boolean>;
  /** Whether this use only stops deletion. It is then obeyed however late it arrives. */
  stops?(input: Input): boolean;
  run(context: InlineContext): Promise<InlineResult>;
}

/** A slow look at the data root for the service's own use. It runs in a child process, and gives plain JSON. */
export interface Probe<T = unknown> extends Declaration {
  kind: 'probe';
  look(context: Context): Promise<T>;
}

export function probe<T>(name: string, look: Probe<T>['look']): Probe<T> {
  const argument = { name: 'JSON', summary: 'what it needs to know' };
  return { name, summary: name, argument, kind: 'probe', scope: 'profile', role: 'viewer', usesHistory: true, look };
}

/** About the bot itself rather than a data root: answered where it is typed. */
export interface ServiceCommand extends Declaration {
  kind: 'service';
  changes?(input: Input): boolean;
  run(context: Input & { surface: Surface; now(): number; service: BotService }): Promise<Reply>;
}

export type HostCommand = InlineCommand | ReadCommand | JobCommand;
export type Command = HostCommand | ServiceCommand;

/** What the service does by itself has its consent from the config or a rule. */
export function isConfirmed({ asker, confirms, partOf }: Request, { flags }: Input): boolean {
  return !asker || confirms !== undefined || partOf !== undefined || flags.includes('yes');
}

export function isChange(command: Command, input: Input): boolean {
  if (command.kind === 'read' || input.flags.includes('dry-run')) return false;
  return command.kind === 'job' || (command.changes?.(input) ?? false);
}

export interface JobRecord {
  id: string;
  /** As it was asked for: `sessions prune --older-than 30d`. */
  title: string;
  /** `slack:U123`, `terminal:hermes` or `schedule`. */
  by: string;
  profiles: string[];
  rules?: RuleScope;
  at: number;
  state: 'queued' | 'running' | 'done' | 'partial' | 'failed' | 'cancelled' | 'interrupted';
  step?: string;
  freedBytes?: number;
  releasedBytes?: number;
}

/** Why an alert did not get through. */
export interface DeliveryProblem {
  where: string;
  reason: string;
  fix?: string;
}

/** How the delivery of an alert went. */
export interface Report {
  /** The profiles whose lines were delivered somewhere. */
  delivered: string[];
  problems: DeliveryProblem[];
}

/** What an inline command may ask of its host. */
export interface HostService {
  readonly clock: Clock;
  /** Throws if it fails or takes too long. With `maxAgeMs`, an answer that recent will do. */
  probe<T>(probe: Probe<T>, profile: Profile, options?: ProbeOptions): Promise<T>;
  /** Whether a service runs on this root, here or in another process, and what it last said of itself. */
  liveness(): Memory['service'];
  /** Newest first, including those of other processes on this root. */
  listJobs(): JobRecord[];
  cancelJob(id: string): void;
  lastRun(rule: Pick<Rule, 'name' | 'profile'>): RuleRun | undefined;
  deliveryProblems(): DeliveryProblem[];
  /** The readings of the root's filesystem, oldest first. */
  samples(): Sample[];
  snoozedUntil(profile: Profile): number;
  /** Says whether it reached Hermes's file. If not, it is held here until there is room. */
  snooze(profile: Profile, until: number): boolean;
  /** Says whether it was saved. */
  muteWarnings(until: number): boolean;
}

export interface ProbeOptions {
  args?: string[];
  deadlineMs?: number;
  maxAgeMs?: number;
}

/** Age rules are only as good as the date. */
export interface Clock {
  /** If the date has jumped, or nothing has run for long: the last time that was trusted. */
  doubt(maxGapMs?: number): number | undefined;
  /** The same, without moving the trusted time on, for a command that only reads. */
  peek(): number | undefined;
  trust(): void;
}

export interface HostStatus {
  name: string;
  version: string;
  lastContact: number;
  stale: boolean;
  /** Absent if the host cannot read its data root. */
  disk?: { freeBytes: number; totalBytes: number };
  fullInMs?: number;
  /** Why it cannot be commanded, if the cause is not just its silence. */
  problem?: string;
}

/** What a service command may ask of the bot. */
export interface BotService {
  /** Every command that this surface has, with its common options. */
  declarations: Declaration[];
  hosts(): Promise<HostStatus[]>;
  forgetHost(name: string): Promise<void>;
}
