import { type Reply, strong } from '../../../commands/reply.js';
import { messageOf } from '../../../core/errors.js';
import { count } from '../../../core/units.js';

/** `fail` means that something the user relies on will not work. `warn` means that it works, with a loss. */
export type Check = { check: string; detail: string } & ({ status: 'ok' } | { status: 'warn' | 'fail'; fix: string });

export const ok = (check: string, detail: string): Check => ({ check, status: 'ok', detail });
export const warn = (check: string, detail: string, fix: string): Check => ({ check, status: 'warn', detail, fix });
export const fail = (check: string, detail: string, fix: string): Check => ({ check, status: 'fail', detail, fix });

/** A check that throws is a failure of its own, and the others go on. */
export async function attempt(check: string, fix: string, look: () => Check[] | Promise<Check[]>): Promise<Check[]> {
  try {
    return await look();
  } catch (error) {
    return [fail(check, messageOf(error), fix)];
  }
}

const MARKS = { ok: 'ok  ', warn: 'warn', fail: 'FAIL' };

export function reportOf(findings: Check[]): Reply {
  const [failures = 0, warnings = 0] = ['fail', 'warn'].map(
    (wanted) => findings.filter(({ status }) => status === wanted).length,
  );
  const next = failures > 0 ? ' Apply the fixes, and run doctor again.' : '';
  return {
    blocks: findings.flatMap((finding) => [
      [`${MARKS[finding.status]}  `, strong(finding.check), `: ${finding.detail}`],
      ...('fix' in finding ? [`      Fix: ${finding.fix}`] : []),
    ]),
    footer: ['', `${count(failures, 'failure')}, ${count(warnings, 'warning')}.${next}`],
    outcome: failures > 0 ? 'failed' : 'done',
    data: { findings },
  };
}
