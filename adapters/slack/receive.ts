import { App, type BlockButtonAction, SocketModeReceiver } from '@slack/bolt';
import { CALL_DEADLINE_MS, withDeadline } from '../../core/async.js';
import { SECOND } from '../../core/units.js';
import type { Request } from '../adapter.js';
import type { Session } from '../chat/service.js';
import { type Client, SILENT } from './client.js';
import { blameAppToken, requireAppToken } from './errors.js';

/** Slack sends these three as entities, whatever the user typed. */
const asTyped = (text: string): string => text.replaceAll('&lt;', '<').replaceAll('&gt;', '>').replaceAll('&amp;', '&');

function route(app: App, client: Client, session: Session): void {
  function receive(request: Request, responseUrl: string, removeButtons?: () => Promise<void>): void {
    // This may also be a direct message between two people. The bot cannot post there, and answers the sender alone.
    const isDirect = request.channel.id.startsWith('D');
    // A post comes first, because only it can be edited, returns an id, and never expires.
    const routes = [
      client.to({ channel: request.channel }),
      client.toResponseUrl(responseUrl, isDirect ? 'ephemeral' : 'in_channel'),
    ];
    session.receive(
      { ...request, private: isDirect },
      { routes, removeButtons, whisper: client.toResponseUrl(responseUrl, 'ephemeral') },
    );
  }

  app.command(/^\//, async ({ ack, command }) => {
    const { trigger_id: id, user_id: userId } = command;
    // `in_channel` leaves the typed command in view, above its answer. A stranger's stays hidden.
    await (session.admits(userId) ? ack({ response_type: 'in_channel' }) : ack());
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

  app.error(async (error) => session.warn('take a Slack command', error));
}

/** One Socket Mode connection. Bolt's own reconnecting is off, because its failures are unhandled rejections. */
export async function listen(client: Client, session: Session): Promise<void> {
  const appToken = requireAppToken(client.options.appToken);
  const { bot_id: botId, user_id: botUserId } = await client.web.auth.test();
  const receiver = new SocketModeReceiver({
    appToken,
    logger: SILENT,
    autoReconnectEnabled: false,
    installerOptions: { clientOptions: client.webOptions() },
  });
  const app = new App({
    receiver,
    logger: SILENT,
    convoStore: false,
    clientOptions: client.webOptions(),
    authorize: async () => ({ botId, botUserId }),
  });
  route(app, client, session);

  const socket = receiver.client;
  const closed = new Promise((resolve) => socket.once('disconnected', resolve));
  const close = (): void => void socket.disconnect();
  session.signal.addEventListener('abort', close);
  try {
    await withDeadline(session.signal, () => app.start().catch(blameAppToken), 2 * CALL_DEADLINE_MS);
    session.up();
    await closed;
  } finally {
    session.signal.removeEventListener('abort', close);
    await socket.disconnect();
  }
}
