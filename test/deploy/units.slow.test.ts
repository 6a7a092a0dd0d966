import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { DAY } from '../../core/units.js';
import { BIN, envFor } from '../support/cli.js';
import { project } from '../support/git.js';
import { age } from '../support/installs.js';
import { monitor } from '../support/monitor.js';
import { describeWith } from '../support/needs.js';
import { standIn } from '../support/platforms/index.js';
import { start, until } from '../support/processes.js';
import { startRedis } from '../support/redis.js';
import { scratch, writeFiles } from '../support/root.js';
import { lowRoot, settingsFor } from '../support/service.js';
import { startOwner } from '../support/store-owner.js';

const UNITS = ['deploy/hermes-keeper@.service', 'deploy/hermes-keeper-worker@.service'];
const [serve, worker] = UNITS.map((path) =>
  Object.fromEntries([...readFileSync(path, 'utf8').matchAll(/^(\w+)=(.*)$/gm)].map((match) => match.slice(1))),
);
const analyze = (...args) => spawnSync('systemd-analyze', args, { encoding: 'utf8' });

/** Arguments for setpriv, which leave a program only these capabilities. */
const confinedTo = (capabilities) => [
  '--no-new-privs',
  `--bounding-set=-all${capabilities.toLowerCase().replace(/ ?cap_/g, ',+')}`,
];

const syscallsIn = (names) =>
  names.flatMap((name) =>
    name.startsWith('@') ? syscallsIn(analyze('syscall-filter', name).stdout.match(/(?<=^ +)[@\w-]+$/gm)) : name,
  );

test("the worker's unit differs only in what it runs", () => {
  expect(worker).toEqual({
    ...serve,
    Description: worker.Description,
    ExecStart: serve.ExecStart.replace(/serve$/, 'worker'),
  });
});

test('no directive hides processes, or needs free space to start', () => {
  const harmful = /^(Private|ProtectProc|ProcSubset|Group|DynamicUser|(State|Cache|Logs)Directory)/;
  expect(Object.keys(serve).filter((name) => harmful.test(name))).toEqual([]);
});

describeWith(['systemd-analyze'], 'systemd', () => {
  test.each(UNITS)('finds no fault in %s, and rates it as confined', (unit) => {
    expect(analyze('verify', unit)).toMatchObject({ status: 0, stderr: expect.not.stringContaining('hermes-keeper') });
    expect(analyze('security', '--offline=true', '--threshold=40', unit).status).toBe(0);
  });
});

// No systemd is booted for these: its limits are applied with setpriv, or compared with a trace.
describeWith(['mount', 'setpriv', 'strace', 'systemd-analyze', 'redis-server'], "within the unit's limits", () => {
  test('a Hermes that runs as root is still seen, as it would not be with no capabilities', async () => {
    const store = join(lowRoot(), 'state.db');
    const hermes = await startOwner(store);
    await hermes.sql('SELECT count(*) FROM sessions');
    const script = `import('./dist/core/sqlite/holders.js').then((m) => console.log(m.findHolders('${store}').length))`;
    const holders = (capabilities) =>
      Number(execFileSync('setpriv', [...confinedTo(capabilities), process.execPath, '-e', script]));
    expect([holders(serve.CapabilityBoundingSet), holders('')]).toEqual([1, 0]);
  });

  test('the service prunes in place and removes a worktree, with only the allowed calls and sockets', async () => {
    const [chat, redis, http] = await Promise.all([standIn('telegram'), startRedis(), monitor()]);
    const root = lowRoot({ old: 60, config: 'sessions:\n  auto_prune: false\n' });
    const repository = project({ root });
    const tree = repository.tree('hermes-0123abcd');
    age(repository.repo, 30 * DAY);
    await (await startOwner(join(root, 'state.db'))).sql('SELECT count(*) FROM sessions');
    const trace = join(writeFiles(scratch(), { trace: '' }), 'trace');
    const env = envFor(root, {
      ...settingsFor(chat),
      ...http.env,
      KEEPER_REDIS_URL: redis.url,
      KEEPER_DISK_WARNINGS: 'off',
    });
    // With -D the service is the child, and so gets the signals.
    const traced = ['strace', '-Dfqq', '-s0', '-o', trace, process.execPath, BIN, 'serve'];
    const service = start('setpriv', [...confinedTo(serve.CapabilityBoundingSet), ...traced], { env });
    await until(() => service.output.includes('is connected'), 100_000);
    for (const [command, button, receipt] of [
      ['sessions prune', 'Move to trash', /(Pruned|Moved) 60 conversations/],
      ['worktree prune', 'Confirm', 'Removed 1'],
    ]) {
      const before = chat.messages.length;
      chat.say(command);
      await until(() => chat.messages.slice(before).some(({ buttons }) => buttons[0]?.label === button));
      chat.press(button);
      await chat.next(receipt);
    }
    expect(existsSync(tree)).toBe(false);
    expect(await service.stop('SIGTERM')).toEqual([0, null]);

    const text = readFileSync(trace, 'utf8');
    const outside = (pattern, allowed) => [...new Set(text.match(pattern))].filter((name) => !allowed.includes(name));
    expect(text).toContain('FALLOC_FL_PUNCH_HOLE');
    expect(outside(/(?<=^\d+ +)\w+(?=\()/gm, syscallsIn(serve.SystemCallFilter.split(' ')))).toEqual([]);
    expect(outside(/(?<= socket\()AF_\w+/g, serve.RestrictAddressFamilies.split(' '))).toEqual([]);
  });
});
