/** One reading of the data filesystem. */
export interface Sample {
  at: number;
  freeBytes: number;
  freeInodes: number;
}

/** The size of each consumer at one moment, by the name that `disk` shows. */
export interface Snapshot {
  at: number;
  bytes: Record<string, number>;
}

/** What the watcher remembers of the disk, oldest first. Both lists are empty where no service has run. */
export interface History {
  samples: Sample[];
  snapshots: Snapshot[];
}
