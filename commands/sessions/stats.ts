import type { Tally } from '../../core/history/prune/survey.js';
import { sessionAges } from '../../core/rules/rules.js';
import type { Size } from '../../core/sqlite/size.js';
import { count, formatBytes, formatDuration, MiB } from '../../core/units.js';
import type { Prunable, Remedy, Stats } from '../../core/usage/store.js';
import { readStats } from '../../core/usage/store.js';
import type { Context, ReadHandler } from '../command.js';
import { type Block, code, command, type Line, line, type Offer, type Reply, strong, type Table } from '../reply.js';
import { conversationJson, conversationLine, oneLine } from './names.js';
import { keptLines, noStore, sizeLine, sourceTable } from './words.js';

/** Hermes cuts its log back to this whenever it can. */
const LARGE_LOG_BYTES = 64 * MiB;
const LARGEST_SHOWN = 3;
/** A table, or the compacted messages, with less than this share of the store gets no row of its own. */
const NAMED_SHARE = { usual: 0.05, all: 0.01 };

export const sessionsStats: ReadHandler = {
  async run(context: Context): Promise<Reply> {
    const all = context.flags.includes('all');
    const stats = await readStats(context, context.profile, all);
    if (!stats) return noStore(context.profile);
    const { survey, autoPrune, retentionProblem } = stats;
    const largest = stats.largest.slice(0, all ? undefined : LARGEST_SHOWN);
    const next = nextStep(stats);

    const blocks: Block[] = [
      line`${count(survey.all.conversations, 'conversation')} in ${strong(formatBytes(survey.size.diskBytes))}.`,
      next.words,
      ...(retentionProblem ? [retentionProblem] : []),
      ...ruleLines(context),
      ...stats.concerns.map((concern) => line`Auto-prune will not run here: ${code(concern)}.`),
      contentsTable(stats, all ? NAMED_SHARE.all : NAMED_SHARE.usual),
      ...(largest.length > 0 ? ['Largest:', ...largest.map((each) => conversationLine(each, context))] : []),
    ];
    if (all) {
      blocks.push(...sourceTable(survey.sources, 'all').flatMap((table) => ['', table]), '', sizeLine(survey.size));
      blocks.push(`${count(stats.neverEnded, 'conversation')} never ended.`);
      if (autoPrune) blocks.push(autoPruneLine(autoPrune, stats.retentionDays), ...keptLines(survey));
    } else {
      blocks.push(line`More: ${command('sessions stats --all')}`);
    }
    const details: Offer[] = all ? [] : [{ label: 'Details', argv: ['sessions', 'stats', '--all'] }];
    return { blocks, offers: [...(next.offer ? [next.offer] : []), ...details], data: statsJson(stats, context) };
  },
};

function statsJson(stats: Stats, context: Context): object {
  const { survey, parts, contents, advice, autoPrune } = stats;
  const tally = ({ conversations, sessions, bytes }: Tally): object => ({
    conversations,
    sessions,
    bytes: Math.round(bytes),
  });
  return {
    conversations: survey.all.conversations,
    sessions: survey.all.sessions,
    neverEnded: stats.neverEnded,
    diskBytes: survey.size.diskBytes,
    logBytes: survey.size.logBytes,
    parts: { historyBytes: parts.historyBytes, indexBytes: parts.indexBytes, freeBytes: parts.freeBytes },
    contents: {
      pictureBytes: contents.pictureBytes,
      toolBytes: contents.toolBytes,
      compactedBytes: contents.compactedBytes,
      promptBytes: contents.promptBytes,
      orphanBytes: contents.orphanBytes,
      tables: contents.tables.map(({ name, bytes }) => ({ name, bytes })),
    },
    sources: survey.sources.map(({ source, all }) => ({ source, ...tally(all) })),
    largest: stats.largest.map((each) => conversationJson(each, context)),
    advice: advice ? { kind: advice.kind, bytes: advice.bytes, days: advice.days } : null,
    retentionDays: stats.retentionDays,
    autoPrune: autoPrune && { conversations: autoPrune.conversations, bytes: autoPrune.bytes },
    schemaVersion: stats.version,
    legacyIndex: stats.legacyIndex,
    problems: [...(stats.retentionProblem ? [stats.retentionProblem] : []), ...stats.concerns],
  };
}

