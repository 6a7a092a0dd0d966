import { devNull } from 'node:os';
import type { Input } from '../../../commands/command.js';
import { messageOf } from '../../../core/errors.js';
import { SETTING_NAMES } from '../../settings/catalogue.js';
import { loadSettings, type Settings } from '../../settings.js';
import { type Finding, fail, ok, warn } from './finding.js';

/** A platform goes as a whole: without its API URL or its channel, its token would be used somewhere unintended. */
const BLAMED = /^(?:Set )?(KEEPER_(?:SLACK|DISCORD|TELEGRAM|REDIS)(?=_)|KEEPER_\w+)/;

export interface CheckedSettings {
  /** Without the broken ones. Absent if the data root cannot even be named. */
  settings?: Settings;
  broken: boolean;
  findings: Finding[];
}

/** Loading stops at the first error. So each setting that it blames is blanked in turn, and the rest get checked. */
export function checkSettings(values: Input['values'], failures: Finding[] = []): CheckedSettings {
  try {
    const settings = loadSettings(values);
    const typos = settings.warnings.map((typo) => warn('settings', typo, 'Rename or remove it.'));
    const findings = [...failures, ...typos];
    return {
      settings,
      broken: failures.length > 0,
      findings: findings.length > 0 ? findings : [ok('settings', 'All valid.')],
    };
  } catch (error) {
    const message = messageOf(error);
    const failed = (fix: string): Finding[] => [...failures, fail('settings', message, fix)];
    const prefix = BLAMED.exec(message)?.[1];
    const names = SETTING_NAMES.filter((name) => prefix && name.startsWith(prefix) && process.env[name] !== '');
    if (names.length > 0) {
      for (const name of names) process.env[name] = '';
      const which = names.length > 1 ? `${prefix}_*` : prefix;
      return checkSettings(
        values,
        failed(`Correct it in the environment or the settings file. The checks below go without ${which}.`),
      );
    }
    if (/^(--settings|The settings file)/.test(message) && values.settings !== devNull)
      return checkSettings(
        { ...values, settings: devNull },
        failed('Make it a file that this user can read. The checks below go without it.'),
      );
    return { broken: true, findings: failed('Correct that first: nothing else can be checked without it.') };
  }
}
