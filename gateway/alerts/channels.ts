/** Posts alerts and late receipts to the chat platforms, and says truthfully whether each arrived. */

import { LRUCache } from 'lru-cache';
import type { Delivery, Log, Recipient } from '../../adapters/adapter.js';
import type { DeliveryProblem, Platform, Report } from '../../commands/command.js';
import { type Button, code, command, isTable, line, type Reply, strong } from '../../commands/reply.js';
import { count } from '../../core/units.js';
import { answerButtons, inRows, lastingButton } from '../buttons.js';
import type { Journal } from '../journal.js';
import type { Connection } from '../platforms.js';
import { fromHost, paged } from '../router.js';
import { type Settings, variableOf } from '../settings.js';
import { postThroughHermes } from './hermes.js';
import { type Alert, type Audience, replyOf } from './notifier.js';

const MAX_BUTTONS = 4;
const POSTS_REMEMBERED = 2000;
const HEADINGS: Record<string, string> = {
  summary: 'report',
  recovered: 'have recovered',
  question: 'are low on disk',
};
const DELIVERED: Report = { delivered: ['default'], problems: [] };

/** An alert, for those of its profiles that share one place. */
interface Entry {
  alert: Alert;
  profiles: Alert['profiles'];
  report: Report;
}

interface Place {
  connection: Connection;
  target: Recipient;
}

export class Channels implements Audience {
  readonly name = 'chat';
  /** Whether there are other hosts, so that each must be named. */
  inFleet: () => boolean = () => false;
  onDelivery: (platform: Platform, delivery: Delivery) => void = () => {};
  /** The requests whose reply, or a receipt for which, is on its way now. */
  private readonly answering = new Set<string>();
  /** The refusals being told now. Many workers' alerts may meet the same one at once. */
  private readonly telling = new Set<string>();
  /** By host and subject: how to take the buttons off the posts that a later alert supersedes. */
  private readonly buttonsUp = new LRUCache<string, (() => Promise<void>)[]>({ max: POSTS_REMEMBERED });

  constructor(
    readonly connections: Connection[],
    private readonly journal: Journal,
    private readonly log: Log,
    private readonly ownHost: string,
    /** Set if alerts also go through `hermes send`. */
    private readonly hermes?: Settings,
  ) {}

  async deliver(alert: Alert): Promise<Report> {
    return alert.receipt ? this.postReceipt(alert, alert.receipt) : ((await this.post([alert]))[0] as Report);
  }

  /**
   * A host offers its receipt until it hears that it was delivered. While the request's own reply is on its way, that
   * must wait. Call what this gives with the hosts whose receipts the reply did deliver.
   */
  holdReceipts(requestId: string): (deliveredFor: string[]) => void {
    this.answering.add(requestId);
    return (hosts) => {
      this.answering.delete(requestId);
      if (hosts.length > 0) this.noteReceipts(requestId, hosts);
    };
  }

  /** Alerts of one kind that share a place go out as one message. */
  async post(alerts: Alert[]): Promise<Report[]> {
    const entries = alerts.map(
      (alert): Entry => ({ alert, profiles: alert.profiles, report: { delivered: [], problems: [] } }),
    );
    for (const alert of alerts) this.removeButtons(alert);
    await this.postAll(entries, (connection, profile) => {
      const channel = connection.settings.home ?? profile.homes[connection.settings.platform];
      return channel ? [{ channel }] : [];
    });

    for (const { alert, report } of entries) {
      if (this.hermes) {
        const sent = await postThroughHermes(this.hermes, alert, (profiles) =>
          this.messageFor([{ alert, profiles, report }]),
        );
        for (const { where, reason } of sent.problems) this.log.warn(`An alert did not reach ${where}: ${reason}`);
        report.delivered.push(...sent.delivered);
        report.problems.push(...sent.problems);
        continue;
      }
      const homeless = alert.profiles.filter(
        ({ homes }) => !this.connections.some(({ settings }) => settings.home ?? homes[settings.platform]),
      );
      report.problems.push(...homeless.map(({ name }) => this.noHome(name)));
    }
    // With no home channel, or one that refuses the bot, a warning goes to the admins. The question waits for its channel.
    const stranded = entries.filter(
      ({ alert, report }) =>
        !alert.question && report.delivered.length === 0 && report.problems.every(({ fix }) => fix),
    );
    await this.postAll(stranded, ({ settings }) => settings.admins.map((userId) => ({ userId })));
    return entries.map(({ report }) => ({ ...report, delivered: [...new Set(report.delivered)] }));
  }

