/** The one table of what Hermes leaves behind. `reclaim`, `disk`, `rules`, help and the docs' check all read it. */
import type { Cleaner, Plan } from '../cleaner.js';
import { DAY, HOUR } from '../units.js';
import { cronOutput, fixedAge, oldCheckpoints, parkedVenv, terminalFiles, usualAge } from './ages.js';
import { BROWSER_CACHES, CACHES } from './caches.js';
import { folderContents, storeContents, zipContents } from './contents.js';
import { backups, damagedCopies, killedBackup, ownSnapshots, snapshots } from './copies.js';
import { applyLeaves, type LeafPlan, planLeaves } from './leaves.js';
import { LOGS } from './logs.js';
import { oldDumps } from './losses.js';
import { choicesOf, matcher, type Place, type PlaceRule, pathOf } from './places.js';

export { logsOver } from './logs.js';

interface KindFacts {
  /** The word that `--include` and `--only` take: `logs`. */
  name: string;
  /** Its label, in a few words: `oversized logs`. */
  summary: string;
  /** Tier 1 loses nothing and runs by default. Tier 2 is offered apart. */
  tier: 1 | 2;
  /** `--include all` leaves it out: Hermes would keep it, and it cannot be downloaded again. */
  onlyByName?: true;
  /** When one may go, in words. */
  rule: string;
  /** Its cleaner takes nothing younger, whatever age is asked for. */
  leastAgeMs?: number;
}

export interface Kind extends KindFacts, Required<Cleaner> {
  /** Patterns from a profile's home, as `places.ts` reads them. */
  paths: string[];
  /** Whether `--older-than`, or a rule's age, applies to it. */
  takesAge: boolean;
}

/** A kind that is only places and their rules. */
function leaves({ places, ...row }: KindFacts & { places: Place[] }): Kind {
  return {
    ...row,
    paths: places.map(pathOf),
    takesAge: row.tier === 2 && places !== LOGS,
    plan: (work, limits) => planLeaves(places, work, limits),
    outline: (work, limits) => planLeaves(places, work, limits, true),
    apply: (plan, work) => applyLeaves(places, plan as LeafPlan, work, `Clearing ${row.summary}`),
  };
}

/** A kind with a cleaner of its own. That is loaded late, because it may bring SQLite or git with it. */
function own<P extends Plan>({ load, ...row }: KindFacts & { paths: string[]; load(): Promise<Cleaner<P>> }): Kind {
  return {
    ...row,
    takesAge: row.tier === 2,
    plan: async (work, limits) => (await load()).plan(work, limits),
    outline: (work, limits) => load().then(({ plan, outline = plan }) => outline(work, limits)),
    apply: async (plan, work) => (await load()).apply(plan as P, work),
  };
}

const idleScratch: PlaceRule = async (folder) => (await import('./scratch.js')).idleScratch(folder);
const unclaimed: PlaceRule = async (folder) => (await import('./claims.js')).unclaimedTranscripts(folder);
const spilled: PlaceRule = async (folder) => (await import('./claims.js')).unclaimedSpill(folder);

