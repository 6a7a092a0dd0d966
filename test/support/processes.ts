import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { onCleanup } from './cleanup.js';

/** Starts a process that is killed when the test ends. `output` collects all it prints. */
export function start(program, args, options = {}) {
  const child = spawn(program, args, options);
  const started = { child, output: '', exited: once(child, 'exit') };
  for (const stream of [child.stdout, child.stderr]) {
    stream?.setEncoding('utf8').on('data', (text) => {
      started.output += text;
    });
  }
  started.stop = (signal = 'SIGKILL') => {
    child.kill(signal);
    return started.exited;
  };
  onCleanup(() => started.stop());
  return started;
}

/** Polls until `probe` gives something truthy, and returns that. */
export async function until(probe, timeoutMs = 45_000) {
  const deadline = Date.now() + timeoutMs;
  for (;;) {
    const value = await probe();
    if (value) return value;
    if (Date.now() > deadline) throw new Error(`Timed out waiting for ${probe}`);
    await sleep(20);
  }
}

const HOLDER = `
import fcntl, os, sys
path = sys.argv[1]
fcntl.flock(os.open(path, os.O_RDONLY if os.path.isdir(path) else os.O_CREAT | os.O_RDWR, 0o600), fcntl.LOCK_EX)
print('held', flush=True)
sys.stdin.read()`;

/** Holds an flock from Python, as Hermes does, until `stop()` or the end of the test. */
export async function holdLock(path) {
  const holder = start('python3', ['-c', HOLDER, path]);
  await until(() => holder.output.includes('held'));
  return holder;
}
