/** All that Hermes can reach: a model and Telegram, behind one Unix socket. */
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { dirname, join } from 'node:path';
import { text as readText } from 'node:stream/consumers';
import { TLSSocket } from 'node:tls';
import { onCleanup } from '../support/cleanup.js';
import { until } from '../support/processes.js';

export const ADMIN = '5550001';

const textOf = ({ content }) =>
  Array.isArray(content) ? content.map((part) => part.text ?? '').join(' ') : (content ?? '');

/**
 * OpenAI's chat completions. It answers `Question N` with `Answer N`, and calls a tool for `Use TOOL {arguments}`.
 * `requests` holds the messages of each turn, without the side calls that Hermes makes for titles.
 */
function model() {
  const requests = [];

  function answer({ messages, tools }) {
    if (!tools) return { content: `Title ${Math.random().toString(36).slice(2)}` };
    requests.push(messages);
    const last = messages.at(-1);
    if (last.role === 'tool') return { content: 'The tool has answered.' };
    const [, name, input] = /Use (\w+) (\{.*\})/.exec(textOf(last)) ?? [];
    // Hermes puts the name of an MCP server before each of its tools.
    const offered = tools.map((tool) => tool.function.name).find((each) => each.endsWith(`_${name}`)) ?? name;
    const call = {
      index: 0,
      id: `call_${requests.length}`,
      type: 'function',
      function: { name: offered, arguments: input },
    };
    return name
      ? { content: null, tool_calls: [call] }
      : { content: `Answer ${/Question (\w+)/.exec(textOf(last))?.[1]}.` };
  }

  function complete(body, response) {
    const message = { role: 'assistant', ...answer(body) };
    const finish_reason = message.tool_calls ? 'tool_calls' : 'stop';
    const usage = { prompt_tokens: 100, completion_tokens: 10, total_tokens: 110 };
    const head = { id: 'completion', created: 1, model: body.model, usage };
    if (!body.stream)
      return send(response, { ...head, object: 'chat.completion', choices: [{ index: 0, message, finish_reason }] });
    const chunk = { ...head, object: 'chat.completion.chunk', choices: [{ index: 0, delta: message, finish_reason }] };
    response.writeHead(200, { 'content-type': 'text/event-stream' });
    response.end(`data: ${JSON.stringify(chunk)}\n\ndata: [DONE]\n\n`);
  }

  return { requests, complete };
}

/** The Bot API as Hermes's own bot sees it. The bot under test has another token, and its own stand-in. */
function telegram() {
  const bot = { id: 7000000002, is_bot: true, first_name: 'Hermes', username: 'hermes_bot' };
  const chatOf = (id) => ({ id: Number(id), type: Number(id) > 0 ? 'private' : 'supergroup', title: 'Ops' });
  const now = () => Math.floor(Date.now() / 1000);
  const [updates, sent] = [[], []];
  let polls = 0;

  function post({ chat_id, text }) {
    sent.push(text.replaceAll('\\', ''));
    return { message_id: 10_000 + sent.length, date: now(), chat: chatOf(chat_id), from: bot, text };
  }

  const methods = {
    getMe: () => bot,
    getChat: ({ chat_id }) => ({ ...chatOf(chat_id), accent_color_id: 0, max_reaction_count: 0 }),
    getWebhookInfo: () => ({ url: '', has_custom_certificate: false, pending_update_count: 0 }),
    sendMessage: post,
    editMessageText: post,
    async getUpdates({ offset = 0, timeout = 0 }) {
      polls++;
      const fresh = () => updates.filter(({ update_id }) => update_id >= Number(offset));
      if (Number(timeout) > 0) await until(() => fresh().length > 0, 1000).catch(() => {});
      return fresh();
    },
  };

  return {
    call: async (name, body) => ({ ok: true, result: (await methods[name]?.(body)) ?? true }),
    sent,
    isPolled: () => polls > 1,
    /** Sends the admin's message, and waits for an answer that matches. */
    async ask(text, pattern, chat = ADMIN) {
      const [id, earlier] = [updates.length + 1, sent.length];
      const from = { id: Number(ADMIN), is_bot: false, first_name: 'Admin' };
      const entities = text.startsWith('/')
        ? [{ type: 'bot_command', offset: 0, length: text.split(' ')[0].length }]
        : [];
      updates.push({
        update_id: id,
        message: { message_id: id, date: now(), chat: chatOf(chat), from, text, entities },
      });
      await until(() => sent.slice(earlier).some((answer) => pattern.test(answer)), 90_000).catch(() => {
        throw new Error(`Hermes did not answer "${text}" with ${pattern}. It said:\n${sent.slice(earlier).join('\n')}`);
      });
    },
  };
}

function send(response, json, status = 200) {
  response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(json));
}

/** `hermes send` ignores the address in the config, so the stand-in answers for Telegram's name too, with this. */
const TELEGRAM = 'api.telegram.org';

function certificateIn(folder) {
  const [key, cert] = ['key.pem', 'cert.pem'].map((name) => join(folder, name));
  const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext subjectAltName=DNS:${TELEGRAM}`;
  execFileSync('openssl', [...request.split(' '), '-keyout', key, '-out', cert], { stdio: 'ignore' });
  return { key: readFileSync(key), cert: readFileSync(cert) };
}

/** It is Hermes's proxy too, and no tunnel leads out of it, so the look-ups that no setting turns off end here. */
export async function standInsAt(socket) {
  const certificate = certificateIn(dirname(socket));
  const standIns = { model: model(), telegram: telegram() };
  const server = createServer(async (request, response) => {
    const { pathname } = new URL(request.url, 'http://127.0.0.1');
    const text = await readText(request).catch(() => '');
    const isJson = text && request.headers['content-type']?.includes('json');
    const body = isJson ? JSON.parse(text) : Object.fromEntries(new URLSearchParams(text));
    if (pathname.startsWith('/bot')) return send(response, await standIns.telegram.call(pathname.split('/')[2], body));
    if (pathname === '/v1/chat/completions') return standIns.model.complete(body, response);
    if (pathname === '/v1/models')
      return send(response, { object: 'list', data: [{ id: 'stand-in', object: 'model' }] });
    send(response, { error: 'Not found' }, 404);
  });
  server.on('connect', ({ url }, client) => {
    client.on('error', () => {});
    if (url !== `${TELEGRAM}:443`) return client.end('HTTP/1.1 403 Forbidden\r\n\r\n');
    client.write('HTTP/1.1 200 OK\r\n\r\n');
    server.emit('connection', new TLSSocket(client, { isServer: true, ...certificate }));
  });
  server.keepAliveTimeout = 120_000;
  await once(server.listen(socket), 'listening');
  onCleanup(() => {
    server.closeAllConnections();
    return new Promise((closed) => server.close(closed));
  });
  return standIns;
}
