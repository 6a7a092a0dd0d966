/**
 * A worker's alert on its way to chat. Both ends keep the attempt in their journals, so that a report which is lost,
 * with either process or with Redis, is given again and the post is not.
 */
import type { Log } from '../../adapters/adapter.js';
import { blocksOnHost } from '../../commands/on-host.js';
import { messageOf } from '../../core/errors.js';
import { DAY, MINUTE } from '../../core/units.js';
import { newId } from '../host/call.js';
import type { Journal } from '../journal.js';
import type { Alert, Audience, Report } from '../watch/alert.js';
import { type Mailbox, Unanswered } from './mailbox.js';
import { GATEWAY, report, valid } from './protocol.js';

const POST_WITHIN_MS = MINUTE;
/** After this, a post is too old to stand for a new alert. */
const POST_COUNTS_FOR_MS = DAY;

/** The worker's end. An alert counts as delivered only if the gateway says so. */
export async function sendAlert(alert: Alert, mailbox: Mailbox, journal: Journal, log: Log): Promise<Report> {
  const gist = [alert.gist, ...alert.parts.map(({ profile }) => profile)].join(' ');
  const earlier = journal.get('attempt', alert.subject);
  const attemptId = earlier?.gist === gist ? earlier.id : newId();
  journal.update('attempt', alert.subject, { id: attemptId, gist });
  const deadline = Date.now() + POST_WITHIN_MS;
  for (;;) {
    try {
      const answer = valid(report, await mailbox.ask(GATEWAY, { kind: 'alert', attemptId, alert }));
      journal.put('attempt', alert.subject, undefined);
      return answer;
    } catch (error) {
      // The platform may just be slow. Asking again tells that from a gateway that has died.
      if (error instanceof Unanswered && error.fate === 'unknown' && Date.now() < deadline) continue;
      const reason = `${messageOf(error)}.`;
      log.warn(`An alert did not reach the gateway: ${reason}`);
      const fix = 'Check that "hermes-keeper serve" and Redis are running.';
      return { delivered: [], problems: [{ where: 'the gateway', reason, fix }] };
    }
  }
}

/** The gateway's end. */
export class AlertRelay {
  private readonly posting = new Map<string, Promise<Report>>();

  constructor(
    private readonly chat: Audience,
    private readonly journal: Journal,
  ) {}

  async post(host: string, attemptId: string, alert: Alert): Promise<Report> {
    const key = `${host} ${alert.subject}`;
    const last = this.journal.get('posted', key);
    if (last?.attemptId === attemptId && Math.abs(Date.now() - last.at) < POST_COUNTS_FOR_MS) return last.report;

    const attempt = `${key} ${attemptId}`;
    const posting = this.posting.get(attempt) ?? this.chat.deliver(from(host, alert));
    this.posting.set(attempt, posting);
    const outcome = await posting.finally(() => this.posting.delete(attempt));
    if (outcome.delivered.length > 0) this.journal.put('posted', key, { attemptId, at: Date.now(), report: outcome });
    return outcome;
  }
}

/** Its buttons and commands are for the host that sent it, whatever it says. */
function from(host: string, { head, parts, footer, ...alert }: Alert): Alert {
  return {
    ...alert,
    host,
    head: blocksOnHost(head, host),
    parts: parts.map((part) => ({ ...part, blocks: blocksOnHost(part.blocks, host) })),
    footer: blocksOnHost(footer, host),
  };
}
