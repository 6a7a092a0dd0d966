import { plainText } from '../../../adapters/text.js';
import { warningReply } from '../../../commands/disk/warning.js';
import { GiB, HOUR } from '../../../core/units.js';
import { sampleDisk } from './sample.js';

const { usage } = sampleDisk();
const [logs, history, ...others] = usage.consumers;
const words = (notice, found) =>
  plainText(warningReply({ level: 'warning', resource: 'bytes', ...notice }, usage.disk, found), (name) => `/${name}`);

test('a filling disk is blamed on what grows, not on what is largest', () => {
  const text = words(
    { fullInMs: 9 * HOUR },
    { ...usage, consumers: [{ ...history, bytes: 30 * GiB }, logs, ...others] },
  );
  expect(text).toContain('full in about 9 hours');
  expect(text).toContain('Growing fastest: logs, up 20 GiB since yesterday');
  expect(text).toContain('logs/mcp-stderr.log alone is 21.3 GiB');
  expect(text).toMatch(/\/reclaim.*\n\/disk mute/);
});

test('a low disk is blamed on what is largest, and history is only pointed to', () => {
  expect(words({}, { ...usage, consumers: [history, ...others] })).toMatch(
    /Largest in Hermes: chat history.*\n\/sessions stats/,
  );
});

test('Hermes is not blamed for what lies outside it', () => {
  const text = words(
    {},
    { ...usage, consumers: others, outside: { ...usage.outside, bytes: 60 * GiB }, mountPoint: "/mnt/a'b c" },
  );
  expect(text).toContain('Most of the used space is outside Hermes: 60 GiB');
  expect(text).toContain(`du -xh -d2 '/mnt/a'\\''b c' |`);
});

test('inodes are blamed on the most files', () => {
  expect(words({ resource: 'inodes' }, usage)).toContain('Most files in Hermes: installs, with 700,000 files');
  expect(words({ resource: 'inodes' }, { ...usage, outside: { ...usage.outside, files: 9e5 } })).toContain(
    'du -xh --inodes',
  );
});

test('a critical warning goes out without a scan, and offers no mute', () => {
  const text = words({ level: 'critical' });
  expect(text).toMatch(/^Critical.*\n12 GiB free of 80 GiB[\s\S]*try \/disk[\s\S]*\/reclaim/);
  expect(text).not.toContain('mute');
});

test('a recovery is one line', () => {
  expect(words({ level: 'recovered' }, usage)).toMatch(/^The disk has recovered: 12 GiB free.*$/);
});
