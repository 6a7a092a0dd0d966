import type { Site } from '../core/site.js';
import { code, type Line, line } from './reply.js';

/** The line by which every reply and alert says where it comes from. */
export function origin({ host, root }: Site, profiles?: string): Line {
  return line`${host} · ${code(root)}${profiles ? ` · ${profiles}` : ''}`;
}
