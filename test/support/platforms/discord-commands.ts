/** Discord's rules for a command definition, and what its client makes of a typed command. */

const SUBCOMMAND = 1;
const BOOLEAN = 5;

const chars = ({ name, description, options = [] }) =>
  options.reduce((sum, option) => sum + chars(option), name.length + description.length);

export function isValid({ name, description, options = [] }) {
  const required = options.map((option) => Boolean(option.required));
  return (
    /^[-_a-z0-9]{1,32}$/.test(name) &&
    /^.{1,100}$/.test(description) &&
    options.length <= 25 &&
    chars({ name, description, options }) <= 8000 &&
    new Set(options.map((option) => option.name)).size === options.length &&
    new Set(options.map((option) => option.type === SUBCOMMAND)).size <= 1 &&
    required.lastIndexOf(true) < (required.includes(false) ? required.indexOf(false) : options.length) &&
    options.every(isValid)
  );
}

function fill(words, { name: command, options = [] }) {
  const values = new Map();
  while (words.length > 0) {
    const word = words.shift();
    const field = word.startsWith('--') ? options.find(({ name }) => name === word.slice(2)) : options[0];
    if (!field && options.some(({ name }) => name === 'more')) {
      const more = options.find(({ name }) => name === 'more');
      const typed = words[0]?.startsWith('--') === false ? `${word} ${words.shift()}` : word;
      values.set(more, `${values.get(more) ?? ''} ${typed}`);
      continue;
    }
    if (!field) throw new Error(`Discord's /${command} has no field for "${word}"`);
    const value = field.type === BOOLEAN || (word.startsWith('--') ? words.shift() : word);
    values.set(field, values.has(field) ? `${values.get(field)} ${value}` : value);
  }
  return [...values].map(([{ name, type }, value]) => ({ name, type, value }));
}

export function commandData(text, registered) {
  const [first, ...words] = text.trim().split(/\s+/);
  const joined = registered.get(`${first}-${words[0]}`);
  const command = joined ?? registered.get(first);
  if (!command) throw new Error(`Discord has no /${first}`);
  if (joined) words.shift();
  const data = { id: command.id, name: command.name, type: 1 };
  if (command.options?.[0]?.type !== SUBCOMMAND) return { ...data, options: fill(words, command) };
  const subcommand = command.options.find(({ name }) => name === words[0]);
  if (!subcommand) throw new Error(`Discord cannot send "${text}": /${first} needs one of its subcommands`);
  return { ...data, options: [{ type: SUBCOMMAND, name: subcommand.name, options: fill(words.slice(1), subcommand) }] };
}
