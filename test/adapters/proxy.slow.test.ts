import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { PLATFORMS } from '../../commands/command.js';
import { describeWith } from '../support/needs.js';
import { adaptersAlone } from '../support/platforms/alone.js';
import { runningBotOn, words } from '../support/platforms/bot.js';
import { standIn } from '../support/platforms/index.js';
import { httpProxy, socksProxy } from '../support/platforms/proxy.js';
import { until } from '../support/processes.js';
import { scratch, writeFiles } from '../support/root.js';
import { ask, serveOn } from '../support/service.js';

function certificate() {
  const folder = scratch();
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=test';
  execFileSync('openssl', [...request.split(' '), '-addext', 'subjectAltName=IP:127.0.0.1'], {
    cwd: folder,
    stdio: 'ignore',
  });
  const path = join(folder, 'cert');
  return { path, tls: { key: readFileSync(join(folder, 'key')), cert: readFileSync(path) } };
}

describeWith(['openssl'], 'over TLS', () => {
  test.each([
    ['an HTTP', httpProxy],
    ['a SOCKS', socksProxy],
  ])('every request, upload and socket goes through %s proxy', async (_, openProxy) => {
    const { path, tls } = certificate();
    const proxy = await openProxy();
    const chats = await Promise.all(PLATFORMS.map((platform) => standIn(platform, { tls })));
    const { child } = adaptersAlone(chats, [], { HTTPS_PROXY: proxy.url, NODE_EXTRA_CA_CERTS: path });
    for (const chat of chats) {
      await chat.connected();
      chat.say('disk');
      expect((await until(() => chat.messages[1]?.image)).toString('base64')).toBe('iVBORw0KGgo=');
      expect(proxy.ports).toEqual(expect.arrayContaining(chat.peers));
    }
    for (const chat of chats) chat.socket?.().pause();
    child.stdin.end();
    await until(() => child.exitCode !== null);
    expect(child.exitCode).toBe(0);
  });
});

describe.each(PLATFORMS)('%s', (platform) => {
  test('the service takes its proxy from the settings file, and answers help and its button', async () => {
    const [proxy, chat] = [await httpProxy(), await standIn(platform)];
    const root = writeFiles(scratch(), {
      'config.yaml': 'model: test\n',
      'no-home/.config/hermes-keeper/env': `HTTPS_PROXY=${proxy.url}\n`,
    });
    await serveOn(chat, root);
    await ask(chat, 'help', 'Start here');
    chat.press('All commands');
    await chat.next('Other commands');
    expect(proxy.ports).toEqual(expect.arrayContaining(chat.peers));
  });

  test.each([
    [{ NO_PROXY: 'example.org, 127.0.0.1' }, false],
    [{ no_proxy: '*' }, false],
    [{ NO_PROXY: 'example.org' }, true],
  ])('with %j, the proxy is used: %s', async (exemption, used) => {
    const proxy = await httpProxy();
    const bot = await runningBotOn(platform, { env: { https_proxy: proxy.url, ...exemption } });
    const { chat } = bot;
    await (await bot.ask('disk')).responder.reply(words('Fine.'));
    expect(chat.messages).toHaveLength(1);
    expect(chat.peers.filter((port) => proxy.ports.includes(port))).toEqual(used ? chat.peers : []);
  });

  test.each([
    ['a wrong password', (url) => url.replace('secret', 'wrong-secret'), 'the proxy answered 407'],
    ['no scheme and no password', (url) => url.replace(/^.*@/, ''), 'the proxy answered 407'],
    ['another scheme', (url) => url.replace('http', 'ftp'), 'HTTPS_PROXY is not the address'],
  ])('a proxy with %s is named, not quoted, and never gone round', async (_, spoil, reason) => {
    const { url } = await httpProxy();
    const chat = await standIn(platform);
    // In a process of its own, because under jest Slack's SDK does not know Node's errors, and drops their cause.
    const bot = adaptersAlone([chat], [], { HTTPS_PROXY: spoil(url) });
    await until(() => bot.output.includes('HTTPS_PROXY'));
    expect(bot.output).toContain(reason);
    expect(bot.output).not.toContain('secret');
    expect(chat.peers).toEqual([]);
  });
});
