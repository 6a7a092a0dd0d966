import { EXIT_CODES, print } from '../adapters/terminal/output.js';
import type { Input } from '../commands/command.js';
import { parse } from '../commands/input/parse.js';
import { PROGRAMS } from '../commands/programs.js';
import { COMMANDS } from '../commands/registry.js';
import { failure } from '../commands/reply.js';
import { VERSION } from './version.js';

/** Each file in `programs/` exports one of these as `run`. It gives the exit code. */
export type RunProgram = (input: Input) => Promise<number>;

export async function run(argv: string[]): Promise<number> {
  try {
    if (argv[0] === '--version') {
      print({ blocks: [VERSION] });
      return 0;
    }
    const { command, input } = parse(argv, [...COMMANDS, ...PROGRAMS], 'terminal');
    if (command.kind !== 'program') return await (await import('./one-shot.js')).oneShot(command, input, argv);
    const program: { run: RunProgram } = await import(
      command.name === 'doctor' ? './terminal/doctor/doctor.js' : `./programs/${command.name}.js`
    );
    return await program.run(input);
  } catch (error) {
    const reply = failure(error);
    print(reply, argv.includes('--json'));
    return EXIT_CODES[reply.outcome ?? 'failed'];
  }
}
