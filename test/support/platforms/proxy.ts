import { once } from 'node:events';
import { createServer as createHttpServer } from 'node:http';
import { connect, createServer } from 'node:net';
import { onCleanup } from '../cleanup.js';

const PASSWORD = 'proxy-secret@1';

/** Both kinds lead only to loopback. `ports` are those that its own connections came from. */
async function listen(server, scheme, accept) {
  const sockets = [];
  const ports = [];
  server.on('connection', (socket) => sockets.push(socket.on('error', () => {})));
  accept((client, port, greeting) => {
    const onward = connect(port, '127.0.0.1', () => {
      ports.push(onward.localPort);
      client.write(greeting);
      client.pipe(onward).pipe(client);
    });
    sockets.push(onward.on('error', () => client.destroy()));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onCleanup(() => {
    for (const socket of sockets) socket.destroy();
    server.close();
  });
  return { url: `${scheme}127.0.0.1:${server.address().port}`, ports };
}

/** An HTTP proxy that wants a password. */
export function httpProxy() {
  const server = createHttpServer();
  return listen(server, `http://me:${encodeURIComponent(PASSWORD)}@`, (tunnel) =>
    server.on('connect', ({ url, headers }, client) => {
      if (headers['proxy-authorization'] !== `Basic ${btoa(`me:${PASSWORD}`)}`) client.end('HTTP/1.1 407 No\r\n\r\n');
      else tunnel(client, Number(url.split(':')[1]), 'HTTP/1.1 200 OK\r\n\r\n');
    }),
  );
}

export function socksProxy() {
  const server = createServer();
  return listen(server, 'socks5h://', (tunnel) =>
    server.on('connection', (client) =>
      client.once('data', () => {
        client.write(Buffer.from([5, 0]));
        client.once('data', (request) =>
          tunnel(client, request.readUInt16BE(request.length - 2), Buffer.from([5, 0, 0, 1, 127, 0, 0, 1, 0, 0])),
        );
      }),
    ),
  );
}
