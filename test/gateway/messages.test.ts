/** The main messages, from the built program, as each platform shows them. A change of wording shows here in review. */
import { join } from 'node:path';
import { confirming, newRequest } from '../../commands/command.js';
import { COMMANDS } from '../../commands/registry.js';
import { Channels } from '../../dist/gateway/alerts/channels.js';
import { Watcher } from '../../dist/gateway/alerts/watcher.js';
import { Buttons } from '../../dist/gateway/buttons.js';
import { LocalHost, NOBODY } from '../../dist/gateway/host.js';
import { Journal } from '../../dist/gateway/journal.js';
import { Router } from '../../dist/gateway/router.js';
import { describeWith } from '../support/needs.js';
import { shownEverywhere, shownOn } from '../support/platforms/shown.js';
import { until } from '../support/processes.js';
import { settingsAt, writeFiles } from '../support/root.js';
import { lowRoot } from '../support/service.js';

const LOG = { debug() {}, info() {}, warn() {} };

/** Sizes, dates and ids differ from run to run. */
const steady = (text) =>
  text
    .replace(/\d{4}-\d\d-\d\d( \d\d:\d\d)?/g, 'DATE')
    .replace(/\b[0-9a-f]{8}\b/g, 'JOB')
    .replace(/ *[\d.]+ [KMG]?i?B\b/g, ' SIZE')
    .replaceAll('( SIZE', '(SIZE')
    .replace(/\d+% full/g, 'N% full')
    .replace(/old-\d+/g, 'old-N');

describeWith(['mount'], 'the main messages', () => {
  test('of a night with a full disk', async () => {
    const root = writeFiles(lowRoot({ megabytes: 160 }), { 'logs/mcp-stderr.log': 'a log line\n'.repeat(14 << 20) });
    const settings = {
      ...settingsAt(root),
      home: { root },
      platforms: [],
      checkIntervalMs: 86_400_000,
      diskWarnings: true,
    };
    const journal = new Journal(join(root, 'keeper'));
    const host = new LocalHost(settings, journal);
    host.state.ownService = () => ({ intervalMs: 60_000, outages: [] });
    const router = new Router(host, undefined, COMMANDS);

    function shown(name, reply, maxWords) {
      const text = shownOn('telegram', { ...reply, buttons: [], image: undefined });
      expect({ name, words: text.split(/\s+/).length > maxWords ? text : 'few enough' }).toEqual({
        name,
        words: 'few enough',
      });
      expect(steady(shownEverywhere(reply))).toMatchSnapshot(name);
    }
    async function send(name, request) {
      const reply = await router.run(request, { ...NOBODY, notice: (notice) => shown(`${name}, at once`, notice, 80) });
      shown(name, new Buttons().attach(request, reply), 80);
      return { reply, confirm: (next) => send(next, confirming(request, reply.confirm, reply.confirm.choices[0])) };
    }
    const type = (words) => send(words, newRequest(words.split(' '), { surface: 'telegram', userId: '1' }));
    const press = (name, argv) =>
      send(name, { ...newRequest(argv, { surface: 'telegram', userId: '1' }), pressed: true });

    const posts = [];
    const adapter = { post: async (_, reply) => ({ status: 'delivered', messageId: `${posts.push(reply)}` }) };
    const channels = new Channels(
      [{ adapter, settings: { platform: 'telegram', admins: [], home: { id: '1' } } }],
      journal,
      LOG,
      settings.host,
    );
    const watcher = new Watcher(host, channels, undefined, LOG);
    await until(() => posts.length === 2);
    await watcher.stop();
    const [warning, question] = posts;
    for (const [name, alert] of Object.entries({ warning, question })) {
      shown(name, alert, 60);
      expect(alert.buttons.flat().length).toBeLessThanOrEqual(4);
    }

    for (const words of ['help', 'status', 'disk', 'reclaim']) await type(words);
    const trimmed = await (await press('the best fix', warning.offers[0].argv)).confirm('its receipt');
    await (await press('always do this', trimmed.reply.offers[0].argv)).confirm('the rule is set');
    await type('sessions stats');
    await type('sessions prune');
    const pruned = await (await press('the On button', ['autoprune', 'on'])).confirm('auto-prune');
    await press('undo', pruned.reply.offers[0].argv);
    for (const words of ['rules', 'autoprune status', 'rules set sessions cron=7d']) await type(words);
    await host.state.stop();
  });
});
