import { spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { onCleanup } from './cleanup.js';
import { start, until } from './processes.js';
import { scratch } from './root.js';

export const DESKTOP_PROGRAMS = ['Xvfb', 'dbus-daemon', 'dunst', 'notify-send', 'gdbus'];

/** A display, a session bus that can start nothing by itself, and dunst: all of them this test's own. */
export async function desktop() {
  const folder = scratch();
  const screen = start('Xvfb', ['-displayfd', '1', '-nolisten', 'tcp']);
  onCleanup(() => screen.stop('SIGTERM'));
  const address = `unix:path=${folder}/bus`;
  const policy =
    '<policy context="default"><allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy>';
  writeFileSync(
    `${folder}/bus.conf`,
    `<busconfig><type>session</type><listen>${address}</listen>${policy}</busconfig>`,
  );
  writeFileSync(`${folder}/dunstrc`, '[global]\nmarkup = full\nstack_duplicates = false\n');
  const bus = start('dbus-daemon', ['--nofork', '--print-address', `--config-file=${folder}/bus.conf`]);
  await until(() => bus.output.includes('guid='));
  const DISPLAY = `:${await until(() => /^\d+$/m.exec(screen.output)?.[0])}`;
  const env = {
    PATH: process.env.PATH,
    HOME: folder,
    XDG_RUNTIME_DIR: folder,
    DBUS_SESSION_BUS_ADDRESS: address,
    DISPLAY,
  };
  const count = (which) =>
    Number.parseInt(spawnSync('dunstctl', ['count', which], { env, encoding: 'utf8' }).stdout, 10);
  async function startDaemon() {
    const daemon = start('dunst', ['-print', '-config', `${folder}/dunstrc`], { env });
    await until(() => count('displayed') === 0);
    return daemon;
  }
  return { env, startDaemon, daemon: await startDaemon(), open: () => count('displayed') + count('waiting') };
}
