/** Posts through `hermes send`, which reaches the home channel on any platform that Hermes has, with Hermes's own bot. */
import { execFile } from 'node:child_process';
import type { Reply } from '../../commands/reply.js';
import { attempt, codeOf } from '../../core/errors.js';
import { MINUTE } from '../../core/units.js';
import type { RootSettings } from '../../core/work.js';
import type { Delivery } from '../adapter.js';
import { clip, fit } from '../chat/fit.js';
import { type Markup, renderBlocks, terminalSpelling } from '../text.js';

const MAX_CHARS = 1800;

/** Hermes attaches the file after `MEDIA:`, drops its `[[directives]]`, and takes a text with a tag in it for HTML. */
const defused = (text: string): string =>
  text
    .replace(/(media):/gi, '$1 :')
    .replace(/\[(?=\[)/g, '[ ')
    .replace(/<(?=\S)/g, '‹');
const unticked = (text: string): string => text.replaceAll('`', 'ˋ');
const asCode = (text: string): string => `\`${unticked(text)}\``;

/** Hermes turns Markdown into each platform's own. */
const MARKUP: Markup = {
  text: unticked,
  strong: unticked,
  code: asCode,
  command: (command) => asCode(terminalSpelling(command)),
  table: (lines) => ['```', ...lines.map(unticked), '```'].join('\n'),
};

/** Never rejects. */
export function sendThroughHermes(
  { hermesBin, root }: RootSettings,
  { profile, platform }: { profile: string; platform: string },
  reply: Reply,
  deadlineMs = MINUTE,
): Promise<Delivery> {
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith('KEEPER_'));
  const env = { ...Object.fromEntries(inherited), HERMES_HOME: root };
  const options = { env, cwd: '/', timeout: deadlineMs, killSignal: 'SIGKILL' } as const;
  return new Promise<Delivery>((resolve) => {
    const args = ['-p', profile, 'send', '--to', platform, '--json'];
    const { stdin } = execFile(hermesBin, args, options, (error, stdout) =>
      resolve(deliveryOf(error, stdout, platform)),
    );
    stdin?.on('error', () => {}).end(defused(renderBlocks(fit(reply, MARKUP, MAX_CHARS), MARKUP)));
  }).catch((error) => deliveryOf(error, '', platform));
}

/** It exits with 0 for a post that it skipped too, so only its JSON counts. */
function deliveryOf(error: { killed?: boolean } | null, stdout: string, platform: string): Delivery {
  const said = attempt(() => JSON.parse(stdout.slice(stdout.search(/^\{/m)))) ?? {};
  if (said.success === true && !said.skipped && !said.error)
    return { status: 'delivered', messageId: `${said.message_id ?? ''}` };
  if (error?.killed) return { status: 'unknown', reason: '"hermes send" did not answer in time.' };
  if (['ENOENT', 'EACCES'].includes(`${codeOf(error)}`))
    return {
      status: 'refused',
      reason: "Hermes's command cannot be started.",
      fix: 'Set KEEPER_HERMES_BIN to its path.',
    };
  // Its own words may hold a URL, and that a token.
  const cause = clip(`${said.error ?? (said.skipped ? 'it skipped the post' : 'it gave no result')}`, 200).replace(
    /\S+:\/\/\S+|\S{30,}/g,
    '…',
  );
  return {
    status: 'refused',
    reason: `"hermes send" did not post: ${cause}`,
    fix: `Try "hermes send --to ${platform} test" on the server.`,
  };
}
