import type { Adapter, Delivery, Log, Target } from '../../adapters/adapter.js';
import type { Platform } from '../../commands/command.js';
import { code, line, type Reply } from '../../commands/reply.js';
import type { DeliveryProblem } from '../../commands/service.js';
import type { Channel } from '../../core/home/platforms.js';
import type { Asker } from '../host/call.js';
import type { Journal } from '../journal.js';
import { type PlatformSettings, variableOf } from '../settings/platforms.js';
import { type Alert, type AlertPart, type Homes, type Outbox, type Report, replyOf } from '../watch/alert.js';
import { alertButton } from './buttons.js';

/** Discord's limit. Further profiles are answered by the commands in the text. */
const MAX_BUTTON_ROWS = 5;

export interface Connection {
  settings: PlatformSettings;
  adapter: Adapter;
}

/** Posts what nobody asked for, and says truthfully whether it arrived. */
export class Poster implements Outbox {
  readonly name = 'chat';
  onDelivery: (platform: Platform, delivery: Delivery) => void = () => {};
  /** The refusals being told now. Many workers' alerts may meet the same one at once. */
  private readonly telling = new Set<string>();

  constructor(
    private readonly connections: Connection[],
    private readonly journal: Journal,
    private readonly log: Log,
  ) {}

  async deliver(alert: Alert): Promise<Report> {
    const posts = this.connections.flatMap((connection) =>
      groupByChannel(alert.parts, connection.settings).map((group) => ({ connection, ...group })),
    );
    const report: Report = { delivered: [], problems: [] };
    await Promise.all(
      posts.map(async ({ connection, channel, parts }) => {
        const buttons = parts
          .filter(({ verbs }) => verbs.length > 0)
          .slice(0, MAX_BUTTON_ROWS)
          .map(({ verbs, profile }) =>
            verbs.map((verb) =>
              alertButton(
                verb,
                alert.host,
                profile,
                parts.some((part) => part.profile !== profile),
              ),
            ),
          );
        const delivery = await this.post(connection, { channel }, { ...replyOf(alert, parts), buttons });
        const where = `${connection.settings.platform} channel ${channel.id}`;
        if (delivery.status === 'delivered') {
          report.delivered.push(...parts.map(({ profile }) => profile));
          this.journal.update('told', where, undefined);
          return;
        }
        const problem = { where, reason: delivery.reason, fix: 'fix' in delivery ? delivery.fix : undefined };
        report.problems.push(problem);
        this.log.warn(`An alert did not reach ${where}: ${problem.reason} ${problem.fix ?? ''}`);
        if (delivery.status === 'refused') await this.tellOfRefusal(problem);
      }),
    );
    const homeless = alert.parts.filter((part) => !posts.some(({ parts }) => parts.includes(part)));
    report.problems.push(...homeless.map(({ profile }) => this.noHome(profile)));
    return report;
  }

  /** About the bot itself: to the home channels, or else to the admins. Says whether it arrived. */
  async announce(reply: Reply, homes: Homes): Promise<boolean> {
    const parts = [{ profile: 'default', homes, blocks: [], verbs: [] }];
    const report = await this.deliver({ host: '', subject: 'announcement', head: reply.blocks, parts, footer: [] });
    return report.delivered.length > 0 || this.tellAdmins(reply);
  }

  async replyLate(callId: string, { surface, userId, channel }: Asker, reply: Reply): Promise<void> {
    const connection = this.connections.find(({ settings }) => settings.platform === surface);
    if (!connection) return;
    // A command can come from a channel in which the bot may not post unasked.
    for (const target of channel ? [{ channel }, { userId }] : [{ userId }]) {
      if ((await this.post(connection, target, reply)).status === 'delivered') return;
    }
    this.log.warn(`The receipt of job ${callId} did not reach ${surface}:${userId}.`);
  }

  private async post({ adapter, settings }: Connection, target: Target, reply: Reply): Promise<Delivery> {
    const delivery = await adapter.post(target, reply);
    this.onDelivery(settings.platform, delivery);
    return delivery;
  }

  private async tellOfRefusal({ where, reason, fix = '' }: DeliveryProblem): Promise<void> {
    if (this.telling.has(where) || this.journal.get('told', where) === reason) return;
    this.telling.add(where);
    const blocks = [line`A disk alert could not be posted to ${code(where)}: ${reason}`, fix];
    if (await this.tellAdmins({ blocks })) this.journal.put('told', where, reason);
    this.telling.delete(where);
  }

  private async tellAdmins(reply: Reply): Promise<boolean> {
    const deliveries = await Promise.all(
      this.connections.flatMap((connection) =>
        connection.settings.admins.map((userId) => this.post(connection, { userId }, reply)),
      ),
    );
    return deliveries.some(({ status }) => status === 'delivered');
  }

  private noHome(profile: string): DeliveryProblem {
    const [first] = this.connections;
    const fix = first
      ? `Set ${variableOf(first.settings.platform, 'HOME_CHANNEL')}, or send /sethome to Hermes.`
      : 'Set a bot token, such as KEEPER_TELEGRAM_BOT_TOKEN.';
    return { where: `profile ${profile}`, reason: 'It has no home channel.', fix };
  }
}

function groupByChannel(
  parts: AlertPart[],
  { platform, home }: PlatformSettings,
): { channel: Channel; parts: AlertPart[] }[] {
  const groups = new Map<string, { channel: Channel; parts: AlertPart[] }>();
  for (const part of parts) {
    const channel = home ?? part.homes[platform];
    if (!channel) continue;
    const key = `${channel.id} ${channel.threadId}`;
    groups.set(key, { channel, parts: [...(groups.get(key)?.parts ?? []), part] });
  }
  return [...groups.values()];
}
