/** What a button holds, and the Request that a press stands for. */
import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { type Asker, confirming, newRequest, type Request } from '../commands/command.js';
import type { Button, Offer, Reply } from '../commands/reply.js';
import { Refusal } from '../core/errors.js';
import { MINUTE } from '../core/units.js';

/** How long a plan, and the button that confirms it, stay good. */
export const CONFIRM_WITHIN_MS = 10 * MINUTE;
const MAX_OPEN_MESSAGES = 200;
/** Telegram's limit, the least of the platforms. */
const MAX_DATA_BYTES = 64;
const BUTTONS_A_ROW = 3;
const ANSWERS = { on: 'On', off: 'Off', later: 'Later' };

export const USED = 'That button has been used, or has expired. This press changed nothing.';

const digestOf = (name: string): string => `~${createHash('sha256').update(name).digest('hex').slice(0, 8)}`;

/** A host's or profile's name, shortened if need be so that two of them fit in a button. */
const tagOf = (name: string): string => (name.length <= 26 ? name : name.slice(0, 17) + digestOf(name));

export function isNamed(name: string, given: string): boolean {
  return [name, tagOf(name), digestOf(name)].includes(given.toLowerCase());
}

/*
 * A lasting button holds all it needs, so it works for any admin and after a restart. Its data stays in users' chats
 * for good, so keep reading these forms: `on:HOST:PROFILES`, `off:…`, `later:…` and `run:HOST:WORDS`.
 */

/** With more profiles than a button has room for, a press asks which. */
export function answerButtons(host: string, profiles: string[]): Button[] {
  const which = profiles.map(tagOf).join();
  const fits = `later:${tagOf(host)}:${which}`.length <= MAX_DATA_BYTES;
  return Object.entries(ANSWERS).map(([answer, label]) => ({
    label,
    data: `${answer}:${tagOf(host)}:${fits ? which : ''}`,
  }));
}

/** Undefined if the words do not fit in one. */
export function lastingButton({ label, argv }: Offer): Button | undefined {
  const at = argv.indexOf('--host');
  const [host, words] = at < 0 ? [undefined, argv] : [argv[at + 1], argv.toSpliced(at, 2)];
  const data = (host ? [tagOf(host), digestOf(host)] : [''])
    .map((tag) => `run:${tag}:${words.join(' ')}`)
    .find(({ length }) => length <= MAX_DATA_BYTES);
  return data && words.every((word) => /^[!-~]+$/.test(word) && word !== '--') ? { label, data } : undefined;
}

export function inRows(buttons: Button[]): Button[][] {
  return Array.from({ length: Math.ceil(buttons.length / BUTTONS_A_ROW) }, (_, row) =>
    buttons.slice(row * BUTTONS_A_ROW, (row + 1) * BUTTONS_A_ROW),
  );
}

export interface Press {
  request: Request;
  /** The asker said no to a plan, so nothing runs. */
  cancels?: boolean;
  /** The press answers its message, whose buttons are then of no more use. */
  answers?: boolean;
  /** Call it once the press is permitted. A plan's buttons then work no more. */
  useUp?(): void;
}

/** The buttons under a reply that only this process can read: for the asker alone, and for a limited time. */
interface Open extends Pick<Reply, 'confirm' | 'offers'> {
  request: Request;
  removeButtons?(): void;
}

export class Buttons {
  private readonly open = new LRUCache<string, Open>({
    max: MAX_OPEN_MESSAGES,
    ttl: CONFIRM_WITHIN_MS,
    ttlAutopurge: true,
    dispose: ({ confirm, removeButtons }) => confirm && removeButtons?.(),
  });

  attach(request: Request, reply: Reply): Reply {
    const { confirm, offers = [] } = reply;
    const { id } = request;
    const buttons = offers.map(
      (offer, index) => lastingButton(offer) ?? { label: offer.label, data: `offer:${id}:${index}` },
    );
    if (confirm || offers.length > 0) this.open.set(id, { request, confirm, offers });
    if (!confirm) return { ...reply, buttons: inRows(buttons) };
    const labels = confirm.choices.length > 0 ? confirm.choices.map(({ label }) => label) : ['Confirm'];
    const yes = labels.map(
      (label, index): Button => ({
        label,
        data: `confirm:${id}:${index}`,
        style: index === labels.length - 1 ? 'danger' : 'primary',
      }),
    );
    return { ...reply, buttons: [[...yes, { label: 'Cancel', data: `cancel:${id}` }], ...inRows(buttons)] };
  }

  /** Says how to take a plan's buttons off, should it expire unanswered. */
  whenExpired(requestId: string, removeButtons: () => void): void {
    const open = this.open.peek(requestId);
    if (open) open.removeButtons = removeButtons;
  }

  /** Undefined for a button that is used up. Throws if it is not this asker's to press. */
  read(data: string, asker: Asker): Press | undefined {
    const [, action = '', first = '', second = ''] = /^([^:]*):?([^:]*):?(.*)$/s.exec(data) ?? [];
    const pressed = (argv: string[]): Request => ({ ...newRequest(argv, asker), pressed: true });
    const host = first ? ['--host', first] : [];
    if (action === 'run') return { request: pressed([...second.split(' '), ...host]) };
    if (Object.hasOwn(ANSWERS, action)) {
      const profile = second ? ['--profile', second] : [];
      return {
        request: pressed(['autoprune', action, '--if-unanswered', ...host, ...profile]),
        answers: action !== 'on',
      };
    }

    const open = this.open.get(first);
    if (!open) return undefined;
    const { request, confirm, offers } = open;
    if (request.asker?.surface !== asker.surface || request.asker.userId !== asker.userId)
      throw new Refusal('Only the person who sent the command can use its buttons.');
    const offer = offers?.[Number(second)];
    if (action === 'offer' && offer) return { request: pressed(offer.argv) };
    const choice = confirm?.choices[Number(second)];
    if (!confirm || !(action === 'cancel' || (action === 'confirm' && (choice || confirm.choices.length === 0))))
      return undefined;
    const useUp = (): void => {
      open.confirm = undefined;
    };
    return { request: confirming(request, confirm, choice), cancels: action === 'cancel', answers: true, useUp };
  }
}
