import fc from 'fast-check';
import { definitions, entriesOf, spell, typedInput } from '../../adapters/discord/commands.js';
import { slackManifest } from '../../adapters/slack/manifest.js';
import { menu } from '../../adapters/telegram/commands.js';
import { PLATFORMS } from '../../commands/command.js';
import { parse } from '../../commands/input/parse.js';
import { COMMANDS } from '../../commands/registry.js';
import { command } from '../../commands/reply.js';
import { botOn } from '../support/platforms/bot.js';
import { isValid } from '../support/platforms/discord-commands.js';

const declare = (name, more) => ({ name, summary: 's'.repeat(100), scope: 'root', role: 'admin', ...more });
const optionsOf = (count) =>
  Array.from({ length: count }, (_, n) => ({
    name: `option-${'x'.repeat(n % 30)}${n}`,
    summary: 'o'.repeat(120),
    value: n % 3 ? 'V' : undefined,
    filter: n % 2 === 0,
  }));

/** What Discord's client sends when a spelled command is pasted. It throws if there is no such field. */
function pasted(text, registered) {
  const [head, ...parts] = text.slice(1).split(/ (?=[\w-]+:)/);
  const [name, subcommand] = head.split(' ');
  const top = registered.find((definition) => definition.name === name);
  const fields = (subcommand ? top.options.find((option) => option.name === subcommand) : top).options;
  const options = parts.map((part) => {
    const [, field, value] = /^([\w-]+):(.*)$/.exec(part);
    return { name: field, value: fields.find((option) => option.name === field).type === 5 || value };
  });
  return { name, options: subcommand ? [{ type: 1, name: subcommand, options }] : options };
}

function expectUsableOnDiscord(commands) {
  const entries = entriesOf(commands);
  const registered = definitions(entries);
  expect(registered.length).toBeLessThanOrEqual(100);
  expect(registered.filter((definition) => !isValid(definition)).map(({ name }) => name)).toEqual([]);
  for (const { name, argument, options = [] } of commands.filter(({ terminalOnly }) => !terminalOnly)) {
    const given = options
      .filter(({ terminalOnly }) => !terminalOnly)
      .flatMap((option) => (option.value ? [`--${option.name}`, 'a b'] : [`--${option.name}`]));
    const argv = [...name.split(' '), ...(argument ? [argument.choices?.[0] ?? 'word'] : []), ...given];
    const spelled = spell(argv.map((word) => (word === 'a b' ? "'a b'" : word)).join(' '), entries);
    const [got, wanted] = [typedInput(pasted(spelled, registered), entries).argv, argv].map((words) => {
      const { command, input } = parse(words, commands, 'discord');
      return { name: command.name, ...input, flags: input.flags.toSorted() };
    });
    expect(got).toEqual(wanted);
  }
}

test("the registry is within Discord's limits, and every option can be given", () => expectUsableOnDiscord(COMMANDS));

test('so is any other registry', () => {
  const shape = fc.record({ options: fc.nat(60), argument: fc.boolean() });
  const family = fc.array(shape, { minLength: 1, maxLength: 30, size: 'max' });
  const property = fc.property(family, (shapes) =>
    expectUsableOnDiscord(
      shapes.map(({ options, argument }, n) =>
        declare(`family member-${n}`, {
          options: optionsOf(options),
          argument: argument ? { name: 'ID', summary: 'which', repeats: true } : undefined,
        }),
      ),
    ),
  );
  fc.assert(property, { seed: 3, numRuns: 25 });
});

test('filters lose their fields first, from the last, and --dry-run never does', () => {
  const filters = Array.from({ length: 30 }, (_, n) => ({ name: `f${n}`, summary: 'f', filter: true }));
  const [{ options }] = definitions(
    entriesOf([
      declare('prune', { options: [...filters, ...['trash', 'dry-run'].map((name) => ({ name, summary: name }))] }),
    ]),
  );
  expect(options.map(({ name }) => name).slice(-4)).toEqual(['f21', 'trash', 'dry-run', 'more']);
});

test('an open quote in the field for more options is left for the gateway to name', () => {
  const data = { name: 'prune', options: [{ name: 'more', value: '--title "a' }] };
  expect(typedInput(data, entriesOf([declare('prune')]))).toEqual({ text: 'prune --title "a' });
});

test("Telegram's menu has only what matters, and Slack's hint stays within its limit", () => {
  const many = Array.from({ length: 150 }, (_, n) => declare(`command-${n}`));
  const commands = [declare('x'.repeat(33)), ...many, declare('reclaim'), declare('disk')];
  const names = menu(commands).map((entry) => entry.command);
  expect(names).toEqual(['disk', 'reclaim']);
  expect(slackManifest('/keeper', commands).features.slash_commands[0].usage_hint).toHaveLength(1000);
});

const WITH_EXPORT = [declare('disk'), declare('export', { terminalOnly: true })];

test('a terminal command is in no menu', () => {
  const menus = [definitions(entriesOf(WITH_EXPORT)), menu(WITH_EXPORT), slackManifest('/keeper', WITH_EXPORT)];
  expect(JSON.stringify(menus)).not.toContain('export');
});

test.each(PLATFORMS)('%s spells a terminal command for a terminal', async (platform) => {
  const { chat, post } = await botOn(platform, { commands: WITH_EXPORT });
  await post({ blocks: [[command('export --all')]] });
  expect(chat.messages[0].text).toBe('hermes-keeper export --all');
});
