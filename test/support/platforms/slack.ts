import { until } from '../processes.js';
import { NEVER } from './server.js';

const BOT_TOKEN = 'xoxb-stand-in-bot-secret';
const APP_TOKEN = 'xapp-stand-in-app-secret';

const ok = (fields) => [200, { ok: true, ...fields }];
const no = (error) => [200, { ok: false, error }];

/** Undefined for blocks that Slack would refuse. */
export function read(raw) {
  const blocks = typeof raw.blocks === 'string' ? JSON.parse(raw.blocks) : raw.blocks;
  const elementsOf = (type) => blocks.filter((block) => block.type === type).flatMap((block) => block.elements);
  const parts = elementsOf('rich_text');
  const buttons = elementsOf('actions').map(({ text, value }) => ({ label: text.text, data: value }));
  const hasEmpty = [...blocks, ...parts].some(
    ({ elements }) => !elements.length || elements.some((e) => e.text === ''),
  );
  if (hasEmpty || blocks.length > 50 || raw.text.length > 4000 || buttons.some(({ label }) => label.length > 75))
    return;
  const text = parts.map((part) => part.elements.map((element) => element.text).join('')).join('\n');
  return { text, buttons, raw: { ...raw, blocks } };
}

export function slack(server, chat) {
  const handles = [];
  const uploads = [];
  const state = { opensSockets: true };
  let socket;
  const envelopes = [];
  const placeOf = (channel) => (/^[UD]/.test(channel) ? { user: `U${channel.slice(1)}` } : { channel });
  const messageAt = ({ ts, channel }) => !channel.startsWith('U') && chat.find(ts.split('.')[1]);

  const methods = {
    'auth.test': () => ok({ user: 'hermes-keeper', team: 'Home Lab', user_id: 'U0BOT', bot_id: 'B0BOT' }),
    'apps.connections.open': () => (state.opensSockets ? ok({ url: server.socketUrl }) : [503, {}]),
    'chat.postMessage'(body) {
      const place = placeOf(body.channel);
      const fault = chat.faultFor(Boolean(place.user));
      if (fault === 'refused') return no('not_in_channel');
      if (fault === 'rate-limited') return [429, { ok: false, error: 'ratelimited' }, { 'retry-after': '1' }];
      if (fault) return { hang: NEVER, 'no-id': ok(), error: [503, {}] }[fault];
      if (!read(body)) return no('invalid_blocks');
      const { id } = chat.add({ ...read(body), ...place, threadId: body.thread_ts });
      return ok({ ts: `1700000000.${id}`, channel: place.channel ?? `D${place.user.slice(1)}` });
    },
    'chat.update'(body) {
      if (!messageAt(body)) return no('message_not_found');
      if (!read(body)) return no('invalid_blocks');
      chat.edit(messageAt(body), read(body));
      return ok({ ts: body.ts });
    },
    'chat.delete'(body) {
      messageAt(body).deleted = true;
      return ok();
    },
    'files.getUploadURLExternal'() {
      const id = uploads.push(undefined) - 1;
      return ok({ file_id: `F${id}`, upload_url: `${server.url}/upload/${id}` });
    },
    'files.completeUploadExternal'({ files, channel_id, thread_ts }) {
      if (channel_id.startsWith('U')) return no('invalid_arguments');
      chat.add({ image: uploads[JSON.parse(files)[0].id.slice(1)], ...placeOf(channel_id), threadId: thread_ts });
      return ok({ files: JSON.parse(files) });
    },
  };

  function respond(handle, body) {
    if (handle.expired() || ++handle.uses > 5) return [404, { ok: false, error: 'expired_url' }];
    if (!read(body)) return [400, { ok: false, error: 'invalid_blocks' }];
    if (body.replace_original) {
      chat.edit(handle.message, read(body));
      return ok();
    }
    chat.add({
      ...read(body),
      ...(body.response_type === 'in_channel' ? { channel: handle.channel } : { user: handle.user }),
    });
    return ok();
  }

  server.answer = ({ path, body, authorization }) => {
    const [, kind, name] = path.split('/');
    if (kind === 'respond') return respond(handles[name], body);
    if (kind === 'upload') {
      uploads[name] = body.body;
      return ok();
    }
    const token = name === 'apps.connections.open' ? APP_TOKEN : BOT_TOKEN;
    if (authorization !== `Bearer ${token}`) return no('invalid_auth');
    return methods[name]?.(body) ?? no('unknown_method');
  };

  server.sockets.on('connection', (opened) => {
    socket = opened;
    opened.on('message', (data) => envelopes[JSON.parse(data).envelope_id]());
    opened.send(JSON.stringify({ type: 'hello' }));
  });

  function send(type, fields, { id, user, channel, message, acknowledge, on = socket }) {
    const response_url = `${server.url}/respond/${handles.push({ user, channel, message, uses: 0, expired: chat.newHandle() }) - 1}`;
    const payload = { ...fields, trigger_id: String(id), response_url };
    const envelope_id = String(envelopes.push(acknowledge) - 1);
    on.send(JSON.stringify({ type, envelope_id, payload, accepts_response_payload: true }));
  }

  return {
    options: { botToken: BOT_TOKEN, appToken: APP_TOKEN, apiUrl: `${server.url}/api/` },
    admin: 'U01ADMIN001',
    stranger: 'U09STRANGER',
    channel: 'C01HOMECHAN',
    directChannel: (user) => `D${user.slice(1)}`,
    state,
    connected: () => until(() => socket?.readyState === 1),
    socket: () => socket,
    sockets: server.sockets.clients,
    say(typed, event) {
      const text = typed.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;');
      const { user: user_id, channel: channel_id, slashCommand: command = '/hermes' } = event;
      send('slash_commands', { command, text, user_id, channel_id, team_id: 'T01' }, event);
    },
    press(value, event) {
      const action_ts = String((event.sentAt ?? Date.now()) / 1000);
      const actions = [{ type: 'button', block_id: 'b', action_id: 'a', value, action_ts }];
      const place = { team: { id: 'T01' }, user: { id: event.user }, channel: { id: event.channel } };
      const message = event.message && { text: event.message.raw.text, blocks: event.message.raw.blocks };
      send('interactive', { type: 'block_actions', ...place, actions, message }, event);
    },
  };
}
