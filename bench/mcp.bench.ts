/** What `hermes-keeper mcp` costs Hermes, which starts one for each of its processes. */
import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { formatBytes } from '../dist/core/units.js';
import { startMcp } from '../test/support/mcp.js';
import { scratch } from '../test/support/root.js';
import { buildStore, oldAndNew } from '../test/support/store.js';
import { median, report, timeMs } from './measure.js';

const residentBytes = ({ child }) =>
  1024 * Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, 'utf8'))[1]);

export default async function () {
  const root = scratch();
  buildStore(root, { sessions: oldAndNew(100, 100) });
  const runs = [];
  for (let n = 0; n < 5; n++) {
    const bareMs = await timeMs(() => spawnSync(process.execPath, ['-e', '']));
    const began = performance.now();
    const mcp = await startMcp(root);
    await mcp.tools();
    const [listMs, idle] = [performance.now() - began, residentBytes(mcp)];
    await mcp.call('sessions_search', { words: 'walrus' });
    runs.push({ bareMs, listMs, idle, searchMs: performance.now() - began, used: residentBytes(mcp) });
    await mcp.stop();
  }
  const of = (key) => median(runs.map((run) => run[key]));
  const time = (key) => `${Math.round(of(key))} ms, ${(of(key) / of('bareMs')).toFixed(1)}× a bare Node`;
  report('From its start to its list of tools', time('listMs'), 'under 1 s', of('listMs') < 1000);
  report('To the result of a first search', time('searchMs'), 'under 1 s', of('searchMs') < 1000);
  report('Memory, idle', formatBytes(of('idle')), '80 MB or less', of('idle') <= 80e6);
  report('Memory, idle after a call', formatBytes(of('used')), '80 MB or less', of('used') <= 80e6);
}
