/** The way out to a platform: through `HTTPS_PROXY` if it is set, for every address that `NO_PROXY` does not name. */
import type { Duplex } from 'node:stream';
import type { Dispatcher } from 'undici';
import type { AdapterOptions } from '../adapter.js';
import { ApiError, refused } from './platform.js';

export type Fetch = (url: string | URL, init: RequestInit) => Promise<Response>;

/** The lower-case name wins, as it does for curl. */
function variable(name: string, { env = process.env }: AdapterOptions): string {
  return env[name.toLowerCase()]?.trim() || env[name]?.trim() || '';
}

function proxyUrl(options: AdapterOptions): string {
  const given = variable('HTTPS_PROXY', options);
  // undici always leaves the name lookup to a SOCKS proxy, which is what the `h` asks for.
  const url = given.includes('://') ? given.replace(/^socks5h:/i, 'socks5:') : given && `http://${given}`;
  if (!url || (URL.canParse(url) && /^(https?|socks5?):/i.test(url))) return url;
  // The value is not quoted, as it may hold a password.
  const fix = 'Write it as http://HOST:PORT, https://HOST:PORT or socks5://HOST:PORT, with USER:PASSWORD@ if needed.';
  throw new ApiError(refused('HTTPS_PROXY is not the address of a proxy.', fix));
}

/** It is closed when `ended` is aborted. */
async function openAgent(options: AdapterOptions, ended: AbortSignal): Promise<Dispatcher> {
  const proxy = proxyUrl(options);
  // Loaded late, to spare the memory of a bot that needs neither a proxy nor a socket.
  const { EnvHttpProxyAgent } = await import('undici');
  ended.throwIfAborted();
  const noProxy = variable('NO_PROXY', options);
  const agent = new EnvHttpProxyAgent({ httpProxy: proxy, httpsProxy: proxy, noProxy, connect: { allowH2: false } });
  ended.addEventListener('abort', () => void agent.destroy().catch(() => {}));
  return agent;
}

/** Undefined if no proxy is set. */
export function proxiedFetch(options: AdapterOptions, stopped: AbortSignal): Fetch | undefined {
  if (!variable('HTTPS_PROXY', options)) return undefined;
  let agent: Promise<Dispatcher> | undefined;
  return async (url, init) => {
    agent ??= openAgent(options, stopped);
    // Node's own fetch, because undici's does not know Node's FormData.
    return fetch(url, { ...init, dispatcher: (await agent) as never });
  };
}

/** For WebSockets. They are cut when `ended` is aborted: a polite close would wait for a peer that may be gone. */
export async function socketDispatcher(options: AdapterOptions, ended: AbortSignal): Promise<Dispatcher> {
  const sockets = new Set<Duplex>();
  ended.addEventListener('abort', () => {
    for (const socket of sockets) socket.destroy();
  });
  return (await openAgent(options, ended)).compose((dispatch) => (request, handler) => {
    const upgrade = handler.onRequestUpgrade?.bind(handler);
    handler.onRequestUpgrade = (controller, status, headers, socket) => {
      sockets.add(socket.once('close', () => sockets.delete(socket)));
      upgrade?.(controller, status, headers, socket);
    };
    return dispatch(request, handler);
  });
}