/** The rows add up to the store, but for those in brackets, which are a part of the ones above. */
function contentsTable({ parts, contents, survey }: Stats, namedShare: number): Table {
  const { pictureBytes, toolBytes, compactedBytes, promptBytes, orphanBytes, tables } = contents;
  const named = [
    { name: 'System prompts', bytes: promptBytes },
    ...tables.map(({ name, bytes }) => ({
      name: `Table ${oneLine(name, 20)}`,
      bytes: name === 'sessions' ? bytes - promptBytes : bytes,
    })),
  ].filter(({ bytes }) => bytes >= namedShare * survey.size.usedBytes);
  const namedBytes = named.reduce((sum, { bytes }) => sum + bytes, 0);
  const sizes: [string, number][] = [
    ['Pictures', pictureBytes],
    ['Tool output', toolBytes],
    ['Text and the rest', parts.historyBytes - pictureBytes - toolBytes - namedBytes],
    ['Search index', parts.indexBytes],
    ...named.map(({ name, bytes }): [string, number] => [name, bytes]),
    ['Unused space', parts.freeBytes],
    ['Write-ahead log', survey.size.logBytes],
  ];
  sizes.sort(([, a], [, b]) => b - a);
  if (compactedBytes >= namedShare * survey.size.usedBytes) sizes.push(['(of all that, compacted)', compactedBytes]);
  sizes.push(['(of all that, orphaned)', orphanBytes]);
  return { rows: sizes.flatMap(([name, bytes]) => (bytes > 0 ? [[name, formatBytes(bytes)]] : [])), right: [1] };
}

function nextStep({ advice, survey, pinnedBy, retentionDays }: Stats): { words: Line; offer?: Offer } {
  if (pinnedBy && hasLargeLog(survey.size)) {
    const log = `The write-ahead log has grown to ${formatBytes(survey.size.logBytes)}.`;
    return {
      words: line`${log} It cannot shrink while ${code(pinnedBy)} keeps a transaction open. Restart that, then run ${command('sessions optimize')}.`,
    };
  }
  if (!advice) return { words: 'No command would free much here without losing conversations that you keep.' };
  const { kind, days } = advice;
  const bytes = formatBytes(advice.bytes);
  if (kind === 'update-hermes') {
    return { words: `Update Hermes: newer releases can shrink this search index by about ${bytes}.` };
  }
  const past = `past your ${count(retentionDays, 'day')}`;
  const remedies: Record<Exclude<Remedy['kind'], 'update-hermes'>, [label: string, typed: string, does: string]> = {
    optimize: ['Optimize', 'sessions optimize', 'of unused space, and loses nothing'],
    'optimize-storage': ['Shrink the index', 'sessions optimize-storage', 'of search index, and loses nothing'],
    orphans: ['Remove them', 'sessions prune --orphans', 'of orphaned messages, which belong to no conversation'],
    prune: ['Prune', 'sessions prune', `in conversations ${past}`],
    'prune-open': ['Prune', 'sessions prune --include-open', `in conversations idle ${past}, ended or not`],
    slim: [
      'Slim',
      `sessions slim --older-than ${days}d`,
      'of old pictures and tool output, and keeps the conversations',
    ],
  };
  const [label, typed, does] = remedies[kind];
  return {
    words: line`${command(typed)} frees about ${bytes} ${does}.`,
    offer: { label: `${label}: ${bytes}`, argv: typed.split(' ') },
  };
}

function ruleLines({ settings, profile }: Context): Line[] {
  const ages = Object.entries(sessionAges(settings.root, profile.name)).map(
    ([source, ms]) => `${source} conversations after ${formatDuration(ms)}`,
  );
  return ages.length > 0 ? [`Your rules prune ${ages.join(', ')}.`] : [];
}

function hasLargeLog({ logBytes, fileBytes }: Size): boolean {
  return logBytes > Math.min(LARGE_LOG_BYTES, Math.max(8 * MiB, fileBytes));
}

function autoPruneLine({ conversations, bytes }: Prunable, retentionDays: number): Line {
  const takes = conversations > 0 ? `${count(conversations, 'conversation')}, about ${formatBytes(bytes)}` : 'nothing';
  return `With a retention of ${count(retentionDays, 'day')}, auto-prune would take ${takes}.`;
}
