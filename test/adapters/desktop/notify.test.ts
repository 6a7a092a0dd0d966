import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { desktopNotifier } from '../../../adapters/desktop/notify.js';
import { command } from '../../../commands/reply.js';
import { DESKTOP_PROGRAMS, desktop } from '../../support/desktop.js';
import { describeWith } from '../../support/needs.js';
import { until } from '../../support/processes.js';
import { scratch } from '../../support/root.js';

const words = (text) => ({ blocks: [text] });
const quiet = { debug() {}, info() {}, warn() {} };

describeWith(DESKTOP_PROGRAMS, 'on a real notification daemon', () => {
  test('a notification replaces the one with its key, also after a restart, until it is withdrawn', async () => {
    const { env, daemon, open } = await desktop();
    const notifier = desktopNotifier(quiet, env);
    await Promise.all([notifier.show('a/b', words('First')), notifier.show('a/b', words('Second'))]);
    await notifier.show('other', words('Other'));
    expect(await desktopNotifier(quiet, env).show('a/b', words('Third'))).toBe(true);
    await until(() => daemon.output.includes("body: 'Third'"));
    expect(open()).toBe(2);
    expect(daemon.output).toMatch(/timeout: 0\s+urgency: CRITICAL/);
    await desktopNotifier(quiet, env).withdraw('a/b');
    expect(open()).toBe(1);
  });

  test('text stays text', async () => {
    const { env, daemon } = await desktop();
    await desktopNotifier(quiet, env).show('k', { blocks: ['-u <b>é</b> & \\n \\074 $(id)', [command('disk')]] });
    await until(() => daemon.output.includes('hermes-keeper disk'));
    expect(daemon.output).toContain("body: '-u &lt;b&gt;é&lt;/b&gt; &amp; \\n \\074 $(id)\nhermes-keeper disk'");
  });

  test("never closes another program's notification that has since been given the same id", async () => {
    const { env, daemon, startDaemon, open } = await desktop();
    const notifier = desktopNotifier(quiet, env);
    await notifier.show('k', words('Ours'));
    await daemon.stop();
    await startDaemon();
    execFileSync('notify-send', ['--expire-time=0', 'Theirs'], { env });
    await notifier.withdraw('k');
    expect(open()).toBe(1);
  });
});

test('says what is missing, and does not throw', async () => {
  const warnings = [];
  const notifier = desktopNotifier({ ...quiet, warn: (text) => warnings.push(text) }, { PATH: scratch() }, 'linux');
  expect(await notifier.show('k', words('Low'))).toBe(false);
  expect(warnings).toEqual([expect.stringContaining('notify-send is not installed')]);
});

test('on macOS the text is an argument, never part of the script', async () => {
  const folder = scratch();
  writeFileSync(`${folder}/osascript`, `#!/bin/sh\nprintf '%s\\n' "$@" > ${folder}/args`, { mode: 0o755 });
  const text = '" & (do shell script "id") & "';
  await desktopNotifier(quiet, { PATH: folder }, 'darwin').show('k', words(text));
  const args = readFileSync(`${folder}/args`, 'utf8').trimEnd().split('\n');
  expect(args.slice(-2)).toEqual(['hermes-keeper', text]);
  expect(args.slice(0, -1).join()).not.toContain('shell');
});
