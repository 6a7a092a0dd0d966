/** Shell completion, made from the registry. A script holds all it needs, so pressing Tab starts no program. */
import type { Declaration, Input, Option } from '../../commands/command.js';
import { TERMINAL_OPTIONS } from '../../commands/input/options.js';
import { PROGRAMS } from '../../commands/programs.js';
import { COMMANDS } from '../../commands/registry.js';
import { UsageError } from '../../core/errors.js';

interface Word {
  name: string;
  summary: string;
}

/** What may be typed after some words, such as `/sessions/prune`. The path is empty before the first word. */
interface Position {
  path: string;
  words: Word[];
  options: Word[];
  /** The options that take a value, and those of them whose value is a file or folder. */
  valued: string[];
  files: string[];
}

const HELP: Option = { name: 'help', summary: 'Explain the command' };
const VERSION: Option = { name: 'version', summary: 'Print the version' };

function nextWords(prefix: string[], declarations: Declaration[]): Word[] {
  const below = declarations.filter(({ name }) => prefix.every((word, index) => name.split(' ')[index] === word));
  const names = new Set(below.flatMap(({ name }) => name.split(' ')[prefix.length] ?? []));
  return [...names].map((name) => {
    const whole = [...prefix, name];
    const own = below.find((declaration) => declaration.name === whole.join(' '));
    return {
      name,
      summary:
        own?.summary ??
        nextWords(whole, below)
          .map((word) => word.name)
          .join(', '),
    };
  });
}

function position(prefix: string[], words: Word[], own: Option[]): Position {
  const options = [...own, ...TERMINAL_OPTIONS, HELP].map((option) => ({ ...option, name: `--${option.name}` }));
  const valued = options.filter(({ value }) => value);
  return {
    path: prefix.map((word) => `/${word}`).join(''),
    words,
    options,
    valued: ['-p', ...valued.map(({ name }) => name)],
    files: valued.filter(({ value = '' }) => /^(DIR|FILE|PATH)$/.test(value)).map(({ name }) => name),
  };
}

function positionsOf(declarations: Declaration[]): Position[] {
  const all = declarations.flatMap(({ options = [] }) => options);
  // These two may also stand before the command.
  const early = ['profile', 'host'].flatMap((wanted) => all.find(({ name }) => name === wanted) ?? []);
  const firstWords = nextWords([], declarations);
  const names = new Set([...firstWords, ...declarations].map(({ name }) => name));
  const commands = [...names].map((name) => {
    const prefix = name.split(' ');
    const { argument, options = [] } = declarations.find((declaration) => declaration.name === name) ?? {};
    const choices = (argument?.choices ?? []).map((choice) => ({ name: choice, summary: '' }));
    const topics = name === 'help' ? [{ name: 'all', summary: 'Every command' }, ...firstWords] : [];
    return position(prefix, [...nextWords(prefix, declarations), ...choices, ...topics], options);
  });
  const topics = firstWords.map(({ name }) => position(['help', name], nextWords([name], declarations), []));
  return [position([], firstWords, [...early, VERSION]), ...commands, ...topics];
}

const quoted = (text: string): string => `'${text.replaceAll("'", `'\\''`)}'`;
const fishQuoted = (text: string): string => `'${text.replace(/['\\]/g, '\\$&')}'`;

/** For bash and zsh: sets the four lists for the words typed so far, which are its arguments. */
function shFunctions(positions: Position[], show: (word: Word) => string): string {
  const list = (words: Word[]): string => words.map((word) => quoted(show(word))).join(' ');
  const cases = positions.map(
    ({ path, words, options, valued, files }) => `    ${quoted(path)})
      next=(${list(words)})
      flags=(${list(options)})
      valued=' ${valued.join(' ')} ' files=' ${files.join(' ')} ' ;;`,
  );
  return `_hermes_keeper_at() {
  case $1 in
${cases.join('\n')}
    *) return 1 ;;
  esac
}

# Leaves in "wants" the option whose value comes next, if any.
_hermes_keeper_read() {
  local word at=
  _hermes_keeper_at ''
  for word in "$@"; do
    if [[ -n $wants ]]; then [[ $word == '=' ]] || wants=
    elif [[ $valued == *" $word "* ]]; then wants=$word
    elif _hermes_keeper_at "$at/$word"; then at=$at/$word
    elif [[ $word != -* ]]; then next=()
    fi
  done
}`;
}

