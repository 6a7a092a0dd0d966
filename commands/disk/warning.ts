import type { Notice } from '../../core/advisor/warning.js';
import type { Disk } from '../../core/system/disk.js';
import type { Usage } from '../../core/usage/survey.js';
import type { Line } from '../reply.js';
import { warningReply } from './alert.js';

export { warningReply };

/** A warning without its next step, for the auto-prune question to open with. */
export function warningFacts(notice: Notice, disk: Disk, usage?: Usage): Line[] {
  return warningReply(notice, disk, usage).blocks.slice(0, -1) as Line[];
}
