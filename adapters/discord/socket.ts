import { once } from 'node:events';
import {
  type APIInteraction,
  GatewayCloseCodes,
  GatewayDispatchEvents,
  type GatewayDispatchPayload,
  GatewayOpcodes,
  type GatewayReceivePayload,
  type GatewaySendPayload,
  GatewayVersion,
} from 'discord.js';
import { WebSocket } from 'undici';
import { SECOND } from '../../core/units.js';
import { ApiError, type Receiver, unavailable } from '../chat/platform.js';
import { socketDispatcher } from '../chat/proxy.js';
import type { Client } from './client.js';
import { explainClose } from './errors.js';

const LOGIN_DEADLINE_MS = 30 * SECOND;
const NORMAL_CLOSE = 1000;
/** After these, Discord wants a new login. */
const SESSION_LOST = [NORMAL_CLOSE, GatewayCloseCodes.InvalidSeq, GatewayCloseCodes.SessionTimedOut];

/**
 * Discord's gateway protocol, as far as a bot with one shard and no intents needs it.
 * discord.js's own socket takes no proxy, and reconnects twice a second for ever, always to the resume address.
 */
export class GatewaySocket {
  /** Resuming uses up no login, and Discord replays what was missed. */
  private session: { id: string; url: string; sequence: number } | undefined;

  constructor(private readonly client: Client) {}

  get canResume(): boolean {
    return this.session !== undefined;
  }

  /** One connection. Rejects with the reason when it ends, and leaves nothing open. */
  async connect(
    firstUrl: string,
    receiver: Receiver,
    onInteraction: (interaction: APIInteraction) => void,
  ): Promise<void> {
    const ended = new AbortController();
    const dispatcher = await socketDispatcher(this.client.options, ended.signal);
    receiver.signal.throwIfAborted();
    const socket = new WebSocket(`${this.session?.url ?? firstUrl}?v=${GatewayVersion}&encoding=json`, { dispatcher });
    const send = (payload: GatewaySendPayload): void => socket.send(JSON.stringify(payload));
    const end = (detail: string): void => ended.abort(new ApiError(unavailable('Discord', detail)));
    const deadline = setTimeout(end, LOGIN_DEADLINE_MS, 'timed out');
    let heartbeat: NodeJS.Timeout | undefined;
    let awaitsAck = false;
    let isUp = false;

    const beat = (): void => send({ op: GatewayOpcodes.Heartbeat, d: this.session?.sequence ?? null });

    function keepBeating(intervalMs: number, firstMs: number): void {
      heartbeat = setTimeout(() => {
        if (awaitsAck) return end('no answer to a heartbeat');
        awaitsAck = true;
        beat();
        keepBeating(intervalMs, intervalMs);
      }, firstMs);
    }

    const onEvent = (event: GatewayDispatchPayload): void => {
      if (event.t === GatewayDispatchEvents.Ready) {
        const { session_id: id, resume_gateway_url: url } = event.d;
        this.session = { id, url: URL.canParse(url) ? url : firstUrl, sequence: event.s };
      }
      if (this.session) this.session.sequence = event.s;
      if (event.t === GatewayDispatchEvents.InteractionCreate) onInteraction(event.d);
      if (event.t !== GatewayDispatchEvents.Ready && event.t !== GatewayDispatchEvents.Resumed) return;
      isUp = true;
      clearTimeout(deadline);
      receiver.up();
    };

    const onPayload = (payload: GatewayReceivePayload): void => {
      switch (payload.op) {
        case GatewayOpcodes.Hello:
          // Discord asks for a random first wait, so that bots that reconnect together do not beat together.
          keepBeating(payload.d.heartbeat_interval, payload.d.heartbeat_interval * Math.random());
          send(this.login());
          break;
        case GatewayOpcodes.Dispatch:
          onEvent(payload);
          break;
        case GatewayOpcodes.Heartbeat:
          beat();
          break;
        case GatewayOpcodes.HeartbeatAck:
          awaitsAck = false;
          break;
        case GatewayOpcodes.Reconnect:
          ended.abort(new ApiError({ ...unavailable('Discord', 'it asked for a new connection'), routine: isUp }));
          break;
        case GatewayOpcodes.InvalidSession:
          if (!payload.d) this.session = undefined;
          end('it ended the session');
      }
    };

    function stop(): void {
      // A normal close shows the bot as offline at once. Any other end leaves the session to be resumed.
      if (isUp) socket.close(NORMAL_CLOSE);
      end('stopped');
    }

    receiver.signal.addEventListener('abort', stop);
    socket.onmessage = ({ data }) => {
      try {
        if (!ended.signal.aborted) onPayload(JSON.parse(data));
      } catch {
        end('an unreadable answer');
      }
    };
    socket.onclose = ({ code }) => {
      if (ended.signal.aborted) return;
      if (SESSION_LOST.includes(code)) this.session = undefined;
      ended.abort(new ApiError(explainClose(code)));
    };

    await once(ended.signal, 'abort');
    receiver.signal.removeEventListener('abort', stop);
    clearTimeout(deadline);
    clearTimeout(heartbeat);
    // The resume address is one server, which may be gone for good. Discord says to go back to the first address.
    if (!isUp) this.session = undefined;
    throw ended.signal.reason;
  }

  private login(): GatewaySendPayload {
    const { token } = this.client;
    if (this.session) {
      return { op: GatewayOpcodes.Resume, d: { token, session_id: this.session.id, seq: this.session.sequence } };
    }
    const properties = { os: process.platform, browser: 'hermes-keeper', device: 'hermes-keeper' };
    // Commands and button presses need no intent, so the bot hears nothing else.
    return { op: GatewayOpcodes.Identify, d: { token, properties, intents: 0 } };
  }
}
