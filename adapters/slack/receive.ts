import { App, type BlockButtonAction, SocketModeReceiver } from '@slack/bolt';
import { CALL_DEADLINE_MS, withDeadline } from '../../core/async.js';
import { SECOND } from '../../core/units.js';
import type { Incoming } from '../adapter.js';
import type { Receiver } from '../chat/platform.js';
import { socketDispatcher } from '../chat/proxy.js';
import type { Client } from './client.js';
import { blameAppToken, requireAppToken } from './errors.js';

const CONNECT_DEADLINE_MS = 2 * CALL_DEADLINE_MS;

/** Slack sends these three as entities, whatever the user typed. */
const asTyped = (text: string): string => text.replaceAll('&lt;', '<').replaceAll('&gt;', '>').replaceAll('&amp;', '&');

function route(app: App, client: Client, receiver: Receiver): void {
  function receive(incoming: Incoming, responseUrl: string, removeButtons?: () => Promise<void>): void {
    // This may also be a direct message between two people. The bot cannot post there, and answers the sender alone.
    const isDirect = incoming.channel.id.startsWith('D');
    // A post comes first, because only it can be edited, returns an id, and never expires.
    const routes = [
      client.to({ channel: incoming.channel }),
      client.toResponseUrl(responseUrl, isDirect ? 'ephemeral' : 'in_channel'),
    ];
    receiver.receive(
      { ...incoming, private: isDirect },
      { routes, removeButtons, whisper: client.toResponseUrl(responseUrl, 'ephemeral') },
    );
  }

  app.command(/^\//, async ({ ack, command }) => {
    const { trigger_id: id, user_id: userId } = command;
    // `in_channel` leaves the typed command in view, above its answer. A stranger's stays hidden.
    await (receiver.admits(userId) ? ack({ response_type: 'in_channel' }) : ack());
    client.slashCommand = command.command;
    const input = { text: asTyped(command.text ?? '') };
    receive({ id, platform: 'slack', userId, channel: { id: command.channel_id }, input }, command.response_url);
  });

  app.action<BlockButtonAction>({ type: 'block_actions' }, async ({ ack, body, action }) => {
    await ack();
    if (!body.channel || action.value === undefined) return;
    const threadId: string | undefined = body.message?.thread_ts;
    const channel = threadId ? { id: body.channel.id, threadId } : { id: body.channel.id };
    const sentAt = Math.round(Number(action.action_ts) * SECOND);
    const input = { button: action.value };
    async function removeButtons(): Promise<void> {
      // Slack does not send back a message that only one person can see.
      if (!body.message) return;
      const blocks = body.message.blocks.filter(({ type }: { type: string }) => type !== 'actions');
      await client.respond(body.response_url, { replace_original: true, text: body.message.text, blocks });
    }
    receive(
      { id: body.trigger_id, platform: 'slack', userId: body.user.id, channel, sentAt, input },
      body.response_url,
      removeButtons,
    );
  });

  app.error(async (error) => receiver.warn('take a Slack command', error));
}

function asksForRenewal(data: unknown): boolean {
  try {
    const { type, reason } = JSON.parse(String(data));
    return type === 'disconnect' && ['warning', 'refresh_requested'].includes(reason);
  } catch {
    return false;
  }
}

/**
 * Slack renews a socket every few hours, and warns about ten seconds ahead. With its reconnecting off, the SDK would
 * close at the warning, and commands would fail until the next socket is open. So the warning is kept from it.
 * A second `start` opens the next socket, and the SDK serves the old one until Slack ends it.
 */
function renewOnWarning(socket: SocketModeReceiver['client'], receiver: Receiver): void {
  const sdkListeners = socket.listeners('ws_message');
  let renewing = false;

  async function renew(): Promise<void> {
    const old = socket.websocket;
    renewing = true;
    await withDeadline(receiver.signal, () => socket.start(), CONNECT_DEADLINE_MS).catch(async (error) => {
      // If Slack has closed the old socket meanwhile, a new connection is already on its way.
      if (old?.isActive()) receiver.warn("renew Slack's connection", error);
      if (socket.websocket !== old) await socket.disconnect();
    });
    renewing = false;
  }

  socket.removeAllListeners('ws_message').on('ws_message', (data, isBinary, from) => {
    if (from !== socket.websocket || !asksForRenewal(data))
      for (const listener of sdkListeners) listener(data, isBinary, from);
    else if (!renewing) void renew();
  });
}

/** Socket Mode, until a socket drops. Bolt's own reconnecting is off, because its failures are unhandled rejections. */
export async function listen(client: Client, receiver: Receiver): Promise<void> {
  const appToken = requireAppToken(client.options.appToken);
  const { bot_id: botId, user_id: botUserId } = await client.web.auth.test();
  const { logger } = client.webOptions();
  const ended = new AbortController();
  const socketMode = new SocketModeReceiver({
    appToken,
    logger,
    dispatcher: await socketDispatcher(client.options, ended.signal),
    autoReconnectEnabled: false,
    installerOptions: { clientOptions: client.webOptions() },
  });
  const app = new App({
    receiver: socketMode,
    logger,
    convoStore: false,
    clientOptions: client.webOptions(),
    authorize: async () => ({ botId, botUserId }),
  });
  route(app, client, receiver);

  const socket = socketMode.client;
  renewOnWarning(socket, receiver);
  const closed = new Promise((resolve) => socket.once('disconnected', resolve));
  const close = (): void => void socket.disconnect();
  receiver.signal.addEventListener('abort', close);
  try {
    await withDeadline(receiver.signal, () => app.start().catch(blameAppToken), CONNECT_DEADLINE_MS);
    receiver.up();
    await closed;
  } finally {
    receiver.signal.removeEventListener('abort', close);
    await socket.disconnect();
    ended.abort();
  }
}
