import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { parse } from 'yaml';
import { scratch, writeFiles } from './root.js';

/** The lines of the shell example in the deployment page that mentions `word`. */
export function example(word) {
  const blocks = [...readFileSync('docs/deployment.md', 'utf8').matchAll(/^```sh\n(.*?)^```/gms)];
  return blocks.find(([, text]) => text.includes(word))[1];
}

/** What Compose makes of its file and of the example settings, with these filled in. */
export function composeConfig(filled) {
  const cwd = writeFiles(scratch(), {
    'docker-compose.yml': readFileSync('docker-compose.yml'),
    'deploy/Dockerfile': '',
    '.env': readFileSync('deploy/.env.example', 'utf8').replace(/^#?(\w+)=.*$/gm, (line, name) =>
      name in filled ? `${name}=${filled[name]}` : line,
    ),
  });
  const env = { PATH: process.env.PATH };
  return parse(execFileSync('docker-compose', ['config'], { cwd, env, encoding: 'utf8', stdio: 'pipe' }));
}
