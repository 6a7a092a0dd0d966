/** Runs a whole command as a user would, and measures it. */
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { BIN, envFor } from '../test/support/cli.js';
import { start } from '../test/support/processes.js';

/** Python tells the peak memory of the largest process under it, which Node cannot. */
const MEASURED = `import json, resource, subprocess, sys, time
started = time.monotonic()
run = subprocess.run(sys.argv[1:], stdin=subprocess.DEVNULL, capture_output=True, text=True)
if run.returncode: sys.exit(run.stdout[:2000] + run.stderr)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(json.dumps(dict(ms=1000 * (time.monotonic() - started), cpuMs=1000 * (used.ru_utime + used.ru_stime), memoryBytes=1024 * used.ru_maxrss, said=run.stdout)))`;

export async function keeper(
  root: string,
  line: string,
): Promise<{ ms: number; cpuMs: number; memoryBytes: number; said: string }> {
  execFileSync('sync', ['-f', root]);
  const run = start('python3', ['-c', MEASURED, process.execPath, BIN, ...line.split(' ')], { env: envFor(root) });
  const [code] = await once(run.child, 'close');
  if (code !== 0) throw new Error(run.output);
  return JSON.parse(run.output);
}
