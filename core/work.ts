/** One host's data root, and the settings that say how to treat it. Plain JSON: it is handed to child processes. */
export interface RootSettings {
  host: string;
  /** Absolute, with symlinks resolved. */
  root: string;
  /** Other absolute paths of the same root, such as its path outside a container. */
  aliases: string[];
  /** Hermes's managed overlay. It need not exist. */
  managedDir: string;
  hermesBin: string;
  /** Whether a database's free pages may be released without rewriting the file. */
  releaseInPlace: boolean;
  /** Whether the built-in rule `pm-gc` is on. */
  autoGc: boolean;
  /** Repositories to look in for worktrees, beside those in Hermes's registry. */
  repos: string[];
  /** Where the trash is kept, if not in `<root>/keeper/trash`. */
  trashDir?: string;
}

export interface Progress {
  /** What is going on, in a few words: `Deleting sessions`. */
  step: string;
  done?: number;
  total?: number;
}

/** One reading of the data filesystem. */
export interface Sample {
  at: number;
  freeBytes: number;
  freeInodes: number;
  /** What the logs took, while a rule keeps them under a size. */
  logBytes?: number;
}

/** What every long operation is given. */
export interface Work {
  settings: RootSettings;
  now(): number;
  /** Aborted on cancellation. It arrives through the event loop, so synchronous work must yield to see it. */
  signal: AbortSignal;
  /** Cheap: call it as often as is convenient. */
  progress(progress: Progress): void;
  /** True for scheduled jobs, which no one confirmed. */
  unattended: boolean;
  /** Recent readings of the data root's disk, where the caller has them. */
  history?: { samples: Sample[] };
}
