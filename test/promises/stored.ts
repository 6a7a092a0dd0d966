/** A data root in which a release kept rules and a trash: how it was made, and how a test puts it back on a disk. */
import { execFileSync } from 'node:child_process';
import { appendFileSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { addMessages, output, parts, picture } from '../support/bulk.js';
import { standIn } from '../support/platforms/index.js';
import { holdLock, until } from '../support/processes.js';
import { scratch, writeFiles } from '../support/root.js';
import { settingsFor } from '../support/service.js';
import { buildStore, chain, dump, query } from '../support/store.js';
import { dumpJournal, has, restoreJournal } from './journal.js';
import { run, startService } from './program.js';

export const LARGE_LOG = { 'logs/mcp-stderr.log': 'again and again\n'.repeat(200_000) };

/** What a person would miss: every row, the order of each conversation's messages, and the transcripts. */
export function historyIn(root) {
  const store = join(root, 'state.db');
  const rows = Object.entries(dump(store, ['id', 'pinned'])).map(([table, each]) => [table, each.sort()]);
  const folder = join(root, 'sessions');
  return {
    rows: Object.fromEntries(rows),
    order: query(store, "SELECT session_id || ' ' || timestamp FROM messages ORDER BY session_id, id"),
    files: readdirSync(folder).map((name) => [name, readFileSync(join(folder, name), 'hex')]),
  };
}

/** Gives the files of the recording, by name. */
export async function recordStored(bin) {
  const root = writeFiles(scratch(), {
    'config.yaml': 'sessions:\n  auto_prune: false\n',
    'sessions/tax.jsonl': '{"role": "user", "content": "Steuererklärung"}\r\n',
    'sessions/request_dump_tax_20260101_000000_000000.json': Buffer.from([0xff, 0xfe, 0, 1]),
  });
  const said = (...texts) => texts.map((content) => ({ content }));
  const store = buildStore(root, {
    sessions: [
      { id: 'tax', title: 'Tax return', messages: said('Where is my Steuererklärung?', '确定申告', 'Thanks') },
      ...chain({ id: 'trip-1', messages: said('Plan a trip') }, { id: 'trip-2', messages: said('To Lisbon') }),
      { id: 'returned', messages: said('This one came back') },
      { id: 'photos', age: 1, messages: [] },
    ],
  });
  addMessages(store, [
    { session_id: 'photos', age: 50, content: parts({ type: 'text', text: 'My cat' }, picture(1, 5000)) },
    { session_id: 'photos', age: 49, role: 'tool', content: output(2, 5000) },
    { session_id: 'photos', age: 1, content: 'Still here' },
  ]);
  const before = historyIn(root);
  const keeper = async (command) => {
    const { code, stdout } = await run(bin, [...command.split(' '), '--yes'], root);
    if (code !== 0) throw new Error(`${command}: ${stdout}`);
  };
  await keeper('sessions prune --trash');
  await keeper('sessions slim --older-than 30d --trash');
  await keeper('sessions restore returned');
  // The copies must outlive this recording.
  for (const rule of ['trash 9000d', 'logs 2MB', 'dumps 3d', 'sessions cron=7d', 'free 1MB', 'summary weekly'])
    await keeper(`rules set ${rule}`);
  appendFileSync(join(root, 'keeper/rules.yaml'), '# Written by hand\n');

  // The service cuts one log twice. Then the chat service is down, so a receipt is left undelivered.
  const chat = await standIn('telegram');
  const service = await startService(bin, 'serve', root, { ...settingsFor(chat), KEEPER_DISK_WARNINGS: 'off' });
  for (const cuts of ['', ',']) {
    writeFiles(root, LARGE_LOG);
    await has(root, 'cuts', cuts);
  }
  await Promise.all([has(root, 'summary'), has(root, 'clock'), chat.connected()]);
  const lock = await holdLock(root);
  chat.say('sessions optimize');
  await has(root, 'job', 'running');
  await until(() => chat.messages.length > 0);
  chat.outage(true);
  await lock.stop();
  await has(root, 'receipt');
  await service.stop();

  const journal = dumpJournal(root);
  for (const name of ['journal.db', 'journal.db-journal']) rmSync(join(root, 'keeper', name), { force: true });
  const names = ['config.yaml', 'state.db', 'sessions', 'keeper'];
  return {
    'root.tar.gz': execFileSync('tar', ['-czf', '-', '--exclude=reserve*', '-C', root, ...names]),
    'history.json': JSON.stringify(before),
    'rules.sql': journal,
  };
}

/** The recorded root, on a new disk. `without` names kinds of the journal's entries to leave out. */
export function storedRoot(without) {
  const root = scratch();
  const archive = fileURLToPath(new URL('./released/root.tar.gz', import.meta.url));
  execFileSync('tar', ['-xzf', archive, '--no-same-owner', '-C', root]);
  return { root, entries: restoreJournal(root, 'rules', without) };
}
