import {
  type APIApplication,
  type APIGatewayBotInfo,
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
import { pause } from '../../core/async.js';
import { MINUTE } from '../../core/units.js';
import type { Channel, Incoming } from '../adapter.js';
import type { Receiver, ReplyRoutes, Send } from '../chat/platform.js';
import { ApiError, refused } from '../chat/platform.js';
import type { Client } from './client.js';
import { type Definition, definitions, typedInput } from './commands.js';
import { explain } from './errors.js';
import { GatewaySocket } from './socket.js';

/** Discord resets the token of a bot that uses up its logins, as a service that keeps crashing would. */
const SPARE_LOGINS = 50;

/** Gives a function that receives until the connection ends. The gateway session is kept from one connection to the next. */
export function connector(client: Client): (receiver: Receiver) => Promise<void> {
  const socket = new GatewaySocket(client);
  let registered: Promise<void> | undefined;

  return async (receiver) => {
    const { url, session_start_limit: logins } = await client.call<APIGatewayBotInfo>('get', Routes.gatewayBot());
    if (logins.remaining <= SPARE_LOGINS && !socket.canResume) {
      const fix = 'Find what keeps restarting with this token. The bot connects again when the count resets.';
      const problem = refused("The bot has nearly used up today's Discord logins.", fix);
      throw new ApiError({ ...problem, retryAfterMs: logins.reset_after });
    }
    registered ??= register(client, receiver);
    await registered;
    await socket.connect(url, receiver, (interaction) => {
      onInteraction(interaction, client, receiver).catch((error) => receiver.warn('take a Discord command', error));
    });
  };
}

interface Shape {
  name: string;
  description: string;
  type?: number;
  required?: boolean;
  options?: Shape[];
}

/** Discord adds ids and defaults to what it stores, so only these parts can be compared. */
function essence({ name, description, type = 1, required = false, options = [] }: Shape): unknown[] {
  return [name, description, type, required, options.map(essence)];
}

/** One by one, because the bulk call deletes every other program's commands. Unchanged ones cost no request. */
async function registerChanged(client: Client): Promise<void> {
  const { id } = await client.call<APIApplication>('get', Routes.currentApplication());
  const route = Routes.applicationCommands(id);
  const known = new Set((await client.call<Definition[]>('get', route)).map((shape) => JSON.stringify(essence(shape))));
  for (const body of definitions(client.entries)) {
    if (!known.has(JSON.stringify(essence(body)))) await client.call('post', route, { body });
  }
}

/** Returns after one try, and goes on trying in the background: commands that Discord already knows work meanwhile. */
async function register(client: Client, receiver: Receiver): Promise<void> {
  try {
    await registerChanged(client);
  } catch (error) {
    if (receiver.signal.aborted) return;
    const retryAfterMs = explain(error)?.retryAfterMs;
    if (retryAfterMs === undefined) receiver.warn("register Discord's slash commands", error);
    void pause(retryAfterMs ?? 5 * MINUTE, receiver.signal).then(() => register(client, receiver));
  }
}

const THREADS = [ChannelType.PublicThread, ChannelType.PrivateThread, ChannelType.AnnouncementThread];

function inputOf(interaction: APIInteraction, client: Client): Incoming['input'] | undefined {
  if (interaction.type === InteractionType.MessageComponent) return { button: interaction.data.custom_id };
  if (interaction.type !== InteractionType.ApplicationCommand) return undefined;
  const { data } = interaction;
  return data.type === ApplicationCommandType.ChatInput ? typedInput(data, client.entries) : undefined;
}

function channelOf(channel: NonNullable<APIInteraction['channel']>): Channel {
  const parent = THREADS.includes(channel.type) && 'parent_id' in channel && channel.parent_id;
  return parent ? { id: parent, threadId: channel.id } : { id: channel.id };
}

/** `placeholder` is the "thinking" message that acknowledged a command. The first answer takes its place. */
function replyRoutes(
  interaction: APIInteraction,
  channel: Channel,
  client: Client,
  placeholder?: 'public' | 'private',
): ReplyRoutes {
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

async function onInteraction(interaction: APIInteraction, client: Client, receiver: Receiver): Promise<void> {
  const { id, token } = interaction;
  const input = inputOf(interaction, client);
  const userId = (interaction.member?.user ?? interaction.user)?.id;
  if (!input || !userId || !interaction.channel) return;

  const audience = receiver.admits(userId) ? 'public' : 'private';
  const placeholder = 'button' in input ? undefined : audience;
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
  receiver.receive(
    { id, platform: 'discord', userId, channel, private: isPrivate, sentAt: SnowflakeUtil.timestampFrom(id), input },
    replyRoutes(interaction, channel, client, placeholder),
  );
}
