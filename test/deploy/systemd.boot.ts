/** Boots Debian's systemd in a container with no network, and runs setup in it as a user would. */
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync, realpathSync, rmdirSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { basename, join } from 'node:path';
import { promisify } from 'node:util';
import { shellWord } from '../../core/system/paths.js';
import { onCleanup } from '../support/cleanup.js';
import { describeWith } from '../support/needs.js';
import { standIn } from '../support/platforms/index.js';
import { start, until } from '../support/processes.js';
import { scratch, writeFiles } from '../support/root.js';
import { ask } from '../support/service.js';
import { botFlags } from '../support/setup.js';
import { buildStore, oldAndNew } from '../support/store.js';

const run = promisify(execFile);
/** With the characters that a unit file reads specially. */
const PACKAGE = '/opt/my $keeper 100%';
const SETUP = `node ${shellWord(`${PACKAGE}/dist/gateway/main.js`)} setup`;

/** With no systemd to give it one, nspawn makes its cgroups inside the one that it starts in. */
function ownCgroups(name) {
  if (existsSync('/run/systemd/system')) return [];
  const hierarchies = ['', 'unified', 'systemd'].map((kind) => join('/sys/fs/cgroup', kind));
  const remove = (group) => {
    for (const entry of readdirSync(group, { withFileTypes: true }))
      if (entry.isDirectory()) remove(join(group, entry.name));
    rmdirSync(group);
  };
  return hierarchies
    .filter((hierarchy) => existsSync(join(hierarchy, 'cgroup.procs')))
    .map((hierarchy) => {
      mkdirSync(join(hierarchy, name));
      onCleanup(() => remove(join(hierarchy, name)));
      return join(hierarchy, name, 'cgroup.procs');
    });
}

/** Gives the container's folder, and a function that runs a shell command in it as a user. */
async function boot() {
  const tree = scratch();
  chmodSync(tree, 0o755);
  const packages = '--include=systemd,dbus,sudo,acl,libstdc++6';
  await run('unshare', ['--mount', 'debootstrap', '--variant=minbase', packages, 'bookworm', tree]);

  const binds = [
    `${process.execPath}:/usr/local/bin/node`,
    ...['dist', 'deploy', 'node_modules', 'package.json'].map((name) => `${realpathSync(name)}:${PACKAGE}/${name}`),
  ];
  const cgroups = ownCgroups(basename(tree));
  const script = `${cgroups.map((file) => `echo $$ > ${file} && `).join('')}exec systemd-nspawn "$@"`;
  const options = ['--boot', '--private-network', '--register=no', '--console=pipe', '--link-journal=no', '-D', tree];
  if (cgroups.length > 0) options.push('--keep-unit');
  const nspawn = start('unshare', [
    '--mount',
    'sh',
    '-c',
    script,
    'sh',
    ...options,
    ...binds.map((bind) => `--bind-ro=${bind}`),
  ]);
  onCleanup(() => nspawn.stop('SIGTERM'));

  const { pid } = nspawn.child;
  const init = await until(() => {
    if (nspawn.child.exitCode !== null) throw new Error(nspawn.output);
    const [child] = readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').split(' ');
    return child && existsSync(`/proc/${child}/root/run/systemd/private`) && child;
  });
  async function as(user, command) {
    const shell = ['-t', init, '-a', '/sbin/runuser', '-l', user, '-c', command];
    const done = await run('nsenter', shell, { env: { PATH: process.env.PATH } }).catch((error) => {
      throw new Error(`${error.message}${error.stdout}`);
    });
    return done.stdout.trim();
  }
  await as('root', 'systemctl is-system-running --wait || true');
  return { tree, as };
}

/** Makes a stand-in answer at the same loopback port inside the container, through a socket file. */
async function bridge({ tree, as }, chat) {
  const { port } = new URL(chat.options.apiUrl);
  const socket = `/srv/${port}`;
  const server = createServer((inner) => {
    const outer = connect(Number(port), '127.0.0.1').on('error', () => inner.destroy());
    inner
      .on('error', () => outer.destroy())
      .pipe(outer)
      .pipe(inner);
  });
  await once(server.listen(join(tree, socket)), 'listening');
  onCleanup(() => void server.close());
  const listen = `--socket-property=ListenStream=127.0.0.1:${port}`;
  await as('root', `systemd-run ${listen} /lib/systemd/systemd-socket-proxyd ${socket}`);
}