/** In the order they run. Files go before database work, which needs a little room to start. */
export const LEFTOVERS: Kind[] = [
  own({
    name: 'installs',
    summary: 'installs of deleted checkouts',
    tier: 1,
    rule: 'its checkout was deleted',
    paths: ['installs/*'],
    load: async () => (await import('./installs/orphans.js')).orphansCleaner,
  }),
  own({
    name: 'generations',
    summary: 'replaced environments',
    tier: 1,
    rule: 'not selected or leased; an environment also over 24 hours old',
    paths: ['installs/*/{environments,pm-runtime/generations}/*'],
    load: async () => (await import('./installs/generations.js')).generationsCleaner,
  }),
  own({
    name: 'downloads',
    summary: 'abandoned downloads',
    tier: 1,
    rule: 'over 6 hours old',
    paths: ['cache/partials/*.{part,ranges}'],
    load: async () => (await import('./installs/partials.js')).partialsCleaner,
  }),
  leaves({
    name: 'packs',
    summary: 'unfinished git packs',
    tier: 1,
    rule: 'over 6 hours old',
    // Git renames a pack once it is whole, so nothing refers to one that still has its temporary name.
    places: ['checkpoints/**', 'hermes-agent/.git/objects/pack'].map((folder) => ({
      folder,
      name: 'tmp_{pack,idx,rev,mtimes}_*',
      rule: fixedAge(6 * HOUR),
    })),
  }),
  leaves({
    name: 'venvs',
    summary: 'environments left by a repair',
    tier: 1,
    rule: 'set aside over 1 hour ago, while the new one has its Python',
    places: [{ folder: 'hermes-agent', name: '{venv,.venv}.stale.runtime-*', type: 'folder', rule: parkedVenv }],
  }),
  leaves({
    name: 'partials',
    summary: 'leftovers of killed backups',
    tier: 1,
    rule: 'over 6 hours old, not in use, and no conversation is only there',
    places: [
      { folder: 'state-snapshots', name: '.*.partial', type: 'folder', rule: killedBackup },
      { folder: '{,backups}', name: '.*.zip.<n>-<n>.partial', rule: killedBackup },
      { folder: '{,backups}', name: '.hermes-backup-stage-*', type: 'folder', rule: killedBackup },
    ].flatMap((place) => choicesOf(place.folder).map((folder) => ({ ...place, folder }) as Place)),
  }),
  leaves({
    name: 'logs',
    summary: 'oversized logs',
    tier: 2,
    rule: 'over 100 MB, or 5% of a small volume; its end stays',
    places: LOGS,
  }),
  leaves({
    name: 'dumps',
    summary: 'old request dumps',
    tier: 2,
    rule: 'over 24 hours old',
    places: [{ folder: 'sessions', name: 'request_dump_*.json', rule: oldDumps }],
  }),
  leaves({
    name: 'media',
    summary: 'cached media',
    tier: 2,
    rule: 'over 24 hours old; a recording over 72',
    places: [
      { folder: 'cache/{images,audio,videos,documents,screenshots}', name: '*', rule: usualAge(DAY) },
      { folder: '{image,audio,video,document}_cache', name: '*', rule: usualAge(DAY) },
      { folder: 'browser_screenshots', name: '*', rule: usualAge(DAY) },
      { folder: 'browser_recordings', name: 'session_*.webm', rule: usualAge(3 * DAY) },
    ],
  }),
  leaves({
    name: 'spill',
    summary: 'old tool output',
    tier: 2,
    rule: 'in spillover, past the retention and named by no message; over 72 hours old in terminal, 7 days in the others',
    places: [
      { folder: 'cache/spillover', name: '*', rule: spilled },
      { folder: 'cache/terminal', name: '*', type: 'any', rule: terminalFiles },
      { folder: 'cache/terminal-output', name: 'out-*.log', rule: usualAge(7 * DAY) },
      { folder: '{cache/delegation,delegation_cache}/live', name: '*', type: 'folder', rule: usualAge(7 * DAY) },
    ],
  }),
  leaves({
    name: 'scratch',
    summary: 'idle scratch files',
    tier: 2,
    rule: 'nothing in it changed for 24 hours, and no checkout in it has unsaved work or ignored files',
    leastAgeMs: DAY,
    places: [{ folder: 'cache/scratch', name: '*', type: 'any', rule: idleScratch }],
  }),
  leaves({
    name: 'cron-output',
    summary: 'old cron output',
    tier: 2,
    rule: 'beyond the newest 50 of its job',
    places: [{ folder: 'cron/output/*', name: '*.md', rule: cronOutput }],
  }),
  leaves({
    name: 'caches',
    summary: 'package caches',
    tier: 2,
    rule: 'not in use, and no environment is symlinked into it',
    places: CACHES,
  }),
  leaves({
    name: 'browser-caches',
    summary: 'browser caches',
    tier: 2,
    rule: 'no browser has that folder; logins, cookies and storage stay',
    places: BROWSER_CACHES,
  }),
  leaves({
    name: 'checkpoints',
    summary: 'old-format checkpoints',
    tier: 2,
    rule: 'over 7 days old',
    places: [{ folder: 'checkpoints', name: 'legacy-*', type: 'folder', rule: oldCheckpoints }],
  }),
  leaves({
    name: 'damaged',
    summary: 'surplus damaged-database copies',
    tier: 2,
    rule: 'not the first or one of the newest 3 (of a board, 10)',
    places: [
      {
        folder: '',
        name: 'state.db.malformed-backup-<stamp>',
        sidecars: true,
        rule: damagedCopies('state.db', 3, 'stamp'),
      },
      ...['', 'kanban/boards/*'].map((folder) => ({
        folder,
        name: 'kanban.db.corrupt.*.bak',
        sidecars: true,
        rule: damagedCopies('kanban.db', 10, 'time'),
      })),
    ],
  }),
  leaves({
    name: 'backups',
    summary: 'surplus automatic backups',
    tier: 2,
    rule: 'beyond the newest snapshot, 3 emergency copies, and 5 of the others',
    places: [
      { folder: 'backups', name: 'pre-update-<stamp>.zip', rule: backups(zipContents, 5, 'updates.backup_keep') },
      {
        folder: 'state-snapshots',
        name: '<stamp>-pre-update{,-<n>}',
        type: 'folder',
        rule: snapshots,
      },
      { folder: '', name: 'state.db.pre-update-emergency-*.bak', sidecars: true, rule: backups(storeContents, 3) },
      { folder: 'backups', name: 'pre-migration-<stamp>.zip', rule: backups(zipContents, 5) },
      {
        folder: 'skills/.curator_backups',
        name: '<stamp>',
        type: 'folder',
        rule: backups(folderContents, 5, 'curator.backup.keep'),
      },
    ],
  }),
  leaves({
    name: 'own-backups',
    summary: 'your older backups',
    tier: 2,
    onlyByName: true,
    rule: 'beyond the newest 3 zips, and the newest 3 snapshots that no update made',
    places: [
      // The dashboard saves its backups in the second.
      ...['', 'backups'].map((folder) => ({
        folder,
        name: 'hermes-backup-<stamp>.zip',
        rule: backups(zipContents, 3),
      })),
      { folder: 'state-snapshots', name: '<stamp>*', type: 'folder', rule: ownSnapshots },
    ],
  }),
  leaves({
    name: 'tool-files',
    summary: 'pages and pictures that tools saved',
    tier: 2,
    onlyByName: true,
    rule: 'over 7 days old',
    places: [
      { folder: 'cache/{web,vision,video}', name: '*', rule: usualAge(7 * DAY) },
      { folder: '{web_cache,temp_vision_images,temp_video_files}', name: '*', rule: usualAge(7 * DAY) },
      { folder: '{cache/delegation,delegation_cache}', name: 'subagent-summary-*.txt', rule: usualAge(7 * DAY) },
    ],
  }),
  leaves({
    name: 'transcripts',
    summary: 'transcripts of deleted conversations',
    tier: 2,
    onlyByName: true,
    rule: 'no session claims it, and it is older than the retention of history',
    leastAgeMs: DAY,
    places: [{ folder: 'sessions', name: '*.{json,jsonl}', rule: unclaimed }],
  }),
  own({
    name: 'trash',
    summary: 'trash files with removed conversations',
    tier: 2,
    onlyByName: true,
    rule: 'always; those conversations can then not be restored',
    paths: ['keeper/trash'],
    load: async () => (await import('../history/trash/cleaner.js')).trashCleaner,
  }),
  own({
    name: 'worktrees',
    summary: 'finished worktrees',
    tier: 2,
    rule: 'its work is saved, and it was idle for 24 hours',
    leastAgeMs: DAY,
    paths: ['.worktrees/*', '*/**/.worktrees/*'],
    load: async () => (await import('./worktrees.js')).worktreesCleaner,
  }),
  own({
    name: 'optimize',
    summary: 'unused space in chat databases',
    tier: 1,
    rule: 'always; no conversation is deleted',
    paths: ['state.db'],
    load: async () => (await import('../history/space/cleaner.js')).optimizeCleaner,
  }),
];

