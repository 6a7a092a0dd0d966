import type { Survey } from '../../core/sessions/survey.js';
import type { Size } from '../../core/sqlite/size.js';
import { count, DAY, formatBytes, MiB } from '../../core/units.js';
import type { Command, Context, ReadCommand } from '../command.js';
import { type Block, code, command, line, type Reply, strong } from '../reply.js';
import { sessionsArchive } from './archive.js';

/** Hermes cuts its log back to this whenever it can. */
const LARGE_LOG_BYTES = 64 * MiB;

export const sessionsStats: ReadCommand = {
  name: 'sessions stats',
  summary: 'Show what fills the session database, and what a prune would take and keep',
  scope: 'profile',
  role: 'viewer',
  kind: 'read',

  async run(context: Context): Promise<Reply> {
    const { readStats } = await import('../../core/sessions/stats.js');
    const { keptLines, noStore, number, sizeLine, sourceTable } = await import('./words.js');
    const stats = await readStats(context, context.profile);
    if (!stats) return noStore(context.profile);
    const { survey, parts, retentionProblem, pinnedBy } = stats;
    const { conversations: _ids, summaries: _summaries, emptied: _emptied, ...figures } = survey;

    const blocks: Block[] = [
      line`${strong(count(survey.all.sessions, 'session'))}, ${number(stats.neverEnded)} never ended.`,
      sizeLine(survey.size),
      ...logWarning(survey.size, pinnedBy),
      {
        rows: [
          ['History', formatBytes(parts.historyBytes)],
          ['Search index', formatBytes(parts.indexBytes)],
          ['Free pages', formatBytes(parts.freeBytes)],
          ['Write-ahead log', formatBytes(survey.size.logBytes)],
        ],
        right: [1],
      },
      ...sourceTable(survey.sources, 'all').flatMap((table) => ['', table]),
      '',
      ...(retentionProblem
        ? [retentionProblem]
        : [prunable(survey, stats.retentionDays), ...keptLines(survey, stats.retentionDays * DAY)]),
    ];
    if (parts.freeBytes >= MiB) blocks.push(line`${command('sessions optimize')} returns the free pages.`);
    if (stats.legacyIndex) {
      blocks.push(line`The search index has the old, large layout: see ${command('sessions optimize-storage')}.`);
    }
    blocks.push(...stats.concerns.map((concern) => line`Auto-prune will not run here: ${code(concern)}.`));
    return { blocks, data: { ...stats, survey: figures } };
  },
};

function prunable({ going, transcriptBytes }: Survey, retentionDays: number): Block {
  const age = `With a retention of ${count(retentionDays, 'day')}, auto-prune would take`;
  if (going.sessions === 0) return `${age} nothing.`;
  const bytes = formatBytes(going.bytes + transcriptBytes);
  return line`${age} ${count(going.sessions, 'session')}, about ${bytes}. To prune once: ${command('sessions prune')}.`;
}

function logWarning({ logBytes, fileBytes }: Size, pinnedBy: string): Block[] {
  if (logBytes <= Math.min(LARGE_LOG_BYTES, Math.max(8 * MiB, fileBytes))) return [];
  const large = `The write-ahead log has grown to ${formatBytes(logBytes)}.`;
  const optimize = command('sessions optimize');
  return [
    pinnedBy
      ? line`${large} It cannot shrink while ${code(pinnedBy)} keeps a transaction open. Restart that, then run ${optimize}.`
      : line`${large} ${optimize} empties it, unless a reader is pinning it. Never delete it.`,
  ];
}

export const BROWSE_COMMANDS: Command[] = [sessionsStats, sessionsArchive];
