import { spawnSync } from 'node:child_process';

const runs = (program, ...args) => spawnSync(program, args, { stdio: 'ignore' }).status === 0;

/** `mount` is the right to mount, or else the name of a program that must be on the PATH. */
function has(need) {
  if (need === 'mount') return process.getuid() === 0 && runs('unshare', '--mount', 'true');
  return runs('which', need);
}

/** `describe`, for a suite that not every machine can run. A skip is loud, and in CI it is a failure. */
export function describeWith(needs, name, suite) {
  const missing = needs.filter((need) => !has(need));
  if (missing.length === 0) return describe(name, suite);
  const message = `SKIPPED "${name}": it needs ${missing.join(', ').replace('mount', 'the right to mount (root)')}`;
  if (process.env.CI) {
    return test(name, () => {
      throw new Error(message);
    });
  }
  process.stderr.write(`\n!!! ${message}\n\n`);
  return describe.skip(name, suite);
}
