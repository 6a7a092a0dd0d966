import type { HostStatus } from '../../commands/service.js';
import { forecast } from '../../core/advisor/forecast.js';
import { readDisk } from '../../core/system/disk.js';
import { VERSION } from '../version.js';
import type { Runtime } from './runtime.js';

/** This host's line in `hosts`. */
export function statusOf({ settings, journal }: Pick<Runtime, 'settings' | 'journal'>): HostStatus {
  const status = { name: settings.host, version: VERSION, lastContact: Date.now(), stale: false };
  try {
    const { freeBytes, totalBytes } = readDisk(settings.root);
    const fullInMs = forecast(journal.get('samples', 'default') ?? [], Date.now()).bytesFullInMs;
    return { ...status, disk: { freeBytes, totalBytes }, fullInMs };
  } catch {
    return status;
  }
}
