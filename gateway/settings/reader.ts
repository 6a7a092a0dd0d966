import { readFileSync } from 'node:fs';
import { isAbsolute } from 'node:path';
import { codeOf, UsageError } from '../../core/errors.js';
import { type Env, expandPath } from '../../core/home/root.js';

/** Reads variables by type. A blank one is unset, and every error names the variable but never shows a secret. */
export class Reader {
  constructor(readonly env: Env) {}

  text(name: string): string | undefined {
    return this.env[name]?.trim() || undefined;
  }

  matching(name: string, pattern: RegExp, expected: string): string | undefined {
    const value = this.text(name);
    if (value !== undefined && !pattern.test(value)) throw new UsageError(`${name} must be ${expected}.`);
    return value;
  }

  flag(name: string): boolean | undefined {
    const value = this.matching(name, /^(on|true|yes|1|off|false|no|0)$/i, 'on or off');
    return value === undefined ? undefined : /^(on|true|yes|1)$/i.test(value);
  }

  list(name: string, separator: RegExp = /,/): string[] {
    return (this.text(name) ?? '')
      .split(separator)
      .map((item) => item.trim())
      .filter(Boolean);
  }

  paths(name: string): string[] {
    return this.list(name).map((path) => this.absolute(name, path));
  }

  path(name: string): string | undefined {
    const path = this.text(name);
    return path && this.absolute(name, path);
  }

  /** From the variable, or from the file that `<name>_FILE` names. */
  secret(name: string): string | undefined {
    const file = this.path(`${name}_FILE`);
    if (file && this.text(name)) throw new UsageError(`Set ${name} or ${name}_FILE, not both.`);
    const value = file ? readSecret(`${name}_FILE`, file) : this.text(name);
    if (value && /[^\x21-\x7e]/.test(value))
      throw new UsageError(`${name} holds a space or a curly quote. Paste it again.`);
    return value;
  }

  url(name: string, schemes: string[], value = this.text(name)): string | undefined {
    if (value === undefined) return undefined;
    if (URL.canParse(value) && schemes.includes(new URL(value).protocol.slice(0, -1))) return value;
    throw new UsageError(
      `${name} must be a URL that starts with ${schemes.map((scheme) => `${scheme}://`).join(' or ')}.`,
    );
  }

  private absolute(name: string, path: string): string {
    if (isAbsolute(path) || /^[~$]/.test(path)) return expandPath(path, this.env);
    throw new UsageError(`${name} takes absolute paths, not "${path}".`);
  }
}

function readSecret(name: string, file: string): string {
  let value: string;
  try {
    value = readFileSync(file, 'utf8').trim();
  } catch (error) {
    throw new UsageError(`${name} names ${file}, which cannot be read (${codeOf(error)}).`);
  }
  if (!value) throw new UsageError(`${name} names ${file}, which is empty.`);
  return value;
}
