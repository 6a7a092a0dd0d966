/** The settings file, with setup's changes held in memory until every question is answered. */
import { chmodSync, existsSync, mkdirSync, readFileSync, rmSync, statfsSync } from 'node:fs';
import { dirname } from 'node:path';
import { codeOf, isDiskFull, Refusal, UsageError, unlessMissing } from '../../../core/errors.js';
import { readEnvFile } from '../../../core/home/dotenv.js';
import type { Env } from '../../../core/home/root.js';
import { saveText } from '../../../core/system/save.js';
import {
  type CheckedSettings,
  checkVariables,
  PROXY_VARIABLE,
  required,
  type Settings,
  settingNames,
} from '../../settings.js';

const HEADER =
  '# hermes-keeper\'s settings. "hermes-keeper setup" changes them; after an edit here, restart the service.\n';
/** Two folders, the file and its temporary copy. */
const BLOCKS_NEEDED = 4;

/** The settings that are set in this shell. A service would not see them. */
export function shellSettings(): Env {
  const names = settingNames();
  return Object.fromEntries(
    Object.entries(process.env).filter(
      ([name, value]) => value?.trim() && (names.includes(name) || PROXY_VARIABLE.test(name)),
    ),
  );
}

export class Draft {
  readonly saved: Env;
  /** Undefined removes a variable. */
  private readonly changes: Env = {};
  private readonly outer: Env = { ...process.env };

  constructor(readonly path: string) {
    this.saved = readEnvFile(path, process.env) ?? {};
    for (const name of Object.keys(shellSettings())) delete this.outer[name];
  }

  /** The names of the variables that will change. */
  get changed(): string[] {
    return Object.keys(this.changes).filter((name) => this.changes[name] !== (this.saved[name]?.trim() || undefined));
  }

  get(name: string): string | undefined {
    return { ...this.saved, ...this.changes }[name]?.trim() || undefined;
  }

  /** Throws if the value is not one that the variable takes. A secret takes the place of its `_FILE`. */
  set(name: string, value: string | undefined): void {
    if (value) quoted(name, value);
    const change = { [name]: value, [`${name}_FILE`]: undefined };
    const problem = this.check(change).problems.find((problem) => problem.name === name);
    if (problem) throw new UsageError(problem.message);
    Object.assign(this.changes, change);
  }

  /** Takes variables as they are. They are checked with the rest. */
  adopt(variables: Env): void {
    Object.assign(this.changes, variables);
  }

  /** The settings as the service will read them. */
  check(change: Env = {}): CheckedSettings {
    return checkVariables({ ...this.outer, ...this.saved, ...this.changes, ...change });
  }

  /** Without any platform that is still half set up. */
  get settings(): Settings {
    const { settings, problems } = this.check();
    return required({ settings, problems: settings ? [] : problems });
  }

  /** Said before the questions, so that nobody makes a bot and then loses its token. */
  assertRoom(): void {
    if (existsSync(this.path)) return;
    let folder = dirname(this.path);
    while (!existsSync(folder)) folder = dirname(folder);
    const { bfree, bavail, files, ffree } = statfsSync(folder);
    if ((process.getuid?.() === 0 ? bfree : bavail) < BLOCKS_NEEDED || (files > 0 && ffree < BLOCKS_NEEDED))
      throw new Refusal(`There is no room for ${this.path}. Run "hermes-keeper reclaim" first, and then setup.`);
  }

  save(): void {
    required(this.check());
    const before = unlessMissing(() => readFileSync(this.path, 'utf8'));
    const text = this.changed.reduce((text, name) => withVariable(text, name, this.changes[name]), before ?? HEADER);
    try {
      mkdirSync(dirname(this.path), { recursive: true, mode: 0o700 });
      if (before !== undefined) chmodSync(this.path, 0o600);
      if (text !== before) saveText(this.path, text);
    } catch (error) {
      if (before === undefined && existsSync(this.path)) rmSync(this.path);
      throw new Refusal(`Could not save ${this.path} (${isDiskFull(error) ? 'the disk is full' : codeOf(error)}).`);
    }
  }
}

/** The file's syntax has no escapes: a value goes in a kind of quote that it does not hold. */
function quoted(name: string, value: string): string {
  if (/^[\w.,:=@/+~-]+$/.test(value)) return value;
  const quote = ["'", '`'].find((mark) => !value.includes(mark));
  if (!quote || /[\r\n]|\$\{/.test(value))
    throw new UsageError(`${name} cannot be saved: it holds a line break, "\${", or several kinds of quote.`);
  return `${quote}${value}${quote}`;
}

/** Changes a variable where it stands, or adds it at the end. Every other line stays as it is. */
function withVariable(text: string, name: string, value: string | undefined): string {
  const assignment = `^(\\ufeff?)([ \\t]*(?:export[ \\t]+)?${name})[ \\t]*(?:=|:[ \\t])`;
  const oldValue = '[ \\t]*(?:\'[^\']*\'|"[^"]*"|`[^`]*`|[^#\\r\\n]*?)';
  const line = new RegExp(`${assignment}${oldValue}[ \\t]*(#.*)?(\\r?\\n|$(?![^]))`, 'gm');
  if (value === undefined) return text.replace(line, '$1');
  const written = quoted(name, value);
  if (line.test(text))
    return text.replace(
      line,
      (_, bom, start, comment, end) => `${bom}${start}=${written}${comment ? ` ${comment}` : ''}${end}`,
    );
  const newline = text.includes('\r\n') ? '\r\n' : '\n';
  return `${text}${/(^|\n)$/.test(text) ? '' : newline}${name}=${written}${newline}`;
}
