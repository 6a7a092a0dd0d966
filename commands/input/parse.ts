import { UsageError } from '../../core/errors.js';
import { assertClearAge, isDurationUnit } from '../../core/units.js';
import { type Declaration, type Input, type Option, SURFACES, type Surface } from '../command.js';
import { TERMINAL_OPTIONS } from './options.js';
import { checkLength, DASH, didYouMean, joinWords } from './words.js';

export interface Invocation<D extends Declaration> {
  command: D;
  input: Input;
}

const SHORT_OPTIONS: Record<string, string> = { p: 'profile', y: 'yes', n: 'dry-run', h: 'help' };
/** Lets `--older-than 12 hours` and `--target 2 GB` go without quotes. */
const isUnit = (word: string): boolean => isDurationUnit(word) || /^[kmgt]i?b$/i.test(word);

const keyword = (word: string): string => word.toLowerCase().replace(DASH, '-');

/** Reads the words of a command line against the declarations. `--help` anywhere turns it into `help`. */
export function parse<D extends Declaration>(words: string[], declarations: D[], surface: Surface): Invocation<D> {
  checkLength(words.join(' ').length);
  const ordered = commandFirst(words);
  const end = ordered.includes('--') ? ordered.indexOf('--') : ordered.length;
  if (ordered.length === 0 || ordered.slice(0, end).some((word) => /^-{1,2}h(elp)?$/.test(keyword(word)))) {
    const topic = ordered.slice(0, 2).filter((word) => /^[a-z]/i.test(word) && keyword(word) !== 'help');
    return parse(['help', ...topic], declarations, surface);
  }
  const command = findCommand(ordered, declarations, SURFACES[surface].chat);
  if (!command) return parse(['help'], declarations, surface);
  if (command.terminalOnly && !SURFACES[surface].shell)
    throw new UsageError(`"${command.name}" works only in a terminal.`);
  return { command, input: readInput(ordered.slice(command.name.split(' ').length), command, surface) };
}

/** Hermes's CLI takes `-p work` before the command, so common options may stand there too. */
function commandFirst(words: string[]): string[] {
  let start = 0;
  while (/^-/.test(keyword(words[start] ?? ''))) {
    start += /^-{1,2}(p|profile|host|home|settings)$/.test(keyword(words[start] ?? '')) ? 2 : 1;
  }
  if (start >= words.length)
    return words.length === 0 ? [] : ['help', ...words.filter((word) => /^-+h(elp)?$/.test(word))];
  return [...words.slice(start), ...words.slice(0, start)];
}

/** Undefined for a sentence, where people may write one. */
function findCommand<D extends Declaration>(
  words: string[],
  declarations: D[],
  takesSentences: boolean,
): D | undefined {
  const [first = '', second = ''] = words.map(keyword);
  const named = (name: string): D | undefined => declarations.find((declaration) => declaration.name === name);
  const command = named(`${first} ${second}`) ?? (first.includes(' ') ? undefined : named(first));
  const names = declarations.map(({ name }) => name);
  const family = names.filter((name) => name.startsWith(`${first} `));
  const straySubcommand = command?.name === first && !command.argument && family.length > 0 && /^[a-z]+$/.test(second);
  if (command && !straySubcommand) return command;

  const typed = `${first} ${second}`.trim();
  const nearest = second ? didYouMean(typed, names) : '';
  const isSentence =
    words.join().endsWith('?') || (words.length > 2 && !words.some((word) => /^-/.test(keyword(word))));
  if (takesSentences && isSentence && !nearest) return undefined;
  const deletes = (name: string): boolean => named(name)?.deletes === true;
  const listed = second ? family.filter((name) => !deletes(name)) : family;
  const guess =
    nearest ||
    (listed.length > 0 ? ` Try: ${listed.join(', ')}.` : didYouMean(first, names)) ||
    didYouMean(first, [...new Set(names.map((name) => name.split(' ')[0] ?? name))]);
  // Whoever mistypes at night follows the hint.
  const isSafe = !names.some((name) => deletes(name) && guess.includes(`"${name}"`));
  const hint = (isSafe && guess) || ` "help${family.length > 0 ? ` ${first}` : ''}" lists them.`;
  throw new UsageError(`There is no command "${family.length > 0 ? typed : first}".${hint}`);
}

