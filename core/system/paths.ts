import { sep } from 'node:path';

/** Whether `path` is `folder` or lies under it, component by component. Both are absolute and normalised. */
export function isWithin(folder: string, path: string): boolean {
  return path === folder || path.startsWith(folder.endsWith(sep) ? folder : folder + sep);
}
