import { command, line, type Reply, strong } from '../../commands/reply.js';
import type { HostStatus } from '../../commands/service.js';
import { count } from '../../core/units.js';
import type { Journal } from '../journal.js';
import { Backoff } from '../watch/backoff.js';

const LINK = 'silent: Redis';
const MAX_NAMED = 20;

/** Announces, once each, a host that has gone silent and a lost link to Redis. Their return is not announced. */
export class SilenceWatch {
  /** By subject: since when it has been silent, as far as this process could tell. */
  private since = new Map<string, number>();
  private readonly backoff = new Backoff();

  constructor(
    private readonly journal: Journal,
    private readonly announce: (reply: Reply) => Promise<boolean>,
    /** Long enough for a restart to pass unremarked. */
    private readonly graceMs: number,
  ) {}

  async check(workers: HostStatus[], reachable: boolean, now: number): Promise<void> {
    const told = this.journal.all('told');
    const subjectOf = ({ name }: HostStatus): string => `silent host: ${name}`;
    const stale = workers.filter((worker) => worker.stale);
    // Without Redis nothing is known of any one host. A single host has nothing to announce: its jobs run locally.
    const silent = reachable ? stale.map(subjectOf) : workers.length > 0 ? [LINK] : [];
    this.since = new Map(silent.map((subject) => [subject, this.since.get(subject) ?? now]));
    const over = [...told.keys()].filter(
      (subject) => reachable && subject.startsWith('silent') && !silent.includes(subject),
    );
    if (over.length > 0)
      this.journal.putAll(
        'told',
        over.map((subject) => [subject, undefined]),
      );

    const due = silent.filter(
      (subject) => !told.has(subject) && now - (this.since.get(subject) ?? now) >= this.graceMs,
    );
    if (due.length === 0 || !this.backoff.ready()) return;
    const names = stale.filter((worker) => due.includes(subjectOf(worker))).map(({ name }) => name);
    const delivered = await this.announce(reachable ? silentHosts(names) : lostLink(workers.length));
    this.backoff.note(delivered);
    if (delivered)
      this.journal.putAll(
        'told',
        due.map((subject) => [subject, 'announced']),
      );
  }
}

function silentHosts(names: string[]): Reply {
  const more = names.length > MAX_NAMED ? ` and ${names.length - MAX_NAMED} more` : '';
  return {
    blocks: [
      line`${strong(`${count(names.length, 'host has', 'hosts have')} gone silent:`)} ${names.slice(0, MAX_NAMED).join(', ')}${more}.`,
      line`No disk alert can come from there. Check its worker or, if it is gone for good, use ${command(`hosts forget ${names[0]}`)}.`,
    ],
  };
}

function lostLink(workers: number): Reply {
  const effect = `Until it is back, ${count(workers, 'worker')} can neither be commanded nor send disk alerts.`;
  return { blocks: [line`${strong('The link to Redis is lost.')} ${effect}`] };
}
