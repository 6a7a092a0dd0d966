import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { start } from './processes.js';
import { scratch } from './root.js';

const runs = (program, ...args) => spawnSync(program, args, { stdio: 'ignore' }).status === 0;

/** Root in a user namespace can mount a tmpfs, but no loop device, and cannot become another user. */
const borrowsRoot = Boolean(process.env.TEST_BORROWS_ROOT);
const BORROW_ROOT = ['--map-root-user', '--mount'];
export const isRoot = process.getuid() === 0 && !borrowsRoot;

/** The arguments of `unshare` for a network namespace, which has nothing but loopback. */
export const NEW_NETWORK = process.getuid() === 0 ? ['--net'] : ['--map-root-user', '--net'];

const RIGHTS = {
  mount: ['the right to mount (root)', () => isRoot && runs('unshare', '--mount', 'true')],
  tmpfs: ['the right to mount a tmpfs (root, or user namespaces)', () => borrowsRoot || has('mount')],
  network: ['network namespaces', () => runs('unshare', ...NEW_NETWORK, 'true')],
};

const has = (need) => (RIGHTS[need] ? RIGHTS[need][1]() : runs('which', need));

/**
 * `describe`, for a suite that not every machine can run. A need is one of `RIGHTS`, or a program. A skip is loud, and
 * in CI it is a failure. For `tmpfs`, a user who is not root gets the suite run in a user namespace.
 */
export function describeWith(needs, name, suite) {
  const missing = needs.filter((need) => !has(need));
  if (missing.length === 0) return describe(name, suite);
  if (`${missing}` === 'tmpfs' && runs('unshare', ...BORROW_ROOT, 'true')) return testInUserNamespace(name);
  const message = `SKIPPED "${name}": it needs ${missing.map((need) => RIGHTS[need]?.[0] ?? need).join(', ')}`;
  if (process.env.CI) {
    return test(name, () => {
      throw new Error(message);
    });
  }
  if (!borrowsRoot) process.stderr.write(`\n!!! ${message}\n\n`);
  return describe.skip(name, suite);
}

/** A process with threads cannot enter a user namespace, so the suite runs in a Jest of its own, as one test. */
function testInUserNamespace(name) {
  const jest = fileURLToPath(new URL('../../node_modules/jest/bin/jest.js', import.meta.url));
  const only = ['--runTestsByPath', expect.getState().testPath, '-t', name.replace(/\W/g, '\\$&')];
  const command = [process.execPath, '--experimental-vm-modules', jest, '--no-colors', ...only];
  test(`${name} (in a user namespace)`, async () => {
    const env = { ...process.env, TEST_BORROWS_ROOT: '1', TEST_TIER: '' };
    // Jest names its usual cache by the user id, and the real root may own that one.
    const inner = start('unshare', [...BORROW_ROOT, ...command, '--cacheDirectory', scratch()], { env });
    const [code] = await inner.exited;
    if (code !== 0 || !/^Tests:.* \d+ passed/m.test(inner.output)) throw new Error(inner.output);
  }, 600_000);
}
