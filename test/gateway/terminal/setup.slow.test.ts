import { execFileSync } from 'node:child_process';
import { chmodSync, chownSync, existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { keeper } from '../../support/cli.js';
import { fill, mountFilesystem } from '../../support/mount.js';
import { describeWith } from '../../support/needs.js';
import { standIn } from '../../support/platforms/index.js';
import { start, until } from '../../support/processes.js';
import { writeFiles } from '../../support/root.js';
import { ask, launch } from '../../support/service.js';
import { botFlags, newHome } from '../../support/setup.js';
import { inTerminal } from '../../support/tmux.js';

// Every run has `--service print`, so that no test installs a unit on the machine that it runs on.
const script = ({ root, env }, args, more = {}) =>
  keeper(root, ['setup', '--service', 'print', ...args], { env: { ...env, ...more } });
const wizard = ({ root, env }, args) => inTerminal(root, ['setup', '--service', 'print', ...args], env);

async function answer(terminal, question, typed = '') {
  await terminal.shows(new RegExp(`◆ +${question}`));
  terminal.enter(typed);
}

async function pasteTokens(terminal, { options }) {
  await answer(terminal, 'Paste the bot token', options.botToken);
  if (options.appToken) await answer(terminal, 'Paste the app-level token', options.appToken);
}

async function codeOn(terminal, chat) {
  const [, code] = /\b(\d{8})\n.*\n.*Waiting for it/.exec(await terminal.shows(/Waiting for it/));
  await chat.connected();
  return code;
}

describeWith(['tmux', 'mount'], 'in a terminal', () => {
  test.each(['telegram', 'discord', 'slack'])(
    'goes from an empty home to a delivered alert on %s',
    async (platform) => {
      const [chat, user] = [await standIn(platform), newHome()];
      const disk = mountFilesystem('tmpfs', 64);
      writeFiles(disk, { 'config.yaml': 'model: test\n' });
      execFileSync('sh', ['-c', 'rm -r "$2" && ln -s "$1" "$2"', 'sh', disk, user.root]);

      const terminal = wizard(user, ['--api-url', chat.options.apiUrl]);
      await terminal.shows(/Which chat platform/);
      terminal.press(...Array(['telegram', 'discord', 'slack'].indexOf(platform)).fill('Down'), 'Enter');
      await pasteTokens(terminal, chat);
      const code = await codeOn(terminal, chat);
      chat.say('help 12345678', { user: chat.stranger });
      await chat.next('Send the code');
      chat.say(platform === 'slack' ? code : `help ${code}`);
      await answer(terminal, 'Where should alerts go');
      expect(await chat.next('Test alert')).toMatchObject({ channel: chat.channel });
      await answer(terminal, 'Set these rules');
      await answer(terminal, 'Keep old conversations for ever');
      await answer(terminal, 'Let the agent search old history');
      const screen = await terminal.shows(/exit \d/);
      expect(screen).toMatch(/To start the bot.*exit 0/s);
      expect(screen).not.toContain(chat.options.botToken);

      expect(statSync(user.file).mode & 0o777).toBe(0o600);
      expect(user.saved()[`KEEPER_${platform.toUpperCase()}_ADMINS`]).toBe(chat.admin);
      const rules = readFileSync(join(disk, 'keeper/rules.yaml'), 'utf8');
      for (const name of ['logs', 'dumps', 'media', 'free', 'summary']) expect(rules).toContain(`\n${name}: `);
      expect(rules).toContain('trash: forever');
      expect(readFileSync(join(disk, 'config.yaml'), 'utf8')).toBe('model: test\n');
      expect(await keeper(user.root, ['doctor'], { env: user.env })).toMatchObject({ code: 0 });

      // The service has nothing but the file that setup wrote.
      fill(disk);
      await launch('serve', user.root, user.env);
      expect(await chat.next(/Critical/)).toMatchObject({ channel: chat.channel });
      await chat.connected();
      await ask(chat, 'help', 'reclaim');
    },
  );

  test('asks again after a wrong token or a refused alert, and Ctrl-C then leaves nothing', async () => {
    const [chat, user] = [await standIn('telegram'), newHome()];
    const terminal = wizard(user, ['--platform', 'telegram', '--api-url', chat.options.apiUrl]);
    await answer(terminal, 'Paste the bot token', '“1:quoted”');
    await terminal.shows(/curly quote/);
    terminal.enter('1:wrong');
    await terminal.shows(/▲ .*Unauthorized/);
    await pasteTokens(terminal, chat);
    const code = await codeOn(terminal, chat);
    chat.say(`help ${code}`);
    await chat.next('That is the code');
    chat.failPosts('refused', { times: 1 });
    await answer(terminal, 'Where should alerts go');
    await answer(terminal, 'What now');
    await terminal.shows(/not delivered.*was delivered.*Set these rules/s);
    terminal.press('C-c');
    await terminal.shows(/Nothing was changed.\nexit 3/);
    expect(readdirSync(user.home, { recursive: true })).toEqual(['.hermes', '.hermes/config.yaml']);
  });

  test("notices Hermes's own app token, and asks for both tokens again", async () => {
    const [chat, user] = [await standIn('slack'), newHome({ '.hermes/.env': 'SLACK_APP_TOKEN=xapp-hermes\n' })];
    const terminal = wizard(user, botFlags(chat).slice(0, 4));
    await pasteTokens(terminal, { options: { ...chat.options, appToken: 'xapp-hermes' } });
    await terminal.shows(/Use it for alerts only/);
    terminal.type('n');
    await pasteTokens(terminal, chat);
    expect(await terminal.shows(/Waiting for it/)).toMatch(/"command":"\/keeper".*\/keeper \d{8}/s);
  });

  test('Ctrl-D cancels too', async () => {
    const terminal = wizard(newHome(), botFlags(await standIn('telegram')).slice(0, 4));
    await terminal.shows(/Paste the bot token/);
    terminal.press('C-d');
    expect(await terminal.shows(/exit \d/)).toMatch(/Nothing was changed.\nexit 3/);
  });

  test('Ctrl-C while it waits for the code leaves nothing', async () => {
    const [chat, user] = [await standIn('telegram'), newHome()];
    const terminal = wizard(user, botFlags(chat).slice(0, 6));
    await codeOn(terminal, chat);
    terminal.press('C-c');
    await terminal.shows(/Nothing was changed.\nexit 3/);
    expect(existsSync(user.file)).toBe(false);
  });

  test('run again, it asks what to change, and does not receive beside the bot', async () => {
    const [chat, user] = [await standIn('telegram'), newHome()];
    await script(user, botFlags(chat));
    const before = user.text();
    const terminal = inTerminal(user.root, ['setup'], user.env);
    await terminal.shows(/What would you like to change/);
    terminal.press('Down', 'Enter');
    await answer(terminal, "The admin's user id", '777');
    await terminal.shows(/exit 0/);
    expect(user.text()).toBe(before.replace(`ADMINS=${chat.admin}`, '$&,777'));
    expect(JSON.stringify(chat.calls)).not.toContain('getUpdates');
  });
});

describe('in a script', () => {
  test('takes every answer from a flag, keeps the proxy of the shell, and changes nothing the second time', async () => {
    const [chat, user] = [await standIn('slack'), newHome()];
    const flags = [...botFlags(chat), '--rules', 'recommended', '--alias', '/srv/in a box', '--json'];
    const first = await script(user, flags, { no_proxy: '127.0.0.1, example.com' });
    expect(first.json()).toMatchObject({ outcome: 'done', root: user.root, settingsFile: user.file, rules: true });
    expect(first.stdout + first.stderr).not.toContain(chat.options.botToken);
    expect(user.saved()).toMatchObject({
      ...chat.env,
      KEEPER_SLACK_HOME_CHANNEL: chat.channel,
      KEEPER_ROOT_ALIASES: '/srv/in a box',
      no_proxy: '127.0.0.1, example.com',
    });
    expect((await script(user, flags)).json()).toMatchObject({ outcome: 'done', changed: [] });
    expect(chat.messages).toMatchObject([{ text: expect.stringContaining('Test alert'), channel: chat.channel }]);
  });

  test('--yes sets no rule, and with no channel the test alert goes to the admin', async () => {
    const [chat, user] = [await standIn('discord'), newHome()];
    expect(await script(user, [...botFlags(chat).slice(0, -2), '--yes'])).toMatchObject({ code: 0 });
    expect(chat.messages).toMatchObject([{ user: chat.admin }]);
    expect(readdirSync(user.root)).toEqual(['config.yaml']);
  });

  test("never receives on Hermes's own token, and posts to Hermes's channel", async () => {
    const chat = await standIn('telegram');
    const hermes = `TELEGRAM_BOT_TOKEN=${chat.options.botToken}\nTELEGRAM_HOME_CHANNEL=-100777\n`;
    const { stdout } = await script(newHome({ '.hermes/.env': hermes }), botFlags(chat).slice(0, 6));
    expect(stdout).toContain("Hermes's own bot");
    expect(chat.messages).toMatchObject([{ channel: '-100777' }]);
    expect(JSON.stringify(chat.calls)).not.toContain('getUpdates');
  });

  test.each([
    ['no platform', () => [], 2, 'Pass --platform'],
    ['no token', (flags) => flags.slice(0, 4), 2, 'Pass --token'],
    ['no admin', (flags) => flags.slice(0, 6), 2, 'Pass --admin'],
    ['a wrong token', (flags) => flags.with(5, '1:wrong'), 1, 'token'],
    ['a name for an id', (flags) => flags.with(7, '@someone'), 2, 'takes user ids'],
    ['a missing root', (flags) => [...flags, '--home', '/nowhere'], 2, 'no folder /nowhere'],
    ['a refused alert', (flags) => flags, 1, 'not delivered'],
  ])('%s is an error, and nothing is saved', async (_, change, code, message) => {
    const [chat, user] = [await standIn('telegram'), newHome()];
    chat.failPosts('refused');
    expect(await script(user, change(botFlags(chat)))).toMatchObject({
      code,
      stderr: expect.stringContaining(message),
    });
    expect(readdirSync(user.home)).toEqual(['.hermes']);
  });
});

describeWith(['mount', 'setfacl'], 'as root', () => {
  test("finds a container's alias, and lets the image's user into a closed home only when told to", async () => {
    const [chat, user] = [await standIn('telegram'), newHome()];
    chmodSync(user.home, 0o700);
    for (const path of [user.root, join(user.root, 'config.yaml')]) chownSync(path, 10_000, 10_000);
    const flags = [...botFlags(chat), '--rules', 'recommended'];
    const line = `setfacl -m u:10000:x ${user.home}`;
    expect(await script(user, flags)).toMatchObject({ code: 1, stderr: expect.stringContaining(line) });

    expect(await script(user, [...flags, '--yes'])).toMatchObject({ code: 0 });
    expect(user.saved().KEEPER_ROOT_ALIASES).toBe('/opt/data');
    expect(statSync(join(user.root, 'keeper/rules.yaml')).uid).toBe(10_000);
    expect(await keeper(user.root, ['doctor'], { env: user.env })).toMatchObject({ code: 0 });
  });

  test("on another user's root it goes on under sudo, and hands sudo no token", async () => {
    const [chat, user] = [await standIn('telegram'), newHome({ 'bin/sudo': '#!/bin/sh\necho "sudo got: $*"\n' })];
    writeFiles(user.home, { token: chat.options.botToken });
    execFileSync('sh', ['-c', 'chown -R 4343 . && chown -R 10000 .hermes && chmod +x bin/sudo'], { cwd: user.home });
    const asUser = (args, more) =>
      keeper(user.root, ['setup', '--service', 'print', '--yes', ...args], {
        uid: 4343,
        gid: 4343,
        env: { ...user.env, PATH: join(user.home, 'bin'), ...more },
      });
    const refused = {
      code: 1,
      stdout: expect.not.stringContaining('sudo got'),
      stderr: expect.stringContaining('-file'),
    };
    expect(await asUser(botFlags(chat))).toMatchObject(refused);
    expect(await asUser([], chat.env)).toMatchObject(refused);

    const { stdout } = await asUser(botFlags(chat).toSpliced(4, 2, '--token-file', join(user.home, 'token')));
    expect(stdout).toMatch(/sudo got: -n .* --token-file .* --home \S+\/\.hermes\n/);
    expect(stdout).not.toContain(chat.options.botToken);
  });

  test('finds the root that a running container has mounted, wherever it is', async () => {
    const [user, elsewhere] = [newHome(), writeFiles(mountFilesystem('tmpfs', 1), { 'my data/config.yaml': '' })];
    const root = join(elsewhere, 'my data');
    const mounts = 'mount -t tmpfs none /opt && mkdir /opt/data && mount --bind "$0" /opt/data && echo up && exec cat';
    const container = start('unshare', ['--mount', 'sh', '-c', mounts, root]);
    await until(() => container.output.includes('up'));
    const terminal = inTerminal(root, ['setup', '--service', 'print'], { ...user.env, HOME: elsewhere });
    expect(await terminal.shows(/◆/)).toContain(root);
    expect((await script(user, ['--home', root])).stdout).toContain(`${root}, also known as /opt/data`);
  });

  test('says before any question that the disk has no room for the settings', async () => {
    const HOME = writeFiles(mountFilesystem('tmpfs', 1), { '.hermes/config.yaml': '' });
    fill(HOME);
    expect(await script(newHome(), [], { HOME })).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('reclaim'),
    });
  });
});

test.each([
  ['media: 365d\nlogs: off\n', 'media: 365d\nlogs: off\ndumps: 3d\nfree: 15%\nsummary: weekly\n', 0],
  ['meida: 365d\n', 'meida: 365d\n', 3],
])('the recommended rules change none of %j', async (before, after, code) => {
  const [chat, user] = [await standIn('telegram'), newHome()];
  writeFiles(user.root, { 'keeper/rules.yaml': before });
  expect(await script(user, [...botFlags(chat), '--rules', 'recommended'])).toMatchObject({ code });
  expect(readFileSync(join(user.root, 'keeper/rules.yaml'), 'utf8')).toBe(after);
});
