/** macOS cannot be run here. Its programs and calls are played from output in their documented form. */
import { execFileSync } from 'node:child_process';
import { chmodSync, existsSync, mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { isLowOnInodes } from '../../../core/advisor/warning.js';
import { fromStatfs } from '../../../core/system/disk.js';
import { fromLsof } from '../../../core/system/processes.js';
import { launchd } from '../../../gateway/terminal/setup/launchd.js';
import { runStep } from '../../../gateway/terminal/setup/service.js';
import { onCleanup } from '../../support/cleanup.js';
import { describeWith } from '../../support/needs.js';
import { start } from '../../support/processes.js';
import { scratch, writeFiles } from '../../support/root.js';

const LAUNCHCTL = `#!/bin/sh
cd "$(dirname "$0")"
case $1 in
  print) [ -e loaded ] && printf '%s = {\\n\\tactive count = 1\\n\\ttype = LaunchAgent\\n\\tstate = running\\n}\\n' "$2" || exit 113 ;;
  bootstrap) [ ! -e loaded ] && cp "$3" loaded ;;
  bootout) rm loaded ;;
esac`;

test('the LaunchAgent is installed, installed again and removed, with no sudo', () => {
  const [bin, home, { PATH }] = [writeFiles(scratch(), { launchctl: LAUNCHCTL }), scratch(), process.env];
  chmodSync(join(bin, 'launchctl'), 0o755);
  process.env.PATH = `${bin}:${PATH}`;
  onCleanup(() => Object.assign(process.env, { PATH }));
  const manager = launchd(home);
  const runAll = (steps) => steps.map((step) => [step.asUser, runStep(step, false)][0]);
  expect([manager.isRunning(), manager.remove()]).toEqual([false, []]);
  for (const file of ['/old', '/a & <b>/env']) expect(runAll(manager.install(file))).not.toContain(undefined);
  const read = 'import json, plistlib, sys; print(json.dumps(plistlib.loads(sys.stdin.buffer.read())))';
  const plist = JSON.parse(execFileSync('python3', ['-c', read], { input: readFileSync(join(bin, 'loaded')) }));
  expect([manager.isRunning(), plist.RunAtLoad, plist.ProgramArguments.slice(2)]).toEqual([
    true,
    true,
    ['serve', '--settings', '/a & <b>/env'],
  ]);
  runAll(manager.remove());
  expect([manager.isRunning(), existsSync(join(home, 'Library/LaunchAgents/hermes-keeper.plist'))]).toEqual([
    false,
    false,
  ]);
});

test('an APFS volume with 410 GiB free is not short of inodes', () => {
  const bavail = 410 << 18;
  const disk = fromStatfs({
    bsize: 4096,
    blocks: 2 * bavail,
    bfree: bavail,
    bavail,
    files: 40 * bavail + 2e6,
    ffree: 40 * bavail,
  });
  expect([disk.freeBytes, disk.freeInodes > 2 ** 32, isLowOnInodes(disk)]).toEqual([410 * 2 ** 30, true, false]);
});

describeWith(['lsof'], 'lsof with no locale', () => {
  test('still shows who works in a folder whose name is not ASCII', () => {
    const cwd = join(scratch(), 'проект é');
    mkdirSync(cwd);
    const { pid } = start('cat', [], { cwd }).child;
    const { LC_ALL = '' } = process.env;
    process.env.LC_ALL = 'C';
    onCleanup(() => Object.assign(process.env, { LC_ALL }));
    expect(fromLsof().find((use) => use.pid === pid).paths).toEqual(
      expect.arrayContaining([cwd, expect.stringContaining('\\xd0')]),
    );
  });
});
