import { once } from 'node:events';
import { createServer } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import { buffer } from 'node:stream/consumers';
import { WebSocketServer } from 'ws';
import { onCleanup } from '../cleanup.js';

export const NEVER = new Promise(() => {});

/** grammY writes its multipart headers without quotes or spaces, which Node's own parser refuses. */
function multipart(bytes, boundary) {
  const parts = bytes.toString('latin1').split(`--${boundary}`).slice(1, -1);
  return Object.fromEntries(
    parts.map((part) => {
      const split = part.indexOf('\r\n\r\n');
      const [head, data] = [part.slice(0, split), Buffer.from(part.slice(split + 4, -2), 'latin1')];
      return [/[; ]name="?([^";\r]+)/.exec(head)[1], head.includes('filename=') ? data : data.toString()];
    }),
  );
}

async function bodyOf(request) {
  const bytes = await buffer(request);
  const type = request.headers['content-type'] ?? '';
  if (type.includes('json')) return JSON.parse(bytes.toString() || '{}');
  if (type.includes('multipart')) return multipart(bytes, type.split('boundary=')[1]);
  return Object.fromEntries(new URLSearchParams(bytes.toString()));
}

/** HTTP and WebSocket on one loopback port. Set `answer` to a function from a call to `[status, json, headers]`. */
export async function serve(tls) {
  let isOut = false;
  let hold;
  const http = (tls ? createSecureServer : createServer)({ ...tls }, async (request, response) => {
    const body = await bodyOf(request).catch(() => undefined);
    if (isOut || !body) return request.socket.destroy();
    const path = decodeURIComponent(request.url.split('?')[0]);
    const call = { method: request.method, path, body, authorization: request.headers.authorization };
    server.calls.push(call);
    const [status, json, headers] = await server.answer(call, response);
    if (hold && JSON.stringify(body).includes(hold.text)) await hold.released;
    response.writeHead(status, json === undefined ? headers : { 'content-type': 'application/json', ...headers });
    response.end(JSON.stringify(json));
  });
  http.keepAliveTimeout = 120_000;
  const sockets = new WebSocketServer({ server: http, verifyClient: () => !isOut });
  await once(http.listen({ port: 0, host: '127.0.0.1', backlog: 4096 }), 'listening');
  const address = `127.0.0.1:${http.address().port}`;
  const server = {
    url: `${tls ? 'https' : 'http'}://${address}`,
    socketUrl: `${tls ? 'wss' : 'ws'}://${address}`,
    sockets,
    calls: [],
    /** The port that each connection came from. */
    peers: [],
    holdAnswers(text) {
      let release;
      hold = {
        text,
        released: new Promise((resolve) => {
          release = resolve;
        }),
      };
      return release;
    },
    outage(on) {
      isOut = on;
      if (on) server.drop();
    },
    drop() {
      for (const socket of sockets.clients) socket.terminate();
      http.closeAllConnections();
    },
  };
  http.on('connection', ({ remotePort }) => server.peers.push(remotePort));
  onCleanup(() => {
    server.drop();
    return new Promise((resolve) => http.close(resolve));
  });
  return server;
}
