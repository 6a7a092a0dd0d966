/**
 * A real Hermes for a test or a benchmark. Every process of it has a scratch HOME, a clean environment, and a network
 * namespace with nothing but loopback, where one port leads to the stand-ins.
 */
import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync, realpathSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { onCleanup } from '../support/cleanup.js';
import { describeWith, NEW_NETWORK } from '../support/needs.js';
import { start, until } from '../support/processes.js';
import { scratch, writeFiles } from '../support/root.js';
import { ADMIN, standInsAt } from './stand-ins.js';

const beside = (name) => readFileSync(new URL(name, import.meta.url), 'utf8');
const CACHE = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'hermes-keeper-tests');

/** Those that `./install` installs, newest first. */
export const PINNED = beside('./releases')
  .match(/\S+/g)
  .map((name) => ({ name, bin: join(CACHE, `hermes-${name}/bin/hermes`) }));

/** `TEST_HERMES_BIN` names another to test instead: the `bin/hermes` of a Python environment. */
const named = process.env.TEST_HERMES_BIN;
export const RELEASES = named ? [{ name: named, bin: realpathSync(named) }] : PINNED;

export function describeEachHermes(needs, name, suite) {
  for (const release of RELEASES)
    describeWith([...needs, 'network', 'ip', release.bin], `${name}, with Hermes ${release.name}`, () =>
      suite(release),
    );
}

const PORT = 18080;
const STAND_INS = `http://127.0.0.1:${PORT}`;

/** Whatever would look something up or install it is off. */
export const CONFIG = `model:
  provider: custom
  base_url: ${STAND_INS}/v1
  api_key: stand-in
  default: stand-in
  context_length: 1000000
  supports_vision: true
platforms:
  telegram:
    extra:
      base_url: ${STAND_INS}/bot
platform_toolsets: { cli: [session_search, file], telegram: [session_search, file] }
approvals: { destructive_slash_confirm: false }
session_reset: { mode: none }
model_catalog: { enabled: false }
models_dev: { url: '${STAND_INS}/models.json' }
telemetry: { shared_metrics: { enabled: false } }
security: { allow_lazy_installs: false, tirith_enabled: false }
lsp: { enabled: false }
curator: { enabled: false }
bedrock: { discovery: { enabled: false } }
memory: { nudge_interval: 0 }
skills: { creation_nudge_interval: 0 }
`;

const DOTENV = `TELEGRAM_BOT_TOKEN=7000000002:the-stand-in-secret-of-hermes-own-bot
TELEGRAM_ALLOWED_USERS=${ADMIN}
`;

/** A newer Hermes says this of the machine's Python, whatever is in the store. */
const isNotOfOldSqlite = (line) => !line.includes('WAL-reset');

const FORWARDER = `
const net = require('node:net');
require('node:child_process').execFileSync('ip', ['link', 'set', 'lo', 'up']);
net.createServer((inner) => require('node:stream').pipeline(inner, net.connect(process.argv[1]), inner, () => {}))
  .listen(${PORT}, '127.0.0.1', () => console.log('Has', Object.keys(require('node:os').networkInterfaces()).join()));
process.stdin.on('end', process.exit).resume();`;

/** Gives the arguments of `nsenter` for a new network namespace, whose one port leads to the socket. */
async function loopbackOnly(socket) {
  const holder = start('unshare', [...NEW_NETWORK, process.execPath, '-e', FORWARDER, socket]);
  await until(() => holder.output.includes('\n'));
  if (holder.output !== 'Has lo\n') throw new Error(`There is no loopback-only namespace: ${holder.output}`);
  const asUser = process.getuid() === 0 ? [] : ['--user', '--preserve-credentials'];
  return ['--target', `${holder.child.pid}`, '--net', ...asUser];
}