export interface NeverCleared {
  path: string;
  summary: string;
  /** The shell command that frees it, where Hermes has one. */
  advice?: string;
}

/** Large things that are named, and never deleted. So is anything that is in neither list. */
export const NEVER_CLEARED: NeverCleared[] = [
  { path: 'checkpoints/store', summary: 'checkpoints of your files', advice: 'hermes checkpoints prune' },
  { path: 'sandboxes', summary: "the files of the agent's sandboxes" },
  { path: 'chrome-debug', summary: "the browser's profile" },
  { path: 'models', summary: 'downloaded models' },
  { path: 'tools', summary: 'the programs that Hermes runs on', advice: 'hermes pm gc' },
  { path: 'archive', summary: 'work saved from removed worktrees' },
  { path: 'state.db.retired-wal-*', summary: 'conversations that a lost log held' },
  { path: 'state.db.{zeroed,notadb}-*', summary: 'what is left of a database that Hermes started anew' },
  { path: '{images,pastes}', summary: 'what you pasted into conversations' },
  { path: '{spawn-trees,moa-traces}', summary: 'saved traces' },
  { path: '{platforms/,}whatsapp_cloud/media', summary: 'media received on WhatsApp' },
];

const AND_UNDER = '(?:/.*)?';

export function neverClearedAt(pathInHome: string): NeverCleared | undefined {
  return NEVER_CLEARED.find(({ path }) => matcher(path, AND_UNDER).test(pathInHome));
}
