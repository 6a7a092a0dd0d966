import type { Request } from '../../adapters/adapter.js';
import type { Button, Reply } from '../../commands/reply.js';
import { Refusal } from '../../core/errors.js';
import type { Order, Outcome } from '../desk/desk.js';
import { Expiring } from '../expiring.js';
import { CONFIRM_WITHIN_MS, newId, tagOf } from '../host/call.js';

const MAX_OPEN_MESSAGES = 200;
const BUTTONS_A_ROW = 3;

export const VERBS = ['on', 'off', 'later', 'reclaim'] as const;
export type Verb = (typeof VERBS)[number];

const VERB_LABELS: Record<Verb, string> = { on: 'On', off: 'Off', later: 'Later', reclaim: 'Reclaim space' };

/** What a press asks for: a command to run as if typed, or the answer to a plan. */
export type Press = { argv: string[] } | { order: Order; confirm?: Outcome['confirm'] };

interface Open {
  order: Order;
  outcome: Outcome;
}

/**
 * An alert's button holds all it needs, so it works for any admin and survives restarts. Its data stays in users'
 * chats for good: keep reading this format.
 */
export function alertButton(verb: Verb, host: string, profile: string, labelled: boolean): Button {
  const label = labelled && verb !== 'reclaim' ? `${VERB_LABELS[verb]}: ${profile}` : VERB_LABELS[verb];
  return { label, data: `${verb}:${tagOf(host)}:${tagOf(profile)}` };
}

/** The buttons under a reply: in memory, for the asker only, and for a limited time. */
export class Buttons {
  private readonly open = new Expiring<Open>(CONFIRM_WITHIN_MS, MAX_OPEN_MESSAGES);

  attach(order: Order, outcome: Outcome): Reply {
    const { reply, confirm } = outcome;
    if (!confirm && !reply.offers?.length) return reply;
    const id = newId();
    // The plan's text is not kept: it can be large, and is not needed again.
    this.open.set(id, { order, outcome: { confirm, reply: { blocks: [], offers: reply.offers } } });
    const offers = (reply.offers ?? []).map(({ label }, index): Button => ({ label, data: `offer:${id}:${index}` }));
    const rows = Array.from({ length: Math.ceil(offers.length / BUTTONS_A_ROW) }, (_, row) =>
      offers.slice(row * BUTTONS_A_ROW, (row + 1) * BUTTONS_A_ROW),
    );
    const answers: Button[] = [
      { label: 'Confirm', data: `confirm:${id}`, style: 'danger' },
      { label: 'Cancel', data: `cancel:${id}` },
    ];
    return { ...reply, buttons: confirm ? [answers, ...rows] : rows };
  }

  /** Throws if the button is not this sender's to press. */
  read(data: string, { platform, userId }: Request): Press {
    const [action = '', first = '', second = ''] = data.split(':');
    if (action === 'reclaim') return { argv: ['reclaim', '--host', first] };
    if (VERBS.includes(action as Verb)) {
      return { argv: ['autoprune', action, '--if-unanswered', '--host', first, '--profile', second] };
    }

    const open = this.open.get(first);
    if (open && (open.order.asker.surface !== platform || open.order.asker.userId !== userId)) {
      throw new Refusal('Only the person who sent the command can use its buttons.');
    }
    const offer = open?.outcome.reply.offers?.[Number(second)];
    if (action === 'offer' && offer) return { argv: offer.argv };
    const confirm = open?.outcome.confirm;
    if (!open || !confirm || !['confirm', 'cancel'].includes(action)) {
      throw new Refusal('That button has been used, or has expired. This press changed nothing.');
    }
    open.outcome.confirm = undefined;
    return { order: open.order, confirm: action === 'confirm' ? confirm : undefined };
  }
}
