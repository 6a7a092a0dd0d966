// The program sets this itself, but under Jest it would set it in a copy of the environment, which SQLite never sees.
process.env.SQLITE_USE_URI = '1';

/**
 * `npm test` runs the everyday tier, and `npm run test:slow` the rest. Files named on the command line run whichever
 * tier they are in. A new file that takes over about 10 seconds is named `*.slow.test.ts`.
 */
const SLOW = [
  '**/*.slow.test.ts',
  '**/test/adapters/discord/discord.test.ts',
  '**/test/commands/{autoprune,disk/disk,sessions/list,sessions/stats,worktree/worktree}.test.ts',
  '**/test/core/sessions/{live,samples,space}.test.ts',
  '**/test/core/sqlite/open.test.ts',
  '**/test/core/worktrees/{containers,judge,property,room}.test.ts',
  '**/test/core/trash/restore.test.ts',
  '**/test/deploy/{alerts,redis,units}.test.ts',
  '**/test/gateway/{chat,clock,desktop,hardship,http,question,warnings}.test.ts',
  '**/test/gateway/fleet/{alerts,commands,failures,hosts}.test.ts',
  '**/test/gateway/jobs/queues.test.ts',
  '**/test/gateway/terminal/ask.test.ts',
];

const ALL = '**/*.test.ts';
const namesFiles = process.argv.slice(2).some((argument) => /(^|\/)test\/|\.test\b/.test(argument));
const everyday = [ALL, ...SLOW.map((pattern) => `!${pattern}`)];

export default {
  roots: ['<rootDir>/test'],
  testMatch: process.env.TEST_TIER === 'slow' ? SLOW : namesFiles ? [ALL] : everyday,
  extensionsToTreatAsEsm: ['.ts'],
  moduleNameMapper: { '^(\\.{1,2}/.*)\\.js$': '$1' },
  transform: { '\\.ts$': ['@swc/jest', { jsc: { target: 'es2022' } }] },
  testTimeout: 120_000,
  maxWorkers: 2,
};
