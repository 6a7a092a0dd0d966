import { join } from 'node:path';
import type { Notice } from '../../core/advisor/warning.js';
import type { ReadCommand } from '../command.js';
import { warningReply } from './warning.js';

export { warningReply };

/** Words the Notice in `args[0]` for the filesystem of the profile. The watcher runs it. */
export const diskAlert: ReadCommand = {
  name: 'disk alert',
  summary: 'Word a disk warning, with its culprit and the best fix',
  kind: 'read',
  scope: 'root',
  role: 'admin',
  usesHistory: true,
  async run(context) {
    const notice = JSON.parse(context.args[0] ?? '') as Notice;
    const usage = await (await import('../../core/usage/survey.js')).survey(context, context.history);
    const largest = usage.consumers[0]?.largest;
    return {
      ...warningReply(notice, usage.disk, usage),
      offers: [{ label: 'Reclaim space', argv: ['reclaim'] }],
      data: { ...notice, culprit: largest && { ...largest, path: join(context.settings.root, largest.path) } },
    };
  },
};
