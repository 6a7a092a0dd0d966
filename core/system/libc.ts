import { createRequire } from 'node:module';
import { getSystemErrorName } from 'node:util';
import type Koffi from 'koffi';

const require = createRequire(import.meta.url);

/** The size of C's `long`. */
export const LONG_BYTES = ['arm', 'ia32', 'mips', 'mipsel', 'ppc', 's390'].includes(process.arch) ? 4 : 8;

/** A 32-bit glibc gives these 32-bit sizes and offsets, and has a twin ending in 64 for each. musl needs none. */
const WITH_OFFSETS = ['statvfs', 'fallocate', 'lseek'];

function bind(
  koffi: typeof Koffi,
  name: string,
  parameters: string[],
  returns: string,
): (...args: unknown[]) => number {
  const library = koffi.load(null);
  if (LONG_BYTES === 4 && WITH_OFFSETS.includes(name)) {
    try {
      return library.func(`${name}64`, returns, parameters);
    } catch {}
  }
  return library.func(name, returns, parameters);
}

/**
 * Binds a libc function that returns -1 and sets errno on failure; the binding throws an error with a `code`,
 * as `node:fs` does. Nothing is loaded until the first call.
 */
export function libc(name: string, parameters: string[], returns = 'int'): (...args: unknown[]) => number {
  let bound: ((...args: unknown[]) => number) | undefined;
  let koffi: typeof Koffi;
  return (...args) => {
    koffi ??= require('koffi') as typeof Koffi;
    bound ??= bind(koffi, name, parameters, returns);
    const result = bound(...args);
    if (result !== -1) return result;
    const code = getSystemErrorName(-koffi.errno());
    throw Object.assign(new Error(`${code}: ${name} failed`), { code });
  };
}
