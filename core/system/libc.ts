import { createRequire } from 'node:module';
import { getSystemErrorName } from 'node:util';
import type Koffi from 'koffi';

const require = createRequire(import.meta.url);

/**
 * Binds a libc function that returns -1 and sets errno on failure; the binding throws an error with a `code`,
 * as `node:fs` does. Nothing is loaded until the first call.
 */
export function libc(name: string, parameters: string[], returns = 'int'): (...args: unknown[]) => number {
  let bound: ((...args: unknown[]) => number) | undefined;
  let koffi: typeof Koffi;
  return (...args) => {
    koffi ??= require('koffi') as typeof Koffi;
    bound ??= koffi.load(null).func(name, returns, parameters);
    const result = bound(...args);
    if (result !== -1) return result;
    const code = getSystemErrorName(-koffi.errno());
    throw Object.assign(new Error(`${code}: ${name} failed`), { code });
  };
}
