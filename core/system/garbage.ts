import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { MiB } from '../units.js';

const HUGE_BYTES = 8 * MiB;
let collect: (() => void) | undefined;

/** V8 lets several dead copies of a huge value pile up. Call this after a step that has copied a value of this size. */
export function freeCopiesOf(bytes: number): void {
  if (bytes < HUGE_BYTES) return;
  if (!collect) {
    setFlagsFromString('--expose-gc');
    collect = runInNewContext('gc') as () => void;
  }
  // The second round waits until the buffers that the first found dead have been freed.
  collect();
  collect();
}
