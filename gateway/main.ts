#!/usr/bin/env node
import { run } from './cli.js';

// A reader such as `head` may close the pipe early.
process.stdout.on('error', () => {});

const code = await run(process.argv.slice(2));
// Exits once the output is flushed, whatever an SDK or a lost connection may have left open.
await Promise.all(
  [process.stdout, process.stderr].map((stream) => new Promise((flushed) => stream.write('', flushed))),
);
process.exit(code);
