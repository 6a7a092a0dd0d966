/** What passes between a host and its child process. */
import type { Input, Surface } from '../../commands/command.js';
import type { Reply } from '../../commands/reply.js';
import type { History } from '../../core/advisor/history.js';
import type { Profile } from '../../core/home/profiles.js';
import { MINUTE } from '../../core/units.js';
import type { Progress, RootSettings } from '../../core/work.js';

/** How long a cancelled job gets to reach a safe point, which may be the end of a huge conversation. */
export const CANCEL_GRACE_MS = 10 * MINUTE;

export interface Target {
  profile: Profile;
  /** A confirmed plan. Without one, `apply` makes its own first. */
  plan?: unknown;
}

export interface Task {
  id?: string;
  command: string;
  step: 'run' | 'plan' | 'apply';
  settings: RootSettings;
  targets: Target[];
  input: Input;
  surface: Surface;
  cwd?: string;
  unattended: boolean;
  history: History;
}

export interface Result extends Target {
  reply: Reply;
  /** Whether a plan was applied, even in part. */
  applied?: boolean;
}

export type ToChild = { task: Task } | { cancel: true };
export type FromChild = { progress: Progress } | { result: Result };
