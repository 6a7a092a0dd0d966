import type { Input } from '../../commands/command.js';
import { openMonitor } from '../http/monitor.js';
import { stopInTime, stopSignal } from '../lifetime.js';
import { createLog } from '../log.js';
import { startService } from '../service.js';
import { loadSettings } from '../settings.js';
import { VERSION } from '../version.js';

export async function run(input: Input): Promise<number> {
  const settings = loadSettings(input.values);
  const log = createLog(settings);
  const signalled = stopSignal(log);
  const monitor = await openMonitor(settings);
  const service = await startService(settings, log);
  monitor?.observe(service);
  const platforms = settings.platforms.map(({ platform }) => platform).join(', ') || 'no chat platform';
  const what = service.station.runtime ? settings.root : 'a fleet';
  log.info(`hermes-keeper ${VERSION} is serving ${what} as ${settings.host}, with ${platforms}.`);
  await signalled;
  await stopInTime(log, service.stop);
  return 0;
}
