const pending = [];

/** Undoes something after the current test (or benchmark), newest first. */
export function onCleanup(undo) {
  pending.push(undo);
}

export async function cleanUp() {
  const errors = [];
  while (pending.length > 0) {
    try {
      await pending.pop()();
    } catch (error) {
      errors.push(error);
    }
  }
  if (errors.length > 0) throw errors[0];
}

globalThis.afterEach?.(cleanUp);
