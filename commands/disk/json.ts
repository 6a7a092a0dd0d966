/** What `disk --json` prints of one filesystem. */
import type { Named } from '../../core/usage/culprit.js';
import type { Consumer, Usage } from '../../core/usage/survey.js';
import { diskJson } from '../json.js';

export function usageJson(usage: Usage): object {
  const { culprit, reclaim, beyond } = usage;
  return {
    disk: diskJson(usage.disk),
    mountPoint: usage.mountPoint,
    bytesFullInMs: usage.bytesFullInMs,
    inodesFullInMs: usage.inodesFullInMs,
    watchedMs: usage.watchedMs,
    comparedWith: usage.comparedWith,
    hermesBytes: usage.hermesBytes,
    consumers: usage.consumers.map(rowJson),
    outside: rowJson(usage.outside),
    culprit: culprit && spotJson(culprit),
    beyond: beyond && { spots: beyond.spots.map(spotJson), unseenBytes: beyond.unseenBytes },
    deleted: usage.deleted.map(spotJson),
    detours: usage.detours.map(({ path, freeBytes }) => ({ path, freeBytes })),
    reclaim: reclaim && { safeBytes: reclaim.safeBytes, optionalBytes: reclaim.optionalBytes },
    partial: usage.partial,
  };
}

function rowJson({ name, bytes, files, largest, freeableBytes, grewBytes }: Consumer): object {
  return {
    name,
    bytes,
    files,
    largest: largest && { path: largest.path, bytes: largest.bytes },
    freeableBytes,
    grewBytes,
  };
}

function spotJson({ row, path, bytes, files, count, grewBytes }: Named): object {
  return { row, path, bytes, files, count, grewBytes };
}