  private async postAll(
    entries: Entry[],
    targetsOf: (connection: Connection, profile: Alert['profiles'][0]) => Recipient[],
  ): Promise<void> {
    const groups = new Map<string, Place & { entries: Map<Alert, Entry> }>();
    for (const { alert, report } of entries) {
      for (const connection of this.connections) {
        for (const profile of alert.profiles) {
          for (const target of targetsOf(connection, profile)) {
            const key = JSON.stringify([connection.settings.platform, target, kindOf(alert)]);
            const group = groups.get(key) ?? { connection, target, entries: new Map() };
            const profiles = [...(group.entries.get(alert)?.profiles ?? []), profile];
            groups.set(key, group).get(key)?.entries.set(alert, { alert, profiles, report });
          }
        }
      }
    }
    await Promise.all(
      [...groups.values()].map(async (group) => {
        for (const page of paged([...group.entries.values()], (some) => this.messageFor(some)))
          await this.postPage(group, page);
      }),
    );
  }

  private async postPage(place: Place, entries: Entry[]): Promise<void> {
    const { connection, target } = place;
    const message = this.messageFor(entries);
    const delivery = await this.send(place, message);
    const where = `${connection.settings.platform} ${'channel' in target ? `channel ${target.channel.id}` : `user ${target.userId}`}`;
    if (delivery.status === 'delivered') {
      this.journal.update('told', where, undefined);
      for (const { report, profiles } of entries) report.delivered.push(...profiles.map(({ name }) => name));
      const [only] = entries;
      if (!only || entries.length > 1 || !message.buttons?.length) return;
      const key = `${only.alert.host} ${only.alert.subject}`;
      const remove = (): Promise<void> => connection.adapter.removeButtons(target, delivery.messageId);
      this.buttonsUp.set(key, [...(this.buttonsUp.get(key) ?? []), remove]);
      return;
    }
    const problem = { where, reason: delivery.reason, fix: 'fix' in delivery ? delivery.fix : undefined };
    for (const { report } of entries) report.problems.push(problem);
    this.log.warn(`An alert did not reach ${where}: ${problem.reason} ${problem.fix ?? ''}`);
    if (delivery.status === 'refused' && 'channel' in target) await this.tellOfRefusal(problem);
  }

  private messageFor(entries: Entry[]): Reply {
    const messages = entries.map(({ alert, profiles }) => {
      const named = alert.host !== this.ownHost || this.inFleet();
      const reply = replyOf(alert, profiles, named ? alert.host : undefined);
      const buttons = alert.question
        ? answerButtons(
            alert.host,
            profiles.map(({ name }) => name),
          )
        : buttonsOf(reply);
      return { alert, host: alert.host, reply, buttons, named };
    });
    const [first] = messages;
    if (!first) return { blocks: [] };
    if (messages.length === 1)
      return { ...(first.named ? fromHost(first.reply, first.host) : first.reply), buttons: inRows(first.buttons) };
    const best = messages.flatMap(({ host, buttons: [button] }) =>
      button ? { ...button, label: `${host}: ${button.label}` } : [],
    );
    return {
      blocks: [
        [strong(`${count(messages.length, 'host')} ${HEADINGS[kindOf(first.alert)] ?? 'need attention'}.`)],
        ...messages.map(({ host, reply }) => [
          strong(`${host}:`),
          ...reply.blocks.flatMap((block) => (isTable(block) || !block ? [] : [' ', block].flat())),
        ]),
      ],
      footer: first.alert.question
        ? [...(first.reply.footer ?? []), 'For another host, put its name there.']
        : [line`${command(`status --host ${first.host}`)} shows one host, and what to do.`],
      buttons: best.slice(0, MAX_BUTTONS).map((button) => [button]),
    };
  }

