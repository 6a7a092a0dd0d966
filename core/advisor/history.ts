import { DAY, HOUR, MINUTE, SECOND } from '../units.js';
import type { Sample } from '../work.js';

/** The size of each consumer at one moment, by the name that `disk` shows. */
export interface Snapshot {
  at: number;
  bytes: Record<string, number>;
  /** Absent in version 1, which has fewer consumers and no `spots`. */
  version?: 2;
  /** The sizes of the largest files and folders, by their path from the root. */
  spots?: Record<string, number>;
}

/** What the watcher remembers of the disk, oldest first. Both lists are empty where no service has run. */
export interface History {
  samples: Sample[];
  snapshots: Snapshot[];
}

/** Up to each age, the length of the stretches that readings are thinned in. Each length divides the next. */
const THINNING = [
  { ageMs: 10 * MINUTE, stretchMs: 30 * SECOND },
  { ageMs: 90 * MINUTE, stretchMs: 5 * MINUTE },
  { ageMs: 6 * HOUR, stretchMs: 15 * MINUTE },
  { ageMs: 30 * HOUR, stretchMs: HOUR },
  // Over a week, so that a weekly backup is still in memory when it comes again.
  { ageMs: 8 * DAY, stretchMs: 6 * HOUR },
];

/**
 * Appends a reading, and keeps under 450 however often they come. Each stretch keeps its highs and lows, since an
 * average would hide the nightly dip that the forecast must recognise.
 */
export function remember(samples: Sample[], sample: Sample): Sample[] {
  const stretches = new Map<number, Sample[]>();
  for (const old of samples) {
    const tier = THINNING.find(({ ageMs }) => sample.at - old.at <= ageMs);
    // A reading from the future means that the clock was set back.
    if (!tier || old.at >= sample.at) continue;
    const start = old.at - (old.at % tier.stretchMs);
    stretches.set(start, [...(stretches.get(start) ?? []), old]);
  }
  return [...[...stretches.values()].flatMap(extremes), sample];
}

function extremes(stretch: Sample[]): Sample[] {
  const kept = (['freeBytes', 'freeInodes'] as const).flatMap((key) => [
    stretch.reduce((low, sample) => (sample[key] < low[key] ? sample : low)),
    stretch.reduce((high, sample) => (sample[key] > high[key] ? sample : high)),
  ]);
  return stretch.filter((sample) => kept.includes(sample));
}
