/**
 * Thirty days at speed on a real 512 MiB ext4, with nobody answering: once with rules, and once without, which must fill
 * the disk. Each hour of the service's clock is one step, followed by two of its checks.
 */
import { randomBytes } from 'node:crypto';
import { appendFileSync, existsSync, mkdirSync, utimesSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { DAY, formatBytes, HOUR, KiB, MiB } from '../dist/core/units.js';
import { cleanUp } from '../test/support/cleanup.js';
import { wrongClock } from '../test/support/clock.js';
import { freeBytes, mountFilesystem } from '../test/support/mount.js';
import { standIn } from '../test/support/platforms/index.js';
import { writeFiles } from '../test/support/root.js';
import { checks, serveOn } from '../test/support/service.js';
import { buildStore, integrityProblems, query } from '../test/support/store.js';
import { startOwner, startWriter } from '../test/support/store-owner.js';
import { database, zipOf } from '../test/support/waste.js';
import { report } from './measure.js';

const DAYS = 30;
const STORM = { from: 8, to: 14, runsAnHour: 6 };
const RULES =
  'logs: 20MB\ndumps: 3d\nmedia: on\nbackups: on\nsessions: {cron: 7d}\ntrash: 30d\nfree: 15%\nsummary: weekly\n';

async function play(rules) {
  const root = join(mountFilesystem('ext4', 512), 'hermes');
  const store = buildStore(root);
  writeFiles(root, { 'config.yaml': 'model: test\n', ...(rules && { 'keeper/rules.yaml': rules }) });
  const [chat, clock, hermes, writer] = [
    await standIn('telegram'),
    wrongClock(),
    await startOwner(store),
    await startWriter(store, { everyMs: 200 }),
  ];
  await serveOn(chat, root, { ...clock.env, KEEPER_CHECK_INTERVAL: '50ms', KEEPER_LOG_LEVEL: 'info' });
  const backup = zipOf({ 'state.db': database(10 * MiB) });
  const mine = { files: [], chats: [] };
  let leastFree = Number.POSITIVE_INFINITY;

  async function anHour(hour) {
    const [now, day] = [new Date(Date.now() + hour * HOUR), hour / 24];
    const put = (path, content) => {
      mkdirSync(dirname(join(root, path)), { recursive: true });
      appendFileSync(join(root, path), content);
      utimesSync(join(root, path), now, now);
      return path;
    };
    const session = async (id, source, ended) => {
      const at = now.getTime() / 1000;
      await hermes.sql(
        `INSERT INTO sessions (id, source, started_at, ended_at) VALUES ('${id}', '${source}', ${at}, ${ended ? at : 'NULL'})`,
      );
      await hermes.sql(
        `INSERT INTO messages (session_id, role, content, timestamp) VALUES ('${id}', 'user', hex(randomblob(3000)), ${at})`,
      );
      return id;
    };
    if (day >= 2) put('logs/mcp-stderr.log', 'connection refused, trying again\n'.repeat(64 * KiB));
    put(`cache/images/${hour}.png`, randomBytes(MiB / 2));
    const failing = day >= STORM.from && day < STORM.to;
    for (let run = 0; run < (failing ? STORM.runsAnHour : 1); run++) {
      const id = await session(`cron-${hour}-${run}`, 'cron', !failing);
      if (failing) put(`sessions/request_dump_${id}_1.json`, randomBytes(200 * KiB));
    }
    if (hour % 24 > 0) return;
    put(
      `backups/pre-update-${now
        .toISOString()
        .replace('T', '-')
        .replace(/:|\..*/g, '')}.zip`,
      backup,
    );
    mine.files.push(
      put(`notes/${hour}.md`, randomBytes(100 * KiB)),
      put(`cache/terminal-output/${hour}.txt`, randomBytes(100 * KiB)),
    );
    mine.chats.push(await session(`mine-${hour}`, 'telegram', true));
  }

  let fullOnDay;
  for (let hour = 0; hour < DAYS * 24 && !fullOnDay; hour++) {
    clock.set(hour * HOUR);
    await anHour(hour).catch((error) => {
      if (!/ENOSPC|is full/.test(`${error}`)) throw error;
      fullOnDay = Math.ceil((hour * HOUR) / DAY);
    });
    leastFree = Math.min(leastFree, freeBytes(root));
    if (!fullOnDay) await checks(root, 2);
  }
  const { failures, written } = await writer.finish();
  const stored = new Set(query(store, 'SELECT session_id FROM messages UNION SELECT id FROM messages'));
  const lost = [
    ...mine.files.filter((path) => !existsSync(join(root, path))),
    ...[...mine.chats, ...written].filter((id) => !stored.has(id)),
  ];
  const messages = chat.messages.filter(({ text }) => text).map(({ text }) => text.split('\n')[0]);
  const outcome = { fullOnDay, failures, leastFree, lost, messages, damage: fullOnDay ? [] : integrityProblems(store) };
  await cleanUp();
  return outcome;
}

export default async function () {
  const without = await play();
  report(
    'without rules',
    without.fullOnDay ? `full on day ${without.fullOnDay}` : 'never full',
    'fills the disk',
    without.fullOnDay,
  );
  const { fullOnDay, failures, leastFree, lost, messages, damage } = await play(RULES);
  const met = fullOnDay ? `full on day ${fullOnDay}` : `${failures} writes met a full disk`;
  report('with rules', `${met}; least free ${formatBytes(leastFree)}`, 'none', !fullOnDay && failures === 0);
  report(
    'lost without a rule',
    `${lost.length}, and ${damage.length} faults in the store`,
    'none',
    lost.length + damage.length === 0,
  );
  report('messages', `${messages.length}\n  ${messages.join('\n  ')}\n`, 'at most 6', messages.length <= 6);
}
