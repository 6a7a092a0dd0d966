import {
  type APIInteraction,
  type APIMessage,
  ApplicationCommandType,
  ChannelType,
  InteractionContextType,
  InteractionResponseType,
  InteractionType,
  MessageFlags,
  Routes,
  SnowflakeUtil,
} from 'discord.js';
import type { Channel, Request } from '../adapter.js';
import type { Send, Session, WayBack } from '../chat/service.js';
import type { Client } from './client.js';
import { argvOf } from './commands.js';

const THREADS = [ChannelType.PublicThread, ChannelType.PrivateThread, ChannelType.AnnouncementThread];

function inputOf(interaction: APIInteraction, client: Client): Request['input'] | undefined {
  if (interaction.type === InteractionType.MessageComponent) return { button: interaction.data.custom_id };
  if (interaction.type !== InteractionType.ApplicationCommand) return undefined;
  const { data } = interaction;
  const argv = data.type === ApplicationCommandType.ChatInput ? argvOf(data, client.entries) : undefined;
  return argv && { argv };
}

function channelOf(channel: NonNullable<APIInteraction['channel']>): Channel {
  const parent = THREADS.includes(channel.type) && 'parent_id' in channel && channel.parent_id;
  return parent ? { id: parent, threadId: channel.id } : { id: channel.id };
}

/** `placeholder` is the "thinking" message that acknowledged a command. The first answer takes its place. */
function wayBack(
  interaction: APIInteraction,
  channel: Channel,
  client: Client,
  placeholder?: 'public' | 'private',
): WayBack {
  const followUp = Routes.webhook(interaction.application_id, interaction.token);
  const routeOf = (id: string): `/${string}` =>
    Routes.webhookMessage(interaction.application_id, interaction.token, id);
  let waiting = placeholder;

  async function send(body: object): Promise<APIMessage> {
    const data = { body, auth: false };
    const message = await (waiting
      ? client.call<APIMessage>('patch', routeOf('@original'), data)
      : client.call<APIMessage>('post', followUp, data));
    waiting = undefined;
    return message;
  }
  const byToken: Send = async (reply) => client.sent(await send(client.render(reply)), followUp, routeOf, false);

  return {
    // The token needs no permission in the channel, but it lasts only 15 minutes.
    routes: [byToken, client.to({ channel })],
    // After a press, the token's original message is the one that has the button.
    removeButtons: placeholder
      ? undefined
      : () => client.call('patch', routeOf('@original'), { body: { components: [] }, auth: false }),
    async whisper(reply) {
      if (waiting === 'private') return send(client.render(reply));
      // Whatever comes first inherits the placeholder's audience, whichever flags it has.
      if (waiting) await send({ content: 'Answered privately.' });
      return send({ ...client.render(reply), flags: MessageFlags.Ephemeral | MessageFlags.SuppressEmbeds });
    },
  };
}

export async function onInteraction(interaction: APIInteraction, client: Client, session: Session): Promise<void> {
  const { id, token } = interaction;
  const input = inputOf(interaction, client);
  const userId = (interaction.member?.user ?? interaction.user)?.id;
  if (!input || !userId || !interaction.channel) return;

  const audience = session.admits(userId) ? 'public' : 'private';
  const placeholder = 'argv' in input ? audience : undefined;
  const body = placeholder
    ? {
        type: InteractionResponseType.DeferredChannelMessageWithSource,
        data: { flags: placeholder === 'private' ? MessageFlags.Ephemeral : 0 },
      }
    : { type: InteractionResponseType.DeferredMessageUpdate };
  // If this fails, Discord has told the user so, or another process has taken the command. It must not run here.
  await client.call('post', Routes.interactionCallback(id, token), { body, auth: false });

  const channel = channelOf(interaction.channel);
  // The channel's type would not do: an app that a user installed also runs in their chats with other people.
  const isPrivate = interaction.context === InteractionContextType.BotDM;
  session.receive(
    { id, platform: 'discord', userId, channel, private: isPrivate, sentAt: SnowflakeUtil.timestampFrom(id), input },
    wayBack(interaction, channel, client, placeholder),
  );
}