/** Sets Hermes up on a data root, until the test ends. `config` is added to its config.yaml. */
export async function hermesAt(release, root, config = '') {
  const home = scratch();
  const { model, telegram } = await standInsAt(join(home, 'stand-ins.sock'));
  const namespace = await loopbackOnly(join(home, 'stand-ins.sock'));
  writeFiles(root, { 'config.yaml': CONFIG + config, '.env': DOTENV });
  const env = {
    PATH: '/usr/local/bin:/usr/bin:/bin',
    LANG: 'C.UTF-8',
    HOME: home,
    HERMES_HOME: root,
    HERMES_MANAGED_DIR: join(home, 'no-managed-dir'),
    HERMES_TELEGRAM_DISABLE_FALLBACK_IPS: '1',
    AWS_EC2_METADATA_DISABLED: 'true',
    HTTP_PROXY: STAND_INS,
    HTTPS_PROXY: STAND_INS,
    NO_PROXY: '127.0.0.1',
    SSL_CERT_FILE: join(home, 'cert.pem'),
  };
  const launch = (program, args) => start('nsenter', [...namespace, program, ...args], { env, cwd: home });

  async function finish(program, args, input = '') {
    const started = launch(program, args);
    let stdout = '';
    started.child.stdout.on('data', (text) => {
      stdout += text;
    });
    started.child.stdin.end(input);
    const [code] = await once(started.child, 'close');
    if (code !== 0)
      throw new Error(`${program} ${args.join(' ').slice(0, 80)} exited with ${code}:\n${started.output}`);
    return stdout;
  }

  const hermes = {
    root,
    store: join(root, 'state.db'),
    telegram,
    /** Runs its CLI, and gives what that printed. Any exit code but 0 throws. */
    run: (...args) => finish(release.bin, args),
    python: (code, input) => finish(join(dirname(release.bin), 'python'), ['-c', code], input),

    /** A script that runs this Hermes in its namespace, for `KEEPER_HERMES_BIN`. */
    script() {
      const words = [
        'env',
        '-i',
        ...Object.entries(env).map((pair) => pair.join('=')),
        'nsenter',
        ...namespace,
        release.bin,
      ];
      const path = join(home, 'hermes');
      writeFileSync(path, `#!/bin/sh\nexec ${words.map((word) => `'${word}'`).join(' ')} "$@"\n`, { mode: 0o755 });
      return path;
    },

    /** A session is `{ id, messages, age, began, open, source, title, parent, reason }`, with its times in days ago. */
    seed: (sessions) => hermes.python(beside('./seed.py'), JSON.stringify(sessions)),

    /** Stop it by what this gives: Hermes's own `gateway stop` also finds the gateways of other homes. */
    async gateway(...options) {
      const gateway = launch(release.bin, [...options, 'gateway', 'run']);
      await until(() => telegram.isPolled() || gateway.child.exitCode !== null, 120_000);
      if (gateway.child.exitCode !== null) throw new Error(`Hermes's gateway exited:\n${gateway.output}`);
      return gateway;
    },

    /** One turn in Telegram. Gives the messages that the model was sent for it. */
    async turn(name, chat) {
      await telegram.ask(`Question ${name}`, new RegExp(`Answer ${name}\\b`), chat);
      return model.requests.at(-1);
    },

    /** One turn in Telegram in which the model calls a tool. Gives what the model was then sent. */
    async use(tool, given) {
      await telegram.ask(`Use ${tool} ${JSON.stringify(given)}`, /The tool has answered/);
      return model.requests.at(-1).at(-1).content;
    },

    /** One more turn of a stored session, in the CLI. Gives the messages that the model was sent for it. */
    async resume(id) {
      const answer = await hermes.run('chat', '-Q', '--resume', id, '-q', 'Question resumed');
      if (!answer.includes('Answer resumed')) throw new Error(`${id} did not resume:\n${answer}`);
      return model.requests.at(-1);
    },

    /** The sessions that the agent's own search tool finds. */
    async search(query) {
      await hermes.run('chat', '-Q', '-q', `Use session_search ${JSON.stringify({ query, limit: 10 })}`);
      const found = JSON.parse(model.requests.at(-1).at(-1).content);
      if (!found.success) throw new Error(`The search failed: ${JSON.stringify(found)}`);
      return found.results.map(({ session_id }) => session_id).sort();
    },

    /** What its doctor says of the store. The rest is about keys and tools that a scratch home lacks. */
    doctor: async () =>
      (await hermes.run('doctor'))
        .split('\n')
        .filter(isNotOfOldSqlite)
        .filter((line) => /state\.db|\bFTS|\bWAL\b/.test(line)),

    async exported() {
      const path = join(scratch(), 'export.jsonl');
      await hermes.run('sessions', 'export', path);
      return readFileSync(path, 'utf8')
        .split('\n')
        .filter(Boolean)
        .map((line) => JSON.parse(line));
    },

    /** Every line of its logs that is an error, or a warning about its store or its disk. */
    complaints() {
      const logs = join(root, 'logs');
      // At shutdown it also saves the machine's kernel log and process list, which are not about Hermes.
      const isOwn = (name) => name.endsWith('.log') && name !== 'gateway-shutdown-diag.log';
      const names = existsSync(logs) ? readdirSync(logs).filter(isOwn) : [];
      return names
        .flatMap((name) => readFileSync(join(logs, name), 'utf8').split('\n'))
        .filter(isNotOfOldSqlite)
        .filter((line) =>
          / (ERROR|CRITICAL) |^Traceback| WARNING .*(sqlite|database|state\.db|session ?db|fts|foreign key|no space)/i.test(
            line,
          ),
        );
    },
  };
  return hermes;
}

/** Takes one turn after another, until `stop()`, which gives their names. */
export function keepTalking(hermes) {
  const names = [];
  let talking = true;
  const talk = (async () => {
    while (talking) {
      names.push(`n${names.length}`);
      await hermes.turn(names.at(-1));
    }
    return names;
  })();
  // A failure is thrown by `stop()`.
  talk.catch(() => {});
  const stop = () => {
    talking = false;
    return talk;
  };
  onCleanup(() => stop().catch(() => {}));
  return { stop };
}
