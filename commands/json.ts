/** The parts of `--json` that several commands share. Each key is written out here, and listed in `docs/json.md`. */
import type { Candidate, Item, Receipt } from '../core/cleaner.js';
import type { Disk } from '../core/system/disk.js';

export function diskJson({ freeBytes, totalBytes, usedBytes, freeInodes, totalInodes }: Disk): object {
  return { freeBytes, totalBytes, usedBytes, freeInodes, totalInodes };
}

export function itemJson({ name, reason, bytes, items, restore }: Item): object {
  return { name, reason, bytes, items, restore };
}

export function candidateJson(candidate: Candidate): object {
  return { ...itemJson(candidate), verdict: candidate.verdict };
}

export function receiptJson({ freedBytes, releasedBytes, done, skipped, failed }: Receipt): object {
  return {
    freedBytes,
    releasedBytes,
    done: done.map(itemJson),
    skipped: skipped.map(itemJson),
    failed: failed.map(itemJson),
  };
}
