import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { start } from './processes.js';

export const BIN = fileURLToPath(new URL('../../dist/gateway/main.js', import.meta.url));

/** An environment that reaches nothing of the real user's. */
export function envFor(root, env = {}) {
  return {
    PATH: process.env.PATH,
    HOME: `${root}/no-home`,
    HERMES_HOME: root,
    HERMES_MANAGED_DIR: `${root}/no-managed-dir`,
    KEEPER_HOST: 'testhost',
    ...env,
  };
}

/** Runs the built program once, with no terminal. */
export async function keeper(root, args, { env, ...options } = {}) {
  const { child } = start(process.execPath, [BIN, ...args], { env: envFor(root, env), ...options });
  child.stdin.end();
  const [stdout, stderr] = [[], []];
  child.stdout.on('data', (text) => stdout.push(text));
  child.stderr.on('data', (text) => stderr.push(text));
  const [code] = await once(child, 'close');
  return { code, stdout: stdout.join(''), stderr: stderr.join(''), json: () => JSON.parse(stdout.join('')) };
}
