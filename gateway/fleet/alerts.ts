/**
 * A worker's alert on its way to chat, as a job on the gateway's queue. Both ends keep the attempt in their journals, so
 * that a report which is lost, with either process or with Redis, is given again and the post is not.
 */

import { randomUUID } from 'node:crypto';
import type { Job } from 'bullmq';
import type { Report } from '../../commands/command.js';
import { messageOf } from '../../core/errors.js';
import { DAY, SECOND } from '../../core/units.js';
import type { Channels } from '../alerts/channels.js';
import type { Alert, Audience } from '../alerts/notifier.js';
import { acceptJob, sendJob } from '../jobs/bullmq.js';
import type { RedisLink } from '../redis.js';
import type { Service } from '../service.js';
import { alertJob, report, timingFor, valid } from './protocol.js';

export const ALERTS = 'alerts';
/** A whole fleet's alerts can be answered in one moment, and each worker must still find its own. */
const KEPT_ALERTS = 2000;
/** After this, a post is too old to stand for a new alert. */
const POST_COUNTS_FOR_MS = DAY;

/** The worker's end. An alert counts as delivered only if the gateway says so. */
export function throughGateway({ settings, journal, log }: Service, redis: RedisLink, signal: AbortSignal): Audience {
  const timing = timingFor(settings.checkIntervalMs);
  return {
    name: 'chat',
    async deliver(alert) {
      const { subject } = alert;
      const gist = [alert.gist, ...alert.profiles.map(({ name }) => name)].join(' ');
      const earlier = journal.get('attempt', subject);
      const attemptId = earlier?.gist === gist ? earlier.id : randomUUID();
      if (!alert.receipt) journal.update('attempt', subject, { id: attemptId, gist });
      try {
        const job = {
          queue: ALERTS,
          id: randomUUID(),
          name: subject,
          data: { attemptId, alert },
          kept: KEPT_ALERTS,
          signal,
        };
        const answer = valid(report, await sendJob(redis, timing, job));
        journal.update('attempt', subject, undefined);
        return answer;
      } catch (error) {
        const reason = `${messageOf(error)}.`;
        log.warn(`An alert did not reach the gateway: ${reason}`);
        const fix = 'Check that "hermes-keeper serve" and Redis are running.';
        return { delivered: [], problems: [{ where: 'the gateway', reason, fix }] };
      }
    },
  };
}

/** The gateway's end. */
export function receiveAlerts(
  { journal, host }: Pick<Service, 'journal' | 'host'>,
  redis: RedisLink,
  chat: Pick<Audience, 'deliver'>,
): (job: Pick<Job, 'data'>) => Promise<Report> {
  const posting = new Map<string, Promise<Report>>();
  return async (job) => {
    const { attemptId, alert } = await acceptJob(redis, async () => {
      const data = valid(alertJob, job.data);
      // The buttons under a namesake's alert would act on this host.
      if (data.alert.host === host?.name) throw new Error(`"${host.name}" is not a name that a worker may have`);
      return data;
    });
    if (alert.receipt) return chat.deliver(alert);
    const key = `${alert.host} ${alert.subject}`;
    const last = journal.get('posted', key);
    if (last?.attemptId === attemptId && Math.abs(Date.now() - last.at) < POST_COUNTS_FOR_MS) return last.report;

    const post = posting.get(attemptId) ?? chat.deliver(alert);
    posting.set(attemptId, post);
    const outcome = await post.finally(() => posting.delete(attemptId));
    if (outcome.delivered.length > 0) journal.put('posted', key, { attemptId, at: Date.now(), report: outcome });
    return outcome;
  };
}

/**
 * Posts the alerts that arrive together as one message. The first waits a moment for others. Hosts do not check in
 * step, so those that follow it closely wait half a check interval.
 */
export function gathering(
  channels: Channels,
  checkIntervalMs: number,
): Pick<Audience, 'deliver'> & { flush(): Promise<void> } {
  const momentMs = Math.min(checkIntervalMs, 2 * SECOND);
  const quietMs = Math.min(checkIntervalMs / 2, 30 * SECOND);
  let waiting: { alert: Alert; settle(report: Report): void }[] = [];
  let timer: NodeJS.Timeout | undefined;
  let postedAt = Number.NEGATIVE_INFINITY;
  let posts: Promise<unknown> = Promise.resolve();

  async function flush(): Promise<void> {
    const batch = waiting;
    clearTimeout(timer);
    [waiting, timer, postedAt] = [[], undefined, performance.now()];
    const post = channels.post(batch.map(({ alert }) => alert)).then((reports) => {
      for (const [index, outcome] of reports.entries()) batch[index]?.settle(outcome);
    });
    posts = Promise.all([posts, post]).then(() => {});
    await posts;
  }
  return {
    flush,
    deliver(alert) {
      if (alert.receipt || alert.profiles.length === 0) return channels.deliver(alert);
      timer ??= setTimeout(flush, Math.max(momentMs, postedAt + quietMs - performance.now()));
      return new Promise((settle) => waiting.push({ alert, settle }));
    },
  };
}
