import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { sessionsPrune } from '../../../commands/sessions/prune.js';
import { sessionsSearch, sessionsShow } from '../../../commands/sessions/search.js';
import { sessionsSlim } from '../../../commands/sessions/slim.js';
import { output, picture } from '../../support/bulk.js';
import { contextAt, scratch } from '../../support/root.js';
import { buildStore, chain, runJob } from '../../support/store.js';

const said = (id, ...texts) => ({ id, messages: texts.map((content) => ({ content })) });
const SESSIONS = [
  { ...said('nginx', 'hello', 'nginx says: Upstream prematurely closed, connection reset'), title: 'Server question' },
  said('apart', 'the shop closed', 'it came prematurely'),
  said('french', 'Un CAFÉ à Genève'),
  said('decomposed', 'un cafe\u0301 noir'),
  said('chinese', '服务器磁盘满了用docker清理'),
  said('japanese', 'データベースのバックアップを取る'),
  said('russian', 'Ошибка СЕРВЕРА'),
  said('syntax', 'try a OR b, NEAR(x y) and col:value* with "quotes" or 100%'),
  { id: 'tool', messages: [{ role: 'tool', content: JSON.stringify({ output: 'one\nsegfault here' }) }] },
  {
    id: 'seen',
    messages: [{ content: `\0json:${JSON.stringify([{ type: 'text', text: 'a walrus' }, picture('w', 900)])}` }],
  },
  ...chain(said('part-1', 'first the narwhal'), said('part-2', 'then the beluga')),
];

async function rootWith(place, sessions = SESSIONS) {
  const root = scratch();
  const path = buildStore(root, { sessions, layout: place === 'old store' ? 'legacy' : 'compact' });
  if (place === 'trash') await runJob(sessionsPrune, contextAt(root));
  const run = (handler, args, more) => handler.run(contextAt(root, { args, ...more }));
  return {
    root,
    path,
    search: (...given) => run(sessionsSearch, ...given),
    show: (...given) => run(sessionsShow, ...given),
  };
}

const idsIn = ({ data }) => data.conversations.map(({ id }) => id);

test.each(['store', 'old store', 'trash'])('in the %s, words are found as people type them', async (place) => {
  const { search } = await rootWith(place);
  for (const [words, ids] of [
    [
      ['PREMATURELY', 'closed'],
      ['apart', 'nginx'],
    ],
    [['prematurely closed'], ['nginx']],
    [['“prematurely', 'closed', 'connection”'], ['nginx']],
    [['premature'], ['apart', 'nginx']],
    [['maturely'], []],
    [['server', 'reset'], ['nginx']],
    [['cafe'], ['decomposed', 'french']],
    [['GENÈVE'], ['french']],
    [['磁盘'], ['chinese']],
    [['docker'], ['chinese']],
    [['バックアップ'], ['japanese']],
    [['сервера'], ['russian']],
    [['OR', 'NEAR(x', 'col:value*', '100%'], ['syntax']],
    [['nginx', 'OR', 'walrus'], []],
    [['segfault'], ['tool']],
    [['walrus'], ['seen']],
    [['narwhal', 'beluga'], ['part-2']],
    ...['session_id', 'timestamp', 'image_url', 'base64'].map((key) => [[key], []]),
  ]) {
    const reply = await search(words);
    expect([words, idsIn(reply).sort()]).toEqual([words, ids]);
    for (const hit of reply.data.conversations) expect(hit.place).toBe(place === 'trash' ? 'trash' : 'store');
  }
});

test("people's conversations come before cron's, then the newest, and the filters and pages hold", async () => {
  const sessions = [
    ['cron', 1],
    ['cli', 300],
    ['telegram', 5],
    ['cli', 200],
  ].map(([source, age]) => ({
    ...said(`${source}-${age}`, 'the walrus'),
    source,
    age,
  }));
  const { search } = await rootWith('trash', sessions);
  expect(idsIn(await search(['walrus']))).toEqual(['telegram-5', 'cli-200', 'cli-300', 'cron-1']);
  expect(idsIn(await search(['walrus'], { values: { source: 'cli', 'older-than': '250d' } }))).toEqual(['cli-300']);
  expect(idsIn(await search(['walrus'], { values: { limit: '3', page: '2' } }))).toEqual(['cron-1']);
});

test('what slimming took out is found, and read', async () => {
  const content = `${output(1, 20_000)} krill ${output(2, 20_000)}`;
  const { root, search, show } = await rootWith('store', [{ id: 'a', messages: [{ role: 'tool', content }] }]);
  await runJob(sessionsSlim, contextAt(root, { values: { 'older-than': '30d' } }));
  const [hit] = (await search(['krill'])).data.conversations;
  expect(hit).toMatchObject({ place: 'slimmed', context: expect.stringContaining('krill') });
  expect((await show(['a'], { values: { at: hit.at } })).data.messages[0].text).toContain('krill');
});

test.each(['store', 'trash'])(
  'the pages of a conversation in the %s hold all of it once, and change nothing',
  async (place) => {
    const texts = ['short', output(1, 9000), '🐢'.repeat(3000), ...Array.from({ length: 40 }, (_, n) => `turn ${n}`)];
    const { path, show } = await rootWith(place, [said('long', ...texts)]);
    const digest = () => createHash('sha1').update(readFileSync(path)).digest('hex');
    const [before, pages] = [digest(), []];
    for (let at = '1'; at; at = pages.at(-1).later)
      pages.push((await show(['lo'], { surface: 'telegram', values: { at } })).data);
    const passages = pages.flatMap(({ messages }) => messages.map(({ text }) => text));
    expect(passages.join('')).toBe(texts.map((text) => text.trimEnd()).join(''));
    expect(passages.every((text) => text.isWellFormed())).toBe(true);
    expect(pages.map(({ earlier }) => earlier !== undefined)).toEqual(pages.map((_, n) => n > 0));
    expect(digest()).toBe(before);
  },
);

test('a page folds tool output, names a picture, and offers Restore only for what the store lacks', async () => {
  const messages = [...SESSIONS[9].messages, { role: 'tool', content: output(1, 9000) }];
  const [kept, trashed] = [
    await rootWith('store', [{ id: 'a', messages }]),
    await rootWith('trash', [{ id: 'a', messages }]),
  ];
  const { data, offers } = await trashed.show(['a']);
  expect(data.messages).toMatchObject([
    { text: expect.stringMatching(/^a walrus\s\[.*(picture|image).*\]$/is) },
    { folded: true },
  ]);
  expect(offers.map(({ label }) => label)).toEqual(['Unfold', 'Restore']);
  expect((await kept.show(['a'])).offers.map(({ label }) => label)).toEqual(['Unfold']);
});

test('nothing is shown where others could read it, and bad input is named', async () => {
  const { search, show } = await rootWith('store');
  await expect(search(['nginx'], { private: false })).rejects.toThrow('admin alone');
  await expect(show(['nginx'], { private: false })).rejects.toThrow('admin alone');
  await expect(search(Array.from({ length: 21 }, (_, n) => `w${n}`))).rejects.toThrow('at most 20');
  await expect(show(['nginx'], { values: { at: '9' } })).rejects.toThrow('only 2 messages');
  await expect(show(['absent'])).rejects.toThrow('absent');
});
