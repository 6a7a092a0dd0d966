import { createHash } from 'node:crypto';
import { lstatSync, readdirSync, unlinkSync } from 'node:fs';
import { isAbsolute, join } from 'node:path';
import { isMissing } from '../errors.js';
import { readConfig, setting } from '../home/config.js';
import type { Profile } from '../home/profiles.js';
import type { RootSettings } from '../work.js';

/** The transcript files in one folder, by the session name in theirs. No path is ever built from a session id. */
export interface Transcripts {
  folder: string;
  byStem: Map<string, string[]>;
}

const NAMES = [/^(.+)\.jsonl?$/s, /^session_(.+)\.json$/s, /^request_dump_(.+)_\d{8}_\d{6}_\d+\.json$/s];
/** Hermes's routing table, which is no session's transcript. */
const ROUTES_FILE = 'sessions.json';

/** Reads the folder once. One that is a symlink or cannot be read has nothing to remove. */
export function listTranscripts(settings: RootSettings, profile: Profile): Transcripts {
  const byStem = new Map<string, string[]>();
  let folder = join(profile.home, 'sessions');
  try {
    const configured = setting(readConfig(settings, profile), 'gateway.sessions_dir').value;
    if (typeof configured === 'string' && isAbsolute(configured)) folder = localPath(settings, configured);
    const entries = lstatSync(folder).isDirectory() ? readdirSync(folder, { withFileTypes: true }) : [];
    for (const { name } of entries.filter((entry) => entry.isFile() && entry.name !== ROUTES_FILE)) {
      for (const stem of stemsOf(name)) if (!byStem.get(stem)?.push(name)) byStem.set(stem, [name]);
    }
  } catch {
    byStem.clear();
  }
  return { folder, byStem };
}

function localPath(settings: RootSettings, path: string): string {
  const alias = settings.aliases.find((root) => path.startsWith(`${root}/`));
  return join(alias ? join(settings.root, path.slice(alias.length)) : path, '.');
}

function stemsOf(name: string): string[] {
  return NAMES.map((pattern) => pattern.exec(name)?.[1]).filter((stem) => stem !== undefined);
}

/** How Hermes spells an id in the name of a snapshot or a request dump. */
function sanitised(id: string): string {
  const trimmed = id.trim();
  const plain = trimmed.replace(/[^\p{L}\p{N}_-]/gu, '_').replace(/^_+|_+$/g, '');
  const short = (plain.length > 96 ? [...plain].slice(0, 96).join('') : plain) || 'session';
  return short === trimmed ? id : `${short}_${createHash('sha256').update(trimmed).digest('hex').slice(0, 12)}`;
}

function namesFor({ byStem }: Transcripts, id: string): string[] {
  if (byStem.size === 0) return [];
  const [names = [], other] = [byStem.get(id), sanitised(id)];
  return other === id ? names : names.concat(byStem.get(other) ?? []);
}

export function transcriptBytes(transcripts: Transcripts, id: string): number {
  return namesFor(transcripts, id).reduce((sum, name) => {
    const stat = lstatSync(join(transcripts.folder, name), { throwIfNoEntry: false });
    return sum + (stat?.nlink === 1 ? stat.blocks * 512 : 0);
  }, 0);
}

/** `session_a.json` could be session `a`'s or session `session_a`'s, so it stays while the other one exists. */
export function removeTranscripts(
  transcripts: Transcripts,
  id: string,
  exists: (id: string) => boolean,
): { removed: number; failed: number } {
  const result = { removed: 0, failed: 0 };
  for (const name of namesFor(transcripts, id)) {
    if (stemsOf(name).some((stem) => stem !== id && exists(stem))) continue;
    try {
      unlinkSync(join(transcripts.folder, name));
      result.removed++;
    } catch (error) {
      if (!isMissing(error)) result.failed++;
    }
  }
  return result;
}
