/** The command line: runs one command and gives its exit code, or starts one of the programs. */
import { EXIT_CODES, onInterrupt, print, showProgress } from '../../adapters/terminal/output.js';
import { type Command, type Input, type Request, terminalRequest } from '../../commands/command.js';
import { COMMANDS, invocationOf } from '../../commands/registry.js';
import { failure, type Reply } from '../../commands/reply.js';
import { loadSettings, postsAlerts } from '../settings.js';
import { VERSION } from '../version.js';

/** Each is loaded only when it is run. */
const LOAD: Record<string, () => Promise<{ run(input: Input): Promise<number> }>> = {
  serve: () => import('../serve.js'),
  worker: () => import('../worker.js'),
  mcp: () => import('../mcp.js'),
  console: () => import('./console.js'),
  ask: () => import('./ask.js'),
  demo: () => import('./demo.js'),
  doctor: () => import('./doctor/doctor.js'),
  setup: () => import('./setup/setup.js'),
  uninstall: () => import('./uninstall.js'),
  completion: () => import('./completion.js'),
  start: async () => ({
    run: (input) => runProgram(postsAlerts(loadSettings(input.values)) ? 'serve' : 'console', input),
  }),
  'slack-manifest': async () => ({ run: printSlackManifest }),
};

export async function run(argv: string[]): Promise<number> {
  try {
    if (argv[0] === '--version') {
      print({ blocks: [VERSION] });
      return 0;
    }
    const request = terminalRequest(argv);
    const { command, input } = invocationOf(request);
    return await (command.kind === 'program' ? runProgram(command.name, input) : runCommand(command, input, request));
  } catch (error) {
    const reply = failure(error);
    print(reply, argv.includes('--json'));
    return EXIT_CODES[reply.outcome ?? 'failed'];
  }
}

async function runProgram(name: string, input: Input): Promise<number> {
  return (await LOAD[name]?.())?.run(input) ?? EXIT_CODES.usage;
}

async function runCommand(command: Command, input: Input, request: Request): Promise<number> {
  const { askAtPrompt, openTerminal, reachOf, withoutAsking } = await import('./terminal.js');
  const settings = loadSettings(input.values);
  const terminal = await openTerminal(settings, reachOf(command, input, settings));
  const interruption = new AbortController();
  onInterrupt(() => {
    interruption.abort();
    void terminal.close();
  });

  const json = input.flags.includes('json');
  const listener = { progress: showProgress, notice: (reply: Reply) => json || print(reply) };
  const reply = await terminal.run(request, listener, json ? withoutAsking : askAtPrompt(interruption.signal));
  print(reply, json);
  await terminal.close();
  return EXIT_CODES[reply.outcome ?? 'done'];
}

async function printSlackManifest({ values }: Input): Promise<number> {
  const [{ slackManifest }, { slashCommandOf }] = await Promise.all([
    import('../../adapters/slack/manifest.js'),
    import('../platforms.js'),
  ]);
  process.stdout.write(`${JSON.stringify(slackManifest(slashCommandOf(loadSettings(values)), COMMANDS), null, 2)}\n`);
  return 0;
}
