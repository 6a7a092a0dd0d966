import { appendFileSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { DAY, MiB } from '../../core/units.js';
import { wrongClock } from '../support/clock.js';
import { fleetOn, jobsAt, quietRoot, timesSaid } from '../support/fleet.js';
import { fill } from '../support/mount.js';
import { describeWith } from '../support/needs.js';
import { standIn } from '../support/platforms/index.js';
import { until } from '../support/processes.js';
import { writeFiles } from '../support/root.js';
import { ask, checks, lowRoot, serveOn } from '../support/service.js';
import { buildStore, execute, sessionIds } from '../support/store.js';
import { plant } from '../support/waste.js';

const OFF = 'sessions: {auto_prune: false}';
const LINES = 'a log line\n'.repeat(MiB / 4);
const runs = ({ output }, name) => output.split(`Scheduled rules run ${name}`).length - 1;

describeWith(['mount', 'redis-server'], 'rules in the service', () => {
  let chat;
  beforeEach(async () => {
    chat = await standIn('telegram');
  });

  test('"Always do this" holds with no restart, wakes nobody, and names a runaway log once', async () => {
    const root = writeFiles(lowRoot({ config: OFF, megabytes: 32, old: 1 }), { 'logs/mcp.log': LINES });
    const log = join(root, 'logs/mcp.log');
    await serveOn(chat, root);
    await ask(chat, 'reclaim --only logs --log-size 1MB', 'Would free');
    chat.press('Confirm');
    await chat.next('Freed');
    chat.press('Always do this');
    await chat.next('From now on: cut any log that passes 1 MiB');
    chat.press('Confirm');
    await chat.next('Rule set');

    const before = chat.messages.length;
    for (let night = 0; night < 5; night++) {
      appendFileSync(log, LINES);
      await until(() => statSync(log).size < MiB);
      await checks(root, 2);
    }
    expect(chat.messages.slice(before)).toMatchObject([
      { text: expect.stringContaining('logs/mcp.log keeps growing') },
    ]);
    await ask(chat, 'jobs history', /rules run logs by schedule: done, freed/);
    await ask(chat, 'status', /Rules: logs 1mb.*Nothing needs you/s);
  });

  test('a floor that cannot be held gives one alert with the cause, and is tried less and less often', async () => {
    const root = writeFiles(lowRoot({ config: OFF, megabytes: 64, old: 1 }), {
      'keeper/rules.yaml': 'free: 50%\n',
      'models/big.bin': Buffer.alloc(40 * MiB, 1),
    });
    const service = await serveOn(chat, root);
    expect((await chat.next('cannot keep 32 MiB free')).text).toContain('models/big.bin');
    await checks(root, 20);
    expect(chat.messages).toHaveLength(1);
    expect(runs(service, 'free')).toBeGreaterThan(1);
    expect(runs(service, 'free')).toBeLessThan(8);
    expect(jobsAt(root)).toEqual([]);
  });

  test('a rule that cannot run is posted once, however its runs end, and leaves status with the rule', async () => {
    const root = writeFiles(lowRoot({ config: OFF, megabytes: 64 }), {
      'keeper/rules.yaml': 'free: 99%\ndumps: 1d\nsessions: {cli: 7d}\n',
    });
    execute(join(root, 'state.db'), 'CREATE TABLE notes (message_id REFERENCES messages (id))');
    const service = await serveOn(chat, root, { KEEPER_DISK_WARNINGS: 'off' });
    await chat.next(/sessions cli=7d is paused: the unknown table notes.*sessions.prune --source cli/s);
    plant(root, ['sessions/request_dump_a_1.json']);
    const before = runs(service, 'sessions');
    await until(() => runs(service, 'sessions') > before + 2);
    expect(timesSaid(chat, 'is paused')).toBe(1);
    writeFiles(root, { 'keeper/rules.yaml': '' });
    await checks(root, 3);
    expect((await ask(chat, 'status', 'No rules')).text).not.toContain('is paused');
  });

  test('a full disk that a rule can mend raises no alert', async () => {
    const root = writeFiles(lowRoot({ config: OFF, megabytes: 64, old: 1 }), {
      'keeper/rules.yaml': 'logs: 1MB\n',
      'logs/mcp.log': LINES.repeat(15),
    });
    fill(dirname(root));
    await serveOn(chat, root);
    await checks(root, 5);
    expect(statSync(join(root, 'logs/mcp.log')).size).toBeLessThan(MiB);
    expect(chat.messages).toEqual([]);
  });

  test('age rules run daily and pause with the clock; a bad line is said once; the summary has the chart', async () => {
    const root = writeFiles(lowRoot({ old: 0, recent: 0 }), {
      'keeper/rules.yaml': 'sessions: {cron: 7d}\nsummary: daily\nlgos: 1MB\n',
    });
    const messages = [{ content: 'x'.repeat(2 * MiB) }];
    const sessions = [8, 6.5, 1].map((age) => ({ id: `cron-${age}`, source: 'cron', age, messages }));
    const store = buildStore(join(root, 'profiles/work'), { sessions });
    const clock = wrongClock();
    const service = await serveOn(chat, root, clock.env);
    await chat.next('Line 3 of rules.yaml');
    await checks(root, 4);
    expect(sessionIds(store)).toEqual(['cron-1', 'cron-6.5']);
    expect(runs(service, 'sessions')).toBe(1);

    clock.set(1.1 * DAY);
    await chat.next(/^Disk \d+% full.*The rules freed:\n• [\d.]+ MiB: sessions cron=7d/s);
    await until(() => chat.messages.some(({ image }) => image));
    await until(() => sessionIds(store).length === 1);
    clock.set(300 * DAY);
    await chat.next('Automatic deletion is paused');
    await checks(root, 4);
    expect(sessionIds(store)).toEqual(['cron-1']);
    expect(timesSaid(chat, 'rules.yaml')).toBe(1);
    expect(timesSaid(chat, 'Turn on auto-prune')).toBe(0);
  });

  test('one confirmation sets a rule on every host', async () => {
    const fleet = await fleetOn();
    await Promise.all([fleet.gateway(quietRoot()), fleet.worker('alpha')]);
    await ask(fleet.chat, 'rules set dumps 3d --host all', 'covers 2 hosts');
    fleet.chat.press('Confirm');
    await fleet.chat.next(/Rule set.*Rule set/s);
    await ask(fleet.chat, 'rules --host all', /Host alpha\ndumps 3d.*Host hub\ndumps 3d/s);
  });
});
