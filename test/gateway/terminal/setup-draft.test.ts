import { statSync } from 'node:fs';
import fc from 'fast-check';
import { Draft } from '../../../gateway/terminal/setup/draft.js';
import { newHome } from '../../support/setup.js';

function edit(before, changes) {
  const user = newHome({ '.config/hermes-keeper/env': before });
  const draft = new Draft(user.file);
  for (const [name, value] of Object.entries(changes)) draft.set(name, value);
  draft.save();
  return user;
}

test('changes a variable where it stands, keeps every other line, and makes the file private', () => {
  const user = edit(
    '\uFEFFexport KEEPER_HOST = "old" # mine\r\n\r\n#KEEPER_HTTP_PORT=1\r\nKEEPER_REPOS=\r\nKEEPER_REDIS_URL_FILE=/x\r\nOTHER=1',
    { KEEPER_HOST: 'new', KEEPER_REPOS: '/a b', KEEPER_HTTP_PORT: '2', KEEPER_REDIS_URL: 'redis://r' },
  );
  expect(user.text()).toBe(
    "\uFEFFexport KEEPER_HOST=new # mine\r\n\r\n#KEEPER_HTTP_PORT=1\r\nKEEPER_REPOS='/a b'\r\nOTHER=1\r\n" +
      'KEEPER_HTTP_PORT=2\r\nKEEPER_REDIS_URL=redis://r\r\n',
  );
  expect(statSync(user.file).mode & 0o777).toBe(0o600);
});

test('a variable that is there twice is changed in both places', () => {
  expect(edit('KEEPER_HOST=a\nKEEPER_HOST=b', { KEEPER_HOST: 'c' }).saved()).toEqual({ KEEPER_HOST: 'c' });
});

test('any value is read back as it was given', () => {
  const text = fc.string({ unit: fc.constantFrom(...`a #'"\\n$&=é`), minLength: 1 });
  fc.assert(
    fc.property(text, (tail) => {
      const value = `/${tail}x`;
      const { saved } = edit('KEEPER_HERMES_BIN=old\nAFTER=1\n', { KEEPER_HERMES_BIN: value });
      expect(saved()).toEqual({ KEEPER_HERMES_BIN: value, AFTER: '1' });
    }),
    { seed: 1, numRuns: 60 },
  );
});

test.each(['a\nKEEPER_TELEGRAM_ADMINS=1', "'`"])('%j is refused', (value) => {
  expect(() => edit('', { KEEPER_HERMES_BIN: value })).toThrow('cannot be saved');
});
