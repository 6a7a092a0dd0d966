import {
  type APIGatewayBotInfo,
  CloseCodes,
  DefaultWebSocketManagerOptions,
  type GatewayDispatchPayload,
  type SessionInfo,
  SimpleShardingStrategy,
} from 'discord.js';
import { Failed } from '../chat/failure.js';
import { explainClose } from './errors.js';

/** Kept between connections. Resuming uses up no login, and Discord replays what was missed. */
export interface Resumable {
  session: SessionInfo | null;
}

interface Connection {
  token: string;
  gateway: APIGatewayBotInfo;
  resumable: Resumable;
  stopped: AbortSignal;
}

type ShardEvent = { data: GatewayDispatchPayload; code: number; error: Error };
type Shards = Map<number, { connection: { close(code: number): void; terminate(): void } | null }>;

/**
 * One gateway connection, on discord.js's shard without its Client, so that nothing is cached. Rejects when it ends.
 * Left alone, a shard reconnects twice a second for ever, and `destroy` does not stop one that is reconnecting.
 * But it always asks for its session first, and a shard that has ended is never given an answer.
 */
export async function connect(
  { token, gateway, resumable, stopped }: Connection,
  onEvent: (event: GatewayDispatchPayload) => void,
): Promise<void> {
  stopped.throwIfAborted();
  let over = false;
  let end: (error: unknown) => void = () => {};
  const ended = new Promise<unknown>((resolve) => {
    end = (error) => {
      over = true;
      resolve(error);
    };
  });
  const manager = {
    options: {
      ...DefaultWebSocketManagerOptions,
      token,
      // Commands and button presses need no intent, so the bot hears nothing else.
      intents: 0,
      retrieveSessionInfo: () => (over ? new Promise(() => {}) : resumable.session),
      updateSessionInfo(_shard: number, session: SessionInfo | null): void {
        resumable.session = session;
      },
      // The caller's back-off already spaces logins out.
      buildIdentifyThrottler: () => ({ waitForIdentify: async () => {} }),
    },
    fetchGatewayInformation: async () => gateway,
    getShardCount: async () => 1,
    emit(name: string, { data, code, error }: ShardEvent): void {
      if (name === 'dispatch') onEvent(data);
      if (name === 'closed') end(new Failed(explainClose(code)));
      if (name === 'error') end(error);
    },
  };
  const strategy = new SimpleShardingStrategy(manager as never);
  const stop = (): void => end(stopped.reason);
  stopped.addEventListener('abort', stop);
  await strategy.spawn([0]);
  strategy.connect().catch(end);
  const error = await ended;
  stopped.removeEventListener('abort', stop);

  // The shard's own close waits 30 seconds for an answer. It clears its timers when it sees the socket go.
  const socket = (strategy as unknown as { shards: Shards }).shards.get(0)?.connection;
  if (stopped.aborted) socket?.close(CloseCodes.Normal);
  socket?.terminate();
  throw error;
}
