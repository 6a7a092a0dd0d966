/** Each adapter alone in a process: its idle memory, and how soon it takes a burst of commands. */
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { PLATFORMS } from '../commands/command.js';
import { adaptersAlone } from '../test/support/platforms/alone.js';
import { standIn } from '../test/support/platforms/index.js';
import { start, until } from '../test/support/processes.js';
import { percentile, report } from './measure.js';

const BURST = 1000;
const ACKNOWLEDGE_MS = 3000;

async function idleMegabytes({ child }) {
  await sleep(3000);
  return Math.round(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, 'utf8'))[1] / 1024);
}

export default async function () {
  const bare = await idleMegabytes(start(process.execPath, ['-e', 'process.stdin.resume()']));
  for (const platform of PLATFORMS) {
    const chat = await standIn(platform);
    const bot = adaptersAlone([chat]);
    await chat.connected();
    const idle = await idleMegabytes(bot);
    report(`${platform}, idle`, `${idle} MB, ${(idle / bare).toFixed(1)}× a bare node`);

    const began = performance.now();
    for (let n = 0; n < BURST; n++) chat.say('pm gc');
    await until(() => chat.messages.length === BURST);
    report(`${platform}, ${BURST} commands at once answered`, `${Math.round(performance.now() - began)} ms`);
    // Telegram has no acknowledgement for commands.
    if (chat.acks.length > 0) {
      const slowest = Math.round(
        percentile(
          chat.acks.map(({ ms }) => ms),
          1,
        ),
      );
      report(`${platform}, slowest acknowledgement`, `${slowest} ms`, `${ACKNOWLEDGE_MS} ms`, slowest < ACKNOWLEDGE_MS);
    }
    await bot.stop();
  }
}