function bash(positions: Position[]): string {
  return `${shFunctions(positions, ({ name }) => name)}

_hermes_keeper() {
  local next flags valued files wants= typed=\${COMP_WORDS[COMP_CWORD]}
  _hermes_keeper_read "\${COMP_WORDS[@]:1:COMP_CWORD-1}"
  COMPREPLY=()
  if [[ -n $wants ]]; then
    [[ $files == *" $wants "* ]] && compopt -o default
    return 0
  fi
  [[ $typed == -* || \${#next[@]} == 0 ]] && next=("\${flags[@]}")
  COMPREPLY=($(compgen -W "\${next[*]}" -- "$typed"))
}

complete -F _hermes_keeper hermes-keeper
`;
}

function zsh(positions: Position[]): string {
  return `#compdef hermes-keeper

${shFunctions(positions, ({ name, summary }) => (summary ? `${name}:${summary}` : name))}

_hermes-keeper() {
  local -a next flags
  local valued files wants=
  _hermes_keeper_read "\${(@)words[2,CURRENT-1]}"
  compset -P 1 '--*=' && wants=\${IPREFIX%=}
  if [[ -n $wants ]]; then
    [[ $files == *" $wants "* ]] && _files
    return
  fi
  [[ $PREFIX == -* || $#next == 0 ]] && next=("\${flags[@]}")
  _describe hermes-keeper next
}

# Either loaded from $fpath at the first Tab, or sourced.
if [[ $funcstack[1] == _hermes-keeper ]]; then _hermes-keeper "$@"; else compdef _hermes-keeper hermes-keeper; fi
`;
}

function fish(positions: Position[]): string {
  const list = (words: Word[]): string => words.map(({ name, summary }) => fishQuoted(`${name}\t${summary}`)).join(' ');
  const cases = positions.map(
    ({ path, words, options, valued, files }) => `        case ${fishQuoted(path)}
            set next ${list(words)}
            set flags ${list(options)}
            set valued ${valued.join(' ')}
            set files ${files.join(' ')}`,
  );
  return `function __hermes_keeper_at --no-scope-shadowing
    switch $argv[1]
${cases.join('\n')}
        case '*'
            return 1
    end
    return 0
end

function __hermes_keeper
    for name in next flags valued files wants at
        set -f $name
    end
    __hermes_keeper_at ''
    for word in (commandline -opc)[2..]
        if test -n "$wants"
            set wants
        else if contains -- $word $valued
            set wants $word
        else if __hermes_keeper_at "$at/$word"
            set at "$at/$word"
        else if not string match -q -- '-*' $word
            set next
        end
    end
    set -l typed (commandline -ct)
    if test -n "$wants"
        contains -- $wants $files; and __fish_complete_path "$typed"
    else if string match -q -- '-*' "$typed"; or not set -q next[1]
        printf '%s\\n' $flags
    else
        printf '%s\\n' $next
    end
end

complete -c hermes-keeper -f -a '(__hermes_keeper)'
`;
}

const SHELLS = new Map(Object.entries({ bash, zsh, fish }));

export function completionScript(shell: string, declarations: Declaration[]): string {
  // `completion $SHELL` gives a path.
  const write = SHELLS.get(shell.toLowerCase().replace(/^.*\//, ''));
  if (!write) throw new UsageError(`There is no completion for "${shell}". Choose bash, zsh or fish.`);
  return write(positionsOf(declarations));
}

export async function run({ args: [shell = ''] }: Input): Promise<number> {
  process.stdout.write(completionScript(shell, [...COMMANDS, ...PROGRAMS]));
  return 0;
}
