import { existsSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { Journal } from '../../gateway/journal.js';
import { fill, mountFilesystem } from '../support/mount.js';
import { describeWith } from '../support/needs.js';
import { scratch } from '../support/root.js';
import { execute } from '../support/store.js';
import { startOwner } from '../support/store-owner.js';

const FORMAT_1 = `
  CREATE TABLE entries (kind TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (kind, key));
  INSERT INTO entries VALUES ('mute', '', '1798156800000'), ('snooze', 'work', '1798156800001');
  PRAGMA user_version = 1`;

test('a journal of format 1 opens whole', () => {
  const folder = scratch();
  execute(join(folder, 'journal.db'), FORMAT_1);
  expect(new Journal(folder).put('told', 'subject', 'said')).toBe(true);
  const reopened = new Journal(folder);
  expect([reopened.get('mute'), reopened.get('snooze', 'work'), reopened.get('told', 'subject')]).toEqual([
    1798156800000,
    1798156800001,
    'said',
  ]);
});

test('a journal from a newer release is left as it is', () => {
  const folder = scratch();
  execute(join(folder, 'journal.db'), `${FORMAT_1}00`);
  const before = readFileSync(join(folder, 'journal.db'));
  const journal = new Journal(folder);
  expect([journal.put('mute', '', 5), journal.get('mute'), journal.trouble]).toEqual([
    false,
    5,
    expect.stringContaining('newer'),
  ]);
  expect(readFileSync(join(folder, 'journal.db')).equals(before)).toBe(true);
});

test('reading creates nothing', () => {
  const folder = join(scratch(), 'keeper');
  expect([new Journal(folder).all('job').size, existsSync(folder)]).toEqual([0, false]);
});

describeWith(['mount'], 'on a full disk', () => {
  test('what cannot be written is remembered, and written once there is room', () => {
    const point = mountFilesystem('tmpfs', 4);
    const filler = fill(point);
    const journal = new Journal(point);
    expect([journal.put('mute', '', 5), journal.get('mute')]).toEqual([false, 5]);
    rmSync(filler);
    journal.put('told', 'subject', 'said');
    expect(new Journal(point).get('mute')).toBe(5);
  });
});

describe('while another process keeps it busy', () => {
  const WEEK = [{ at: 1 }, { at: 2 }];
  async function busy(folder) {
    const owner = await startOwner(join(folder, 'journal.db'));
    await owner.sql('BEGIN EXCLUSIVE');
    return () => owner.sql('COMMIT');
  }
  const addSample = (journal, at) =>
    journal.put('samples', 'default', [...(journal.get('samples', 'default') ?? []), { at }]);

  test('it reads as it last did, and loses no reading', async () => {
    const folder = scratch();
    const journal = new Journal(folder);
    for (const { at } of WEEK) addSample(journal, at);
    const release = await busy(folder);
    expect(addSample(journal, 3)).toBe(false);
    await release();
    addSample(journal, 4);
    expect(new Journal(folder).get('samples', 'default')).toEqual([...WEEK, { at: 3 }, { at: 4 }]);
  });

  test.each([
    ['a read', (journal) => journal.get('samples', 'default')],
    ['another write', (journal) => journal.put('mute', '', 5)],
  ])('what a new process could not read is not overwritten, when %s comes next', async (_, next) => {
    const folder = scratch();
    new Journal(folder).put('samples', 'default', WEEK);
    const release = await busy(folder);
    const journal = new Journal(folder);
    addSample(journal, 3);
    await release();
    next(journal);
    addSample(journal, 4);
    expect(new Journal(folder).get('samples', 'default')).toEqual([...WEEK, { at: 4 }]);
  });
});
