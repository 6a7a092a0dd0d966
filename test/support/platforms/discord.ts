import { until } from '../processes.js';
import { commandData, isValid } from './discord-commands.js';
import { NEVER } from './server.js';

const TOKEN = 'MTAwMDAwMDAwMDAwMDAwMDAx.stand.in-bot-secret';
const APPLICATION = '1000000000000000001';
const EPOCH = 1420070400000;
const EPHEMERAL = 64;

const no = (status, code, message) => [status, { code, message }];
const placeOf = (channel) => (channel.startsWith('dm') ? { user: channel.slice(2) } : { channel });
const INVALID = no(400, 50035, 'Invalid Form Body');

/** Undefined for a message that Discord would refuse. */
export function read(raw) {
  if (raw['files[0]']) return { image: raw['files[0]'] };
  const rows = (raw.components ?? []).map((row) => row.components);
  const buttons = rows.flat().map(({ label, custom_id }) => ({ label, data: custom_id }));
  if (!raw.content?.trim() || raw.content.length > 2000 || !raw.content.isWellFormed()) return;
  if (rows.length > 5 || rows.some((row) => row.length < 1 || row.length > 5)) return;
  if (buttons.some(({ label }) => label.length > 80) || new Set(buttons.map((b) => b.data)).size < buttons.length)
    return;
  const text = raw.content
    .replace(/\\([^\w\s]|_)|```\n(.*?)\n```|``(.+?)``|`([^`]+)`|\*\*/gs, (_, ...kept) => kept.slice(0, 4).join(''))
    .replaceAll('\u200b', '');
  return { text, buttons, raw };
}

export function discord(server, chat) {
  const interactions = new Map();
  const snowflakes = new Map();
  const state = {
    registered: new Map(),
    logins: 0,
    resumes: 0,
    loginsLeft: 1000,
    silent: false,
    resumeUrl: server.socketUrl,
    heartbeatMs: 41_250,
    beats: [],
    acksBeats: true,
  };
  let socket;
  let sequence = 0;

  function create(body, place) {
    return read(body) ? [200, { id: chat.add({ ...read(body), ...place }).id }] : INVALID;
  }

  function change(method, id, body) {
    const message = chat.find(id);
    if (!message) return no(404, 10008, 'Unknown Message');
    const edited = read({ ...message.raw, ...body });
    if (method === 'DELETE') message.deleted = true;
    else if (edited) chat.edit(message, edited);
    else return INVALID;
    return method === 'DELETE' ? [204] : [200, { id }];
  }

  function post(channel, body) {
    const fault = chat.faultFor(channel.startsWith('dm'));
    if (fault === 'refused') return no(403, 50013, 'Missing Permissions');
    if (fault === 'rate-limited') return [429, { retry_after: 1 }, { 'retry-after': '1' }];
    if (fault) return { hang: NEVER, 'no-id': [200, {}], error: [503, {}] }[fault];
    if (body.nonce?.length > 25) return INVALID;
    const earlier = body.enforce_nonce && chat.messages.find(({ raw }) => raw?.nonce === body.nonce);
    return earlier ? [200, { id: earlier.id }] : create(body, placeOf(channel));
  }

  function callback(interaction, { type, data }) {
    if (interaction.acknowledged) return no(400, 40060, 'Interaction has already been acknowledged.');
    Object.assign(interaction, { acknowledged: true, thinking: type === 5, flags: data?.flags });
    interaction.acknowledge();
    return [204];
  }

  function webhook(method, interaction, id, body) {
    if (!interaction.acknowledged) return no(404, 10015, 'Unknown Webhook');
    if (interaction.expired()) return no(401, 50027, 'Invalid Webhook Token');
    if (id && id !== '@original') return change(method, id, body);
    if (id && !interaction.thinking) return change(method, interaction.message?.id, body);
    // The first message replaces "thinking", and keeps the audience that the acknowledgement chose.
    const flags = interaction.thinking ? interaction.flags : body.flags;
    interaction.thinking = false;
    return create(body, flags & EPHEMERAL ? { user: interaction.user } : placeOf(interaction.channel));
  }

  function commands(method, body) {
    if (method === 'GET') return [200, [...state.registered.values()]];
    if (method !== 'POST' || !isValid(body)) return INVALID;
    state.registered.set(body.name, { id: String(state.registered.size + 1), type: 1, ...body });
    return [201, state.registered.get(body.name)];
  }

  server.answer = ({ method, path, body, authorization }) => {
    const [kind, id, third, fourth, fifth] = path.split('/').slice(3);
    if (kind === 'interactions') return callback(interactions.get(third), body);
    if (kind === 'webhooks') return webhook(method, interactions.get(third), fifth, body);
    if (authorization !== `Bot ${TOKEN}`) return no(401, 0, '401: Unauthorized');
    if (kind === 'channels') return fourth ? change(method, fourth, body) : post(id, body);
    if (kind === 'users') return [200, { id: `dm${body.recipient_id}` }];
    if (kind === 'applications') return third ? commands(method, body) : [200, { id: APPLICATION, name: 'Keeper' }];
    const session_start_limit = {
      total: 1000,
      remaining: state.loginsLeft,
      reset_after: 3_600_000,
      max_concurrency: 1,
    };
    return [200, { url: server.socketUrl, shards: 1, session_start_limit }];
  };

  const dispatch = (t, d) => socket.send(JSON.stringify({ op: 0, s: ++sequence, t, d }));

  server.sockets.on('connection', (opened) => {
    opened.on('message', (data) => {
      const { op, d } = JSON.parse(data);
      if (op === 1) return state.beats.push(d) && state.acksBeats && opened.send(JSON.stringify({ op: 11 }));
      if (d.token !== TOKEN) return opened.close(4004);
      if (op === 2 && (d.intents === undefined || !d.properties)) return opened.close(4002);
      if (op === 6 && (d.session_id !== 's' || d.seq !== sequence)) return opened.close(4007);
      socket = opened;
      state[op === 2 ? 'logins' : 'resumes']++;
      if (op === 6) return dispatch('RESUMED', {});
      const user = { id: APPLICATION, username: 'Keeper' };
      dispatch('READY', { user, application: user, guilds: [], session_id: 's', resume_gateway_url: state.resumeUrl });
    });
    if (!state.silent) opened.send(JSON.stringify({ op: 10, d: { heartbeat_interval: state.heartbeatMs } }));
  });

  function interact(type, data, event) {
    const moment = BigInt(Math.floor(event.sentAt ?? Date.now()) - EPOCH);
    if (!snowflakes.has(event.id)) snowflakes.set(event.id, String((moment << 22n) + BigInt(snowflakes.size)));
    const id = snowflakes.get(event.id);
    const token = `interaction-${id}`;
    if (!interactions.has(token)) interactions.set(token, { ...event, expired: chat.newHandle() });
    const channel = { id: event.channel, type: 0, ...event.channelFields };
    const user = { id: event.user };
    const place = event.channel.startsWith('dm')
      ? { context: 1, channel: { ...channel, type: 1 }, user }
      : { context: event.context ?? 0, guild_id: '1100000000000000001', channel, member: { user } };
    dispatch('INTERACTION_CREATE', { id, application_id: APPLICATION, token, type, data, ...place });
  }

  return {
    options: { botToken: TOKEN, apiUrl: `${server.url}/api` },
    admin: '1200000000000000001',
    stranger: '1200000000000000999',
    channel: '1300000000000000001',
    directChannel: (user) => `dm${user}`,
    state,
    connected: () => until(() => socket?.readyState === 1),
    socket: () => socket,
    sockets: server.sockets.clients,
    say: (text, event) => interact(2, commandData(text, state.registered), event),
    press: (custom_id, event) => interact(3, { component_type: 2, custom_id }, event),
  };
}