function readInput(words: string[], command: Declaration, surface: Surface): Input {
  const options = [...(command.options ?? []), ...TERMINAL_OPTIONS];
  const input: Input = { args: [], flags: [], values: {}, lists: {} };
  const rest = [...words];
  for (let word = rest.shift(); word !== undefined; word = rest.shift()) {
    if (word === '--') {
      input.args.push(...rest.splice(0));
      break;
    }
    const [, head = '', attached] = /^([^=]*)(?:=(.*))?$/s.exec(word) ?? [];
    const spelled = keyword(head).replace(/^-+/, '').replaceAll('_', '-');
    const dashed = /^-+[a-z]/.test(keyword(head));
    const name = dashed && Object.hasOwn(SHORT_OPTIONS, spelled) ? SHORT_OPTIONS[spelled] : spelled;
    const option = options.find((candidate) => candidate.name === name);
    // Two-word options may go bare, as `dry-run`, since dashes are awkward on a phone.
    const isText =
      command.argument?.text &&
      (!dashed ||
        !(
          option ||
          (word.length > 4 &&
            didYouMean(
              spelled,
              options.map((each) => each.name),
            ))
        ));
    if (isText || (!dashed && !(option && spelled.includes('-')))) input.args.push(word);
    else if (!option) throw unknownOption(name ?? spelled, command);
    else if (option.terminalOnly && !SURFACES[surface].shell)
      throw new UsageError(`--${name} works only in a terminal.`);
    else record(input, option, option.value ? takeValue(option, attached, rest) : attached);
  }
  checkArguments(input.args, command);
  // Whatever deletes is a job.
  if ('kind' in command && command.kind === 'job') {
    for (const { name, value } of options) if (value === 'AGE') assertClearAge(input.values[name] ?? '', `--${name}`);
  }
  return input;
}

function takeValue(option: Option, attached: string | undefined, rest: string[]): string {
  const value = attached ?? (/^-+[a-z]/.test(keyword(rest[0] ?? '')) ? undefined : rest.shift());
  if (!value?.trim()) throw new UsageError(`--${option.name} needs a value: --${option.name} ${option.value}.`);
  if (/^[\d.]+$/.test(value) && isUnit(rest[0] ?? '')) return `${value} ${rest.shift()}`;
  if (/^\d{4}\D\d\d\D\d\d/.test(value)) return value.replace(DASH, '-');
  // A shell leaves curly quotes on the word.
  return value.replace(/^[“‘](.+)[”’]$/s, '$1');
}

function record(input: Input, { name, value: placeholder, repeats }: Option, value: string | undefined): void {
  if (value === undefined) input.flags.push(name);
  else if (!placeholder) throw new UsageError(`--${name} takes no value.`);
  else if (repeats) input.lists[name] = [...(input.lists[name] ?? []), value];
  else if ((input.values[name] ?? value) !== value) throw new UsageError(`--${name} is given twice.`);
  else input.values[name] = value;
}

function unknownOption(name: string, command: Declaration): UsageError {
  if (name === 'profile' && command.scope === 'root') {
    return new UsageError(`"${command.name}" covers every profile, so it takes no --profile.`);
  }
  const known = [...(command.options ?? []), ...TERMINAL_OPTIONS].map((option) => option.name);
  const hint = didYouMean(name, known, '--') || ` See "help ${command.name}".`;
  return new UsageError(`"${command.name}" has no option --${name}.${hint}`);
}

function checkArguments(args: string[], { name, argument }: Declaration): void {
  if (argument?.required && args.length === 0)
    throw new UsageError(`"${name}" needs ${argument.name}: ${argument.summary}.`);
  const extra = argument?.repeats ? undefined : args[argument ? 1 : 0];
  if (extra !== undefined) throw new UsageError(`"${name}" does not take "${extra}". See "help ${name}".`);
}

/** The command in its usual spelling, without the options that only say where to run it or how to answer. */
export function titleOf({ name, scope }: Declaration, { args, flags, values, lists }: Input): string {
  const common = [
    ...TERMINAL_OPTIONS.map((option) => option.name),
    'host',
    ...(scope === 'profile' ? ['profile'] : []),
  ];
  const own = (option: string): boolean => !common.includes(option);
  const valued = [...Object.entries(values), ...Object.entries(lists)].filter(([option]) => own(option));
  return joinWords([
    ...name.split(' '),
    ...args,
    ...flags.filter(own).map((flag) => `--${flag}`),
    ...valued.flatMap(([option, given]) => [given ?? []].flat().flatMap((value) => [`--${option}`, value])),
  ]);
}
