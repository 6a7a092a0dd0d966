/** Every age rule is only as good as the date. After a jump or a long gap, unattended deletion waits for a person. */
import { readPolicy } from '../core/home/policy.js';
import { listProfiles } from '../core/home/profiles.js';
import { formatDate, formatDuration } from '../core/units.js';
import { estimateFor, questionLines } from './autoprune/question.js';
import type { InlineCommand } from './command.js';
import { DRY_RUN } from './input/options.js';
import { command, type Line, line, type Reply, strong } from './reply.js';

export function clockQuestion(trustedAt: number, now: number): Reply {
  const gap = `${formatDuration(Math.abs(now - trustedAt))} ${now > trustedAt ? 'after' : 'before'} the last check`;
  return {
    blocks: [
      line`${strong('Automatic deletion is paused.')} Is it really ${formatDate(now)}? That is ${gap}.`,
      line`If so, send ${command('clock confirm')}. If not, set the server's clock.`,
    ],
    offers: [{ label: 'The date is right', argv: ['clock', 'confirm'] }],
  };
}

export const clockConfirm: InlineCommand = {
  name: 'clock confirm',
  summary: "Say that the server's date is right, so that automatic deletion goes on",
  options: [DRY_RUN],
  kind: 'inline',
  scope: 'root',
  role: 'admin',
  changes: () => true,
  confirms: async ({ pressed, service }) => pressed && service.clock.peek() !== undefined,
  async run({ settings, service, flags, now }) {
    const today = formatDate(now());
    if (!flags.includes('dry-run')) {
      service.clock.trust();
      return {
        reply: { blocks: [`Today is ${today}, then. Automatic deletion goes on.`], data: { trustedAt: now() } },
      };
    }
    const profiles = listProfiles(settings.root);
    const blocks: Line[] = [`If today is ${today}, auto-prune and your rules run now.`];
    for (const profile of profiles) {
      if (readPolicy(settings, profile).autoPrune !== 'on') continue;
      blocks.push(...questionLines(await estimateFor(settings, profile, service), profiles.length > 1));
    }
    return { reply: { blocks, data: { dryRun: true } } };
  },
};
