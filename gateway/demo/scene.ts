import { readFileSync } from 'node:fs';
import { EXIT_CODES, print, showProgress } from '../../adapters/terminal/output.js';
import { type Reply, strong } from '../../commands/reply.js';
import { within } from '../../core/async.js';
import { Refusal } from '../../core/errors.js';
import { configPath } from '../../core/home/config.js';
import { listInstalls } from '../../core/installs/layout.js';
import { readStore } from '../../core/sessions/store.js';
import { type Disk, readDisk } from '../../core/system/disk.js';
import { count, GiB, MINUTE, MiB } from '../../core/units.js';
import type { Runtime } from '../host/runtime.js';
import { createLog } from '../log.js';
import type { Settings } from '../settings.js';
import type { TerminalDesk } from '../terminal-desk.js';
import { type Audience, replyOf } from '../watch/alert.js';
import { Watcher } from '../watch/watcher.js';

/** Just inside the low zone, so that a sample small enough to build in a second can get out of it. */
const LOW_DISK = { totalBytes: 20 * GiB, freeBytes: 2 * GiB - 10 * MiB, usedBytes: 18 * GiB + 10 * MiB };

export function narrate(heading: string, text = ''): void {
  print({ blocks: ['', [strong(`== ${heading}`)], ...(text ? text.split('\n') : [])] });
}

/** Question, answer, job and receipt, and then `pm gc`. Gives the exit code. */
export async function playScene(settings: Settings, { run, runtime }: TerminalDesk): Promise<number> {
  if (!runtime) throw new Refusal('The scratch data root has gone.');
  narrate('The bot finds the disk low, and asks in the home channel');
  print(await firstAlert(settings, runtime));

  const steps = [
    ['autoprune on', 'You answer "autoprune on". A job prunes, and its receipt comes back'],
    ['pm gc', 'You send "pm gc", for the environments of deleted checkouts'],
  ] as const;
  for (const [typed, heading] of steps) {
    narrate(heading);
    const notice = (reply: Reply): void => print({ blocks: [...reply.blocks, ''] });
    const { reply } = await run(typed.split(' '), { progress: showProgress, notice });
    print(reply);
    if (reply.outcome && reply.outcome !== 'done') return EXIT_CODES[reply.outcome];
  }
  narrate('What is left, read back from the disk', await whatIsLeft(settings.root));
  return 0;
}

async function firstAlert(settings: Settings, runtime: Runtime): Promise<Reply> {
  let watcher: Watcher | undefined;
  const posted = new Promise<Reply>((resolve) => {
    const channel: Audience = {
      name: 'chat',
      async deliver(alert) {
        resolve(replyOf(alert, alert.parts));
        return { delivered: alert.parts.map(({ profile }) => profile), problems: [] };
      },
    };
    const simulated = (path: string): Disk => ({ ...readDisk(path), ...LOW_DISK });
    watcher = new Watcher(runtime, settings, channel, undefined, createLog(settings), simulated);
  });
  return within(MINUTE, posted).finally(() => watcher?.stop());
}

async function whatIsLeft(root: string): Promise<string> {
  const profile = { name: 'default', home: root };
  const kinds = await readStore(profile, ({ db }) =>
    db
      .prepare("SELECT count(*) || ' ' || rtrim(id, '-0123456789') FROM sessions GROUP BY rtrim(id, '-0123456789')")
      .pluck()
      .all(),
  );
  return [
    `Sessions: ${kinds?.join(', ')}.`,
    `${count(listInstalls(root).length, 'dependency environment')}.`,
    'config.yaml:',
    readFileSync(configPath(profile), 'utf8').trimEnd().replace(/^/gm, '  '),
  ].join('\n');
}
