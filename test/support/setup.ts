import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'dotenv';
import { scratch, writeFiles } from './root.js';

/** A user's home with a data root in its usual place, and an environment that holds no setting of ours. */
export function newHome(files = {}) {
  const home = writeFiles(scratch(), { '.hermes/config.yaml': 'model: test\n', ...files });
  const file = join(home, '.config/hermes-keeper/env');
  return {
    home,
    file,
    root: join(home, '.hermes'),
    env: { HOME: home, HERMES_HOME: undefined, KEEPER_HOST: undefined },
    text: () => readFileSync(file, 'utf8'),
    saved: () => parse(readFileSync(file)),
  };
}

/** The flags that answer every question about a stand-in's bot. */
export function botFlags({ platform, options, admin, channel }) {
  return [
    ...['--platform', platform, '--api-url', options.apiUrl, '--token', options.botToken],
    ...(options.appToken ? ['--app-token', options.appToken] : []),
    ...['--admin', admin, '--channel', channel],
  ];
}