/** Holds a store open as a running Hermes does, and gives its process id. */
async function holdStore({ as }, uid, root) {
  const script = `const db = require('/srv/modules/better-sqlite3')('/mnt/state.db');
    db.prepare('SELECT count(*) FROM sessions').get(); console.log('held'); setInterval(() => db.open, 1000);`;
  const unit = `hermes-${uid}`;
  await as('root', `ln -sfn ${shellWord(`${PACKAGE}/node_modules`)} /srv/modules`);
  const identity = `setpriv --reuid ${uid} --regid ${uid} --clear-groups`;
  await as('root', `systemd-run -u ${unit} -p BindPaths=${root}:/mnt ${identity} node -e ${shellWord(script)}`);
  await until(async () => /^held$/m.test(await as('root', `journalctl -u ${unit} -o cat`)));
  return as('root', `systemctl show -P MainPID ${unit}`);
}

async function expectToServe(machine, chat, { user, unit, uid }) {
  const { as, tree } = machine;
  const root = `/home/${user}/.hermes`;
  const show = (property) => as('root', `systemctl show -P ${property} ${unit}`);
  await as('root', `useradd -m ${user} && chmod 750 /home/${user}`);
  writeFiles(tree, { [`etc/sudoers.d/${user}`]: `${user} ALL=(ALL) NOPASSWD: ALL\n` });
  buildStore(join(tree, root), { sessions: oldAndNew(5, 2) });
  await as('root', `chown -R ${uid}:${uid} ${root}`);
  await bridge(machine, chat);

  await as(user, `echo ${shellWord(chat.options.botToken)} > /home/${user}/token`);
  const flags = botFlags(chat).toSpliced(4, 2, '--token-file', `/home/${user}/token`).map(shellWord).join(' ');
  expect(await as(user, `${SETUP} ${flags} --rules recommended --yes`)).toContain(`The bot is running, as ${unit}`);
  expect(await show('UnitFileState')).toBe('enabled');
  expect(await as('root', `stat -c %u /proc/${await show('MainPID')}/task`)).toBe(`${uid}`);
  await chat.connected();

  const holder = await holdStore(machine, uid, root);
  await ask(chat, 'sessions optimize --vacuum --dry-run', `(pid ${holder})`);

  const crashed = await show('MainPID');
  await as('root', `kill -KILL ${crashed}`);
  await until(async () => !['0', crashed].includes(await show('MainPID')));
  expect(await show('NRestarts')).toBe('1');
  await ask(chat, 'help', 'reclaim');

  // A second run restarts the service, so that the new admin is let in.
  expect(await as(user, `${SETUP} --admin ${chat.stranger} --yes`)).toContain('The bot is running');
  await ask(chat, 'help', 'reclaim', { user: chat.stranger });

  // A root that is another user's takes sudo, as every command there does.
  const uninstall = SETUP.replace(/setup$/, 'uninstall --yes');
  expect(await as(user, uid === 10_000 ? `sudo ${uninstall}` : uninstall)).toMatch(/^Removed the service/);
  expect(await show('UnitFileState')).not.toBe('enabled');
  expect(await show('MainPID')).toBe('0');
}

describeWith(['mount', 'debootstrap', 'systemd-nspawn'], 'under a booted systemd', () => {
  test("setup's service starts, sees who holds the store, comes back after a crash, and is uninstalled", async () => {
    const machine = await boot();
    const [own, image] = [await standIn('telegram'), await standIn('telegram')];
    await expectToServe(machine, own, { user: 'hermes', uid: 1000, unit: 'hermes-keeper@hermes.service' });
    // As Hermes's image leaves it: the root is user 10000's, in a home that is closed to that user.
    await expectToServe(machine, image, { user: 'me', uid: 10_000, unit: 'hermes-keeper@root.service' });
  }, 600_000);
});
