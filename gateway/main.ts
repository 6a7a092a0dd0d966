#!/usr/bin/env node
import { mayBeDue } from './terminal/ask-check.js';

const argv = process.argv.slice(2);
if (argv.join() === 'ask' && !(await mayBeDue().catch(() => false))) process.exit(0);

// A reader such as `head` may close the pipe early.
process.stdout.on('error', () => {});

// Loading the chat SDKs would grow V8's space for new objects to 32 MB, which an idle service then keeps.
(await import('node:v8')).setFlagsFromString('--semi-space-growth-factor=1');

const code = await (await import('./terminal/cli.js')).run(argv);
// Exits once the output is flushed, whatever an SDK or a lost connection may have left open.
await Promise.all(
  [process.stdout, process.stderr].map((stream) => new Promise((flushed) => stream.write('', flushed))),
);
process.exit(code);
