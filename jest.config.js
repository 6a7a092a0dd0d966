// The program sets this itself, but under Jest it would set it in a copy of the environment, which SQLite never sees.
process.env.SQLITE_USE_URI = '1';

/**
 * `npm test` runs the everyday tier, and `npm run test:slow` the rest. Files named on the command line run whichever
 * tier they are in. A file that takes over about 10 seconds is named `*.slow.test.ts`.
 */
const SLOW = '**/*.slow.test.ts';
const ALL = '**/*.test.ts';
const namesFiles = process.argv.slice(2).some((argument) => /(^|\/)test\/|\.test\b/.test(argument));

export default {
  roots: ['<rootDir>/test'],
  testMatch: process.env.TEST_TIER === 'slow' ? [SLOW] : namesFiles ? [ALL] : [ALL, `!${SLOW}`],
  extensionsToTreatAsEsm: ['.ts'],
  moduleNameMapper: { '^(\\.{1,2}/.*)\\.js$': '$1' },
  transform: { '\\.ts$': ['@swc/jest', { jsc: { target: 'es2022' } }] },
  testTimeout: 120_000,
  maxWorkers: 2,
};
