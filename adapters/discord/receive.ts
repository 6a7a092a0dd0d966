import { type APIGatewayBotInfo, GatewayDispatchEvents, Routes } from 'discord.js';
import { Failed, refused } from '../chat/failure.js';
import type { Session } from '../chat/service.js';
import type { Client } from './client.js';
import { onInteraction } from './interaction.js';
import { register } from './register.js';
import { connect, type Resumable } from './socket.js';

/** Discord resets the token of a bot that uses up its logins, as a service that keeps crashing would. */
const SPARE_LOGINS = 50;

export function receiver(client: Client): (session: Session) => Promise<void> {
  const resumable: Resumable = { session: null };
  let registered: Promise<void> | undefined;

  return async (session) => {
    const gateway = await client.call<APIGatewayBotInfo>('get', Routes.gatewayBot());
    const { remaining, reset_after: retryAfterMs } = gateway.session_start_limit;
    if (remaining <= SPARE_LOGINS && !resumable.session) {
      const fix = 'Find what keeps restarting with this token. The bot connects again when the count resets.';
      throw new Failed({ ...refused("The bot has nearly used up today's Discord logins.", fix), retryAfterMs });
    }
    registered ??= register(client, session);
    await registered;
    await connect({ token: client.token, gateway, resumable, stopped: session.signal }, (event) => {
      if (event.t === GatewayDispatchEvents.Ready || event.t === GatewayDispatchEvents.Resumed) session.up();
      if (event.t !== GatewayDispatchEvents.InteractionCreate) return;
      onInteraction(event.d, client, session).catch((error) => session.warn('take a Discord command', error));
    });
  };
}
