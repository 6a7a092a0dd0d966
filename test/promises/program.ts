/** A built hermes-keeper, this one or a release, seen from outside. */
import { once } from 'node:events';
import { resolve } from 'node:path';
import { BIN, envFor } from '../support/cli.js';
import { start, until } from '../support/processes.js';
import { freePort } from '../support/redis.js';

export const binIn = (checkout) => resolve(checkout, 'dist/gateway/main.js');
export const UNDER_TEST = process.env.TEST_PROMISES_OF ? binIn(process.env.TEST_PROMISES_OF) : BIN;

export async function run(bin, args, root, env = {}) {
  const { child } = start(process.execPath, [bin, ...args], { env: envFor(root, env) });
  child.stdin.end();
  const result = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) {
    child[name].on('data', (text) => {
      result[name] += text;
    });
  }
  const [code] = await once(child, 'close');
  return { code, ...result };
}

/** Starts `serve` or `worker`, and waits until it answers over HTTP. */
export async function startService(bin, program, root, env = {}) {
  const port = await freePort();
  const quick = { KEEPER_CHECK_INTERVAL: '200ms', KEEPER_AUTO_GC: 'off', KEEPER_HTTP_PORT: `${port}` };
  const service = start(process.execPath, [bin, program], { env: envFor(root, { ...quick, ...env }) });
  service.url = `http://127.0.0.1:${port}`;
  service.metrics = () =>
    fetch(`${service.url}/metrics`).then(
      (response) => response.text(),
      () => '',
    );
  /** Waits until `count` checks of the disk have both begun and ended. */
  service.checks = (count) => {
    const seen = new Set();
    return until(async () => {
      const [time] = /^keeper_last_check_timestamp_seconds .+/m.exec(await service.metrics()) ?? [];
      return time && seen.add(time).size > count + 1;
    });
  };
  await until(async () => service.child.exitCode !== null || (await service.metrics()).includes('keeper_build_info'));
  if (service.child.exitCode !== null) throw new Error(`${program} exited: ${service.output}`);
  return service;
}

/** The keys that the release's manual names. Each profile, host or finding in a list may have them too. */
const OF_A_COMMAND =
  /^(outcome|host|root|profile|text|estimatedBytes|error|releasedBytes|freedBytes|profiles|hosts|truncated)$/;
export const OF_DOCTOR = /^(findings|check|status|detail|fix)$/;
export const OF_HEALTH = /^(status|problems)$/;
/** Keys whose value is the same on any machine, and is promised too. */
const EXACT = /^(outcome|host|profile)$/;
const LISTS_OF_ANSWERS = /^(profiles|hosts|findings)$/;

/** The documented keys of a JSON answer, as `path: type` or `path = value`. The items of a list share one path. */
export function keysOf(json, documented = OF_A_COMMAND, prefix = '') {
  const keys = Object.entries(json).flatMap(([key, value]) => {
    if (!documented.test(key)) return [];
    if (EXACT.test(key)) return [`${prefix}${key} = ${value}`];
    const type = value === null ? 'null' : Array.isArray(value) ? 'list' : typeof value;
    const items = type === 'list' && LISTS_OF_ANSWERS.test(key) ? value : [];
    return [`${prefix}${key}: ${type}`, ...items.flatMap((item) => keysOf(item, documented, `${prefix}${key}[].`))];
  });
  return [...new Set(keys)].sort();
}
