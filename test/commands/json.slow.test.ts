/** Every key that `--json` prints is in the manual, under its command. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { COMMANDS } from '../../commands/registry.js';
import { keeper } from '../support/cli.js';
import { addInstall } from '../support/installs.js';
import { scratch, writeFiles } from '../support/root.js';
import { buildStore, oldAndNew } from '../support/store.js';
import { plant } from '../support/waste.js';

const LINES = [
  'status',
  'autoprune status',
  'autoprune later',
  'disk --all',
  'disk --path logs',
  'disk mute 1d',
  'reclaim --include all',
  'reclaim --include all --yes',
  'rules set logs 1MB',
  'rules set logs 1MB --yes',
  'rules',
  'rules run',
  'rules remove logs',
  'sessions stats --all',
  'sessions list',
  'sessions export old-0 --output OUT',
  'sessions pin old-0 --dry-run',
  'sessions pin old-0',
  'sessions unpin old-0',
  'sessions archive --older-than 30d',
  'sessions archive --older-than 30d --yes',
  'sessions unarchive old-0',
  'sessions slim --older-than 30d',
  'sessions slim --older-than 30d --yes',
  'sessions prune old-0',
  'sessions prune old-0 --yes',
  'sessions list --trash',
  'sessions search output',
  'sessions show tools',
  'sessions backups',
  'sessions prune --orphans',
  'sessions restore old-0 --dry-run',
  'sessions restore old-0',
  'sessions optimize --dry-run',
  'sessions optimize',
  'sessions optimize-storage',
  'autoprune on',
  'autoprune off',
  'pm gc --dry-run',
  'pm gc',
  'worktree list',
  'worktree prune',
  'config get sessions.retention_days',
  'jobs',
  'jobs cancel',
  'jobs history',
  'clock confirm',
  'hosts',
  'hosts forget nobody',
  'help',
  'help disk',
];

const keysIn = (value) =>
  typeof value !== 'object' || value === null
    ? []
    : Object.entries(value).flatMap(([key, inner]) => [...(Array.isArray(value) ? [] : [key]), ...keysIn(inner)]);
const commandOf = (line) =>
  COMMANDS.map(({ name }) => name)
    .filter((name) => `${line} `.startsWith(`${name} `))
    .sort()
    .at(-1);

test('the lines here cover every command', () => {
  expect(new Set(LINES.map(commandOf))).toEqual(new Set(COMMANDS.map(({ name }) => name)));
});

test('every key is documented', async () => {
  const page = readFileSync('docs/json.md', 'utf8');
  const [shared, table] = page.split('## Each command');
  const root = writeFiles(scratch(), { 'logs/mcp.log': 'line\n'.repeat(1 << 20) });
  const output = { role: 'tool', content: 'output '.repeat(2000) };
  buildStore(root, { sessions: [...oldAndNew(3, 1), { id: 'tools', messages: [output] }] });
  plant(root, ['sessions/request_dump_a_1.json']);
  const undocumented = [];
  for (const line of LINES) {
    if (line.startsWith('pm gc --dry') || line === 'disk --all') addInstall(root, join(root, 'gone', line));
    const argv = [...line.replace('OUT', join(scratch(), 'out')).split(' '), '--json'];
    const { stdout } = await keeper(root, argv);
    const rows = table.split('\n').filter((row) => row.split('|')[1]?.includes(`\`${commandOf(line)}\``));
    const lacking = [...new Set(keysIn(JSON.parse(stdout)))].filter(
      (key) => ![shared, ...rows].some((text) => text.includes(`\`${key}\``)),
    );
    if (lacking.length > 0) undocumented.push(`${line}: ${lacking.join(' ')}`);
  }
  expect(undocumented).toEqual([]);
});
