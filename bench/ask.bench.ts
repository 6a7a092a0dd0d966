/** `ask` in each case where it says nothing, against a bare `node` start on the same terminal. */
import { execFileSync } from 'node:child_process';
import { BIN, envFor } from '../test/support/cli.js';
import { mountFilesystem } from '../test/support/mount.js';
import { scratch, writeFiles } from '../test/support/root.js';
import { lowRoot } from '../test/support/service.js';
import { buildStore } from '../test/support/store.js';
import { median, report } from './measure.js';

const ROUNDS = 25;
/** About as long as the config that Hermes's set-up writes. */
const OTHER_SETTINGS = Array.from(
  { length: 40 },
  (_, n) => `section_${n}:\n${Array.from({ length: 8 }, (_, key) => `  key_${key}: value ${key}\n`).join('')}`,
).join('');

/** Python, because Node cannot open a terminal. The two commands take turns, so that both meet the same load. */
const TIMER = `
import json, os, pty, resource, select, subprocess, sys, time
node, program, rounds, wanted = sys.argv[1:]
master, terminal = pty.openpty()
cpu = lambda: sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
def run(*args):
    began, used = time.perf_counter(), cpu()
    stdin = terminal if wanted == 'true' else subprocess.DEVNULL
    subprocess.run([node, *args], stdin=stdin, stdout=terminal, stderr=terminal, check=True)
    assert not select.select([master], [], [], 0)[0], os.read(master, 4096)
    return {'ms': 1000 * (time.perf_counter() - began), 'cpu': cpu() - used}
print(json.dumps([[run('-e', ''), run(program, 'ask')] for _ in range(int(rounds))]))`;

export default async function () {
  const roomy = mountFilesystem('tmpfs', 8192);
  buildStore(roomy);
  const low = (config) => lowRoot({ megabytes: 16, old: 1, recent: 0, config: OTHER_SETTINGS + config });
  const snooze = { '.auto_prune_prompt.json': JSON.stringify({ snoozed_until: Date.now() / 1000 + 3600 }) };
  const home = writeFiles(scratch(), { '.config/hermes-keeper/env': 'KEEPER_CHECK_INTERVAL=60s\n' });
  const cases = [
    ['no terminal', low(''), false],
    ['disk not low', roomy, true],
    ['snoozed', writeFiles(low(''), snooze), true],
    ['already decided', low('sessions:\n  retention_days: 90\n  auto_prune: false\n'), true],
  ];
  for (const [name, root, terminal] of cases) {
    const args = ['-c', TIMER, process.execPath, BIN, `${ROUNDS}`, `${terminal}`];
    const pairs = JSON.parse(execFileSync('python3', args, { env: envFor(root, { HOME: home }), encoding: 'utf8' }));
    const medians = (what) => [0, 1].map((side) => median(pairs.map((pair) => pair[side][what])));
    const [[bare, ask], [bareCpu, askCpu]] = [medians('ms'), medians('cpu')];
    const figure = `${ask.toFixed(0)} ms, ${(ask / bare).toFixed(2)}× a bare node (${bare.toFixed(0)} ms), ${(askCpu / bareCpu).toFixed(2)}× its CPU time`;
    report(`silent ask, ${name}`, figure, '2×', ask <= 2 * bare);
  }
}