  private removeButtons({ host, subject, profiles, question }: Alert): void {
    // A question for one more profile leaves the earlier one standing.
    if (question && profiles.length > 0) return;
    for (const remove of this.buttonsUp.get(`${host} ${subject}`) ?? []) void remove();
    this.buttonsUp.delete(`${host} ${subject}`);
  }

  private async postReceipt({ host, reply }: Alert, { id, asker }: NonNullable<Alert['receipt']>): Promise<Report> {
    const connection = this.connections.find(({ settings }) => settings.platform === asker.surface);
    if (!connection || this.journal.get('posted', `${host} receipt ${id}`)) return DELIVERED;
    if (this.answering.has(id)) return { delivered: [], problems: [] };
    const settle = this.holdReceipts(id);
    const message = {
      ...(host !== this.ownHost || this.inFleet() ? fromHost(reply, host) : reply),
      buttons: inRows(buttonsOf(reply)),
    };
    const { channel, userId } = asker;
    // Several hosts' receipts for one request must not pass for repeats of each other.
    const key = host === this.ownHost ? id : `${id} ${host}`;
    let delivery = channel && (await this.send({ connection, target: { channel } }, message, key));
    // A command can come from a channel in which the bot may not post unasked.
    if (!delivery || delivery.status === 'refused')
      delivery = await this.send({ connection, target: { userId } }, message, key);
    settle(delivery.status === 'delivered' ? [host] : []);
    if (delivery.status === 'delivered') return DELIVERED;
    this.log.warn(`The receipt of job ${id} has not reached ${asker.surface}:${userId} yet.`);
    return { delivered: [], problems: [] };
  }

  private noteReceipts(id: string, hosts: string[]): void {
    const old = [...this.journal.all('posted')].sort(([, a], [, b]) => b.at - a.at).slice(POSTS_REMEMBERED);
    const post = { attemptId: id, at: Date.now(), report: DELIVERED };
    this.journal.putAll('posted', [
      ...old.map(([key]): [string, undefined] => [key, undefined]),
      ...hosts.map((host): [string, typeof post] => [`${host} receipt ${id}`, post]),
    ]);
  }

  private async send({ connection, target }: Place, reply: Reply, key?: string): Promise<Delivery> {
    const delivery = await connection.adapter.post(target, reply, key);
    this.onDelivery(connection.settings.platform, delivery);
    return delivery;
  }

  private async tellOfRefusal({ where, reason, fix = '' }: DeliveryProblem): Promise<void> {
    if (this.telling.has(where) || this.journal.get('told', where) === reason) return;
    this.telling.add(where);
    const blocks = [line`A disk alert could not be posted to ${code(where)}: ${reason}`, fix];
    const deliveries = await Promise.all(
      this.connections.flatMap((connection) =>
        connection.settings.admins.map((userId) => this.send({ connection, target: { userId } }, { blocks })),
      ),
    );
    if (deliveries.some(({ status }) => status === 'delivered')) this.journal.put('told', where, reason);
    this.telling.delete(where);
  }

  private noHome(profile: string): DeliveryProblem {
    const [first] = this.connections;
    const fix = first
      ? `Set ${variableOf(first.settings.platform, 'HOME_CHANNEL')}, or send /sethome to Hermes.`
      : 'Set a bot token, such as KEEPER_TELEGRAM_BOT_TOKEN, or KEEPER_HERMES_SEND.';
    return { where: `profile ${profile}`, reason: 'It has no home channel.', fix };
  }
}

function kindOf({ subject, gist }: Alert): string {
  return gist?.endsWith(' recovered') ? 'recovered' : (subject.split(' ')[0] ?? '');
}

function buttonsOf({ offers = [] }: Reply): Button[] {
  return offers.flatMap((offer) => lastingButton(offer) ?? []).slice(0, MAX_BUTTONS);
}
