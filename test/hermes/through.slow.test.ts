/** What we do through Hermes: its agent's tools, and alerts by its own bot. */
import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { sendThroughHermes } from '../../adapters/hermes/send.js';
import { keeper } from '../support/cli.js';
import { fill, mountFilesystem } from '../support/mount.js';
import { until } from '../support/processes.js';
import { scratch, writeFiles } from '../support/root.js';
import { launch, snoozeFile } from '../support/service.js';
import { exchange, oldChats } from './chats.js';
import { describeEachHermes, hermesAt } from './hermes.js';
import { ADMIN } from './stand-ins.js';

describeEachHermes(['mount', 'openssl'], 'through Hermes', (release) => {
  test('a turn finds a conversation that was pruned, and reads it', async () => {
    const hermes = await hermesAt(release, scratch());
    await hermes.seed([{ id: 'forgotten', messages: exchange('walrus') }]);
    await keeper(hermes.root, ['sessions', 'prune', '--yes']);
    expect(await hermes.search('walrus')).toEqual([]);
    expect(await keeper(hermes.root, ['setup', '--mcp', 'add'], { env: { HOME: scratch() } })).toMatchObject({
      code: 0,
    });
    await hermes.gateway();
    expect(await hermes.use('sessions_search', { words: 'walrus' })).toMatch(/in the trash.*forgotten/s);
    expect(await hermes.use('sessions_show', { id: 'forgotten' })).toContain('The walrus is an animal.');
    expect(
      readFileSync(join(hermes.root, 'logs/mcp-stderr.log'), 'utf8')
        .replace(/^=====.*$/gm, '')
        .trim(),
    ).toBe('');
  }, 300_000);

  test('a profile that was cloned cannot read the history of the original, and gets its own from setup', async () => {
    const hermes = await hermesAt(release, scratch());
    await hermes.seed([{ id: 'private', messages: exchange('walrus') }]);
    const setUp = () => keeper(hermes.root, ['setup', '--mcp', 'add'], { env: { HOME: scratch() } });
    await setUp();
    await hermes.run('profile', 'create', 'guest', '--clone', '--no-alias');
    const gateway = await hermes.gateway('-p', 'guest');
    expect(await hermes.use('sessions_search', { words: 'animal' })).toContain('set up for another profile');
    await gateway.stop('SIGTERM');
    await setUp();
    await hermes.gateway('-p', 'guest');
    expect(await hermes.use('sessions_search', { words: 'animal' })).toMatch(/1 conversation.*Use sessions_search/s);
  }, 300_000);

  test('the question and a warning arrive with no bot of ours, also with no byte free', async () => {
    const hermes = await hermesAt(release, join(mountFilesystem('ext4', 128), 'hermes'));
    const { root, telegram } = hermes;
    await hermes.seed(oldChats(5));
    writeFiles(root, { '.env': `${readFileSync(join(root, '.env'))}TELEGRAM_HOME_CHANNEL=${ADMIN}\n` });
    const hermesBin = hermes.script();
    const secret = join(writeFiles(scratch(), { 'a.txt': 'private' }), 'a.txt');
    const named = { blocks: [`MEDIA:${secret} is large.`] };
    expect(
      await sendThroughHermes({ hermesBin, root }, { profile: 'default', platform: 'telegram' }, named),
    ).toMatchObject({ status: 'delivered' });
    expect(telegram.sent).toEqual([expect.stringContaining('a.txt is large')]);

    const settings = { KEEPER_HERMES_SEND: 'telegram', KEEPER_HERMES_BIN: hermesBin };
    const service = await launch('serve', root, { ...settings, KEEPER_DISK_WARNINGS: 'off' });
    await until(() => existsSync(snoozeFile(root)), 90_000);
    expect(telegram.sent.at(-1)).toContain('hermes-keeper autoprune on');
    await service.stop('SIGTERM');
    fill(dirname(root));
    await launch('serve', root, settings);
    await until(() => telegram.sent.some((text) => text.includes('Critical')), 90_000);
  }, 300_000);
});
