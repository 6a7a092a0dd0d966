import { pino } from 'pino';
import type { Log } from '../adapters/adapter.js';
import { type Settings, secretsOf } from './settings.js';

/** JSON lines on standard error. A log that cannot be written, as on a full disk, is dropped. */
export function createLog(settings: Settings): Log {
  const secrets = secretsOf(settings);
  const streamWrite = (line: string): string =>
    secrets.reduce((text, secret) => text.replaceAll(secret, '[secret]'), line);
  process.stderr.on('error', () => {});
  return pino(
    {
      level: settings.logLevel,
      base: undefined,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (level) => ({ level }) },
      hooks: { streamWrite },
    },
    process.stderr,
  );
}
