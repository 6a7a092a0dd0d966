import { PLATFORMS } from '../../commands/command.js';
import { help } from '../../commands/help.js';
import { COMMANDS } from '../../commands/registry.js';
import { LEFTOVERS } from '../../core/cleaners/leftovers.js';
import { shownEverywhere, shownOn } from '../support/platforms/shown.js';

const declare = (name, more) => ({ name, summary: `Does ${name}`, ...more });
const FEW = [
  ...['rules', 'reclaim', 'disk', 'disk mute', 'status', 'sessions optimize-storage'].map((name) => declare(name)),
  declare('sessions prune', { options: [{ name: 'older-than', value: 'AGE', summary: 'The age' }] }),
  declare('sessions export', { terminalOnly: true }),
];

const ask = (topic, surface = 'telegram', declarations = FEW) =>
  help.run({ args: topic.split(' ').filter(Boolean), surface, service: { declarations } });
const read = async (topic, surface = 'telegram', declarations = FEW) =>
  shownOn(surface, await ask(topic, surface, declarations));

test('leads with the four commands that matter', async () => {
  expect(shownEverywhere(await ask(''))).toMatchInlineSnapshot(`
"--- slack
Disk full? Start here:
/hermes status: how things stand
/hermes disk: what fills the disk
/hermes reclaim: free space now
/hermes rules: keep it free by itself

/hermes help all lists every command.
[All commands]

--- discord
Disk full? Start here:
/status: how things stand
/disk: what fills the disk
/reclaim: free space now
/rules: keep it free by itself

/help command:all lists every command.
[All commands]

--- telegram
Disk full? Start here:
/status: how things stand
/disk: what fills the disk
/reclaim: free space now
/rules: keep it free by itself

/help all lists every command.
[All commands]"
`);
});

test('shows only those of the four that there are', async () => {
  expect(await read('', 'telegram', [declare('disk')])).not.toMatch(/status|reclaim|rules/);
});

test('its JSON lists every command, with or without "all"', async () => {
  for (const topic of ['', 'all']) {
    const { data } = await ask(topic, 'terminal');
    expect(data.commands.map(({ name }) => name)).toEqual(FEW.map(({ name }) => name));
  }
});

test.each(PLATFORMS)('on %s, "help all" and the help of each command fit one message', async (platform) => {
  const inChat = COMMANDS.filter(({ terminalOnly }) => !terminalOnly);
  const all = (await read('all', platform, COMMANDS)).replace(/[_-]/g, ' ');
  expect(inChat.map(({ name }) => name).filter((name) => !all.includes(name.replace('-', ' ')))).toEqual([]);
  for (const { name, options } of inChat) {
    const text = await read(name, platform, COMMANDS);
    expect(text).not.toContain('more line');
    for (const option of options.filter(({ terminalOnly }) => !terminalOnly))
      expect(text).toContain(`--${option.name}`);
  }
});

test('a terminal command is listed only there, and chat says so', async () => {
  expect(await read('', 'terminal')).toContain('sessions export');
  for (const topic of ['all', 'sessions']) expect(await read(topic)).not.toContain('export');
  await expect(ask('sessions export')).rejects.toThrow('only in a terminal');
});

test('a family is listed, and one command explained', async () => {
  expect(await read('sessions')).not.toContain('--older-than');
  expect(await read('/Sessions_Prune')).toBe('/sessions_prune: Does sessions prune\n\n--older-than AGE: The age');
  expect(await read('sessions_optimize_storage')).toContain('Does sessions optimize-storage');
  expect(await read('disk')).toMatch(/^\/disk: Does disk\n\n\/disk_mute: Does disk mute/);
  await expect(ask('reclam')).rejects.toThrow('Did you mean "reclaim"?');
});

test('"help reclaim" names every kind', async () => {
  const text = await read('reclaim');
  for (const { name, summary } of LEFTOVERS) expect(text).toContain(`\n${name}: ${summary}`);
});
