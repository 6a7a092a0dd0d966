import { join } from 'node:path';
import { keepingTotals, readStructure } from '../../../core/sqlite/fts.js';
import { Draft, takesDrafts } from '../../../core/sqlite/segments.js';
import { noise } from '../../support/bulk.js';
import { scratch } from '../../support/root.js';
import { withStore } from '../../support/store.js';

/** Words that repeat in either case, some very long, between all kinds of separators. */
function textFor(seed: string, words: number, extra: string[] = []): string {
  const pieces = ['a', 'A', 'Zebra', 'zebra', '7', ' ', '/', '\0', '_', '@[`{', 'x'.repeat(40_000), ...extra];
  const draws = Buffer.from(noise(seed, 2 * words, 'hex'), 'hex');
  const pick = (draw: number, n: number): string => {
    if (draw % 3 === 0) return `${noise(`${seed}.${n}`, 1 + (draw % 40))}+`;
    const piece = pieces[draw % pieces.length];
    return piece.length > 100 && n % 50 > 0 ? '.' : piece;
  };
  return Array.from(draws, pick).join('');
}

const SEEDS = [1, 2, 3, 4, 5, 6, 7, 8];

test.each(SEEDS)('drafts leave an index with the entries that FTS5 itself would give it (seed %d)', (seed) => {
  withStore(join(scratch(), 'db'), (db) => {
    for (const index of ['drafted', 'usual']) {
      db.exec(`CREATE VIRTUAL TABLE ${index} USING fts5(a, b, content='');
        CREATE VIRTUAL TABLE ${index}_words USING fts5vocab(${index}, instance)`);
      for (let id = 1; id <= seed; id++) {
        db.prepare(`INSERT INTO ${index} (rowid, a, b) VALUES (${id}, ?, 'b')`).run(
          textFor(`old${id}`, 300, ['é', '’']),
        );
      }
    }
    const stateOf = (index: string): unknown[] => [
      db.prepare(`SELECT group_concat(concat_ws(' ', term, doc, col, offset)) FROM ${index}_words`).pluck().get(),
      db.prepare(`SELECT id, sz FROM ${index}_docsize`).all(),
      db.prepare(`SELECT block FROM ${index}_data WHERE id = 1`).get(),
    ];
    const change = (id: number, draft: Draft, write: () => void): void => {
      db.transaction(() => keepingTotals(db, 'drafted', [id], write))();
      draft.close();
      expect(stateOf('drafted')).toEqual(stateOf('usual'));
      db.exec("INSERT INTO drafted (drafted) VALUES ('integrity-check')");
    };

    const texts = [textFor(`a${seed}`, 500 * seed), seed % 2 ? textFor(`b${seed}`, 20) : ''];
    db.prepare('INSERT INTO usual (rowid, a, b) VALUES (99, ?, ?)').run(texts);
    const addition = Draft.addition(
      99,
      texts.map((text) => Buffer.from(text)),
    );
    change(99, addition, () => {
      db.exec("INSERT INTO drafted (rowid, a, b) VALUES (99, '', '')");
      addition.addTo(db, 'drafted');
    });

    const old = textFor('old1', 300, ['é', '’']);
    db.prepare("INSERT INTO usual (usual, rowid, a, b) VALUES ('delete', 1, ?, 'b')").run(old);
    const removal = Draft.removal(1, Buffer.from(old));
    change(1, removal, () => {
      removal.addTo(db, 'drafted');
      db.exec("INSERT INTO drafted (drafted, rowid, a, b) VALUES ('delete', 1, '', 'b')");
    });

    db.exec("INSERT INTO drafted (drafted) VALUES ('optimize')");
    expect(readStructure(db, 'drafted').levels.flatMap(({ segments }) => segments)).toHaveLength(1);
    expect(stateOf('drafted')).toEqual(stateOf('usual'));
  });
});

test.each([
  ['fts5(content)', true],
  ["fts5(content, tool_name, content='src', content_rowid='id', tokenize='unicode61')", true],
  ["fts5(content, tokenize='unicode61 remove_diacritics 0')", false],
  ['fts5(content, tokenize=porter)', false],
  ["fts5(content, prefix='2')", false],
  ['fts5(content, detail=none)', false],
])('an index of %s takes drafts: %j', (sql, takes) => {
  expect(takesDrafts(`CREATE VIRTUAL TABLE f USING ${sql}`)).toBe(takes);
});
