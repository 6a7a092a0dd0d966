/** The user asked for something that cannot be meant. The message says what to type or set instead. */
export class UsageError extends Error {
  override name = 'UsageError';
}

/** The request is sound, but doing it now is unsafe or impossible. The message names the cause and the remedy. */
export class Refusal extends Error {
  override name = 'Refusal';
}

export function codeOf(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | null)?.code;
  return typeof code === 'string' ? code : undefined;
}

export function messageOf(error: unknown): string {
  return String((error as { message?: unknown } | null)?.message ?? error);
}

/** Only these two prove that a path is not there. Any other error leaves it unknown. */
export function isMissing(error: unknown): boolean {
  return codeOf(error) === 'ENOENT' || codeOf(error) === 'ENOTDIR';
}

export function isDiskFull(error: unknown): boolean {
  return ['ENOSPC', 'EDQUOT', 'SQLITE_FULL', 'SQLITE_IOERR_SHMSIZE'].includes(codeOf(error) ?? '');
}

/** Runs a file read, and gives undefined if the path is missing. Other errors are thrown. */
export function unlessMissing<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (isMissing(error)) return undefined;
    throw error;
  }
}

/** Undefined if it throws, for a look whose failure says only that there is nothing to see. */
export function attempt<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}
