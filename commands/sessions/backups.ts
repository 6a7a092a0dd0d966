/** `--from`, and the list of the backups that it can read. */
import { statSync } from 'node:fs';
import { basename, relative, resolve } from 'node:path';
import { UsageError } from '../../core/errors.js';
import { listBackups, readBackup } from '../../core/history/search/backups.js';
import { type History, readHistory } from '../../core/history/search/history.js';
import { expandPath } from '../../core/home/root.js';
import { isWithin } from '../../core/system/paths.js';
import { count, formatDate } from '../../core/units.js';
import type { Context, ReadHandler } from '../command.js';
import { DASH, joinWords } from '../input/words.js';
import { code, command, line } from '../reply.js';
import { SHOWN } from './names.js';

/** Outside a terminal no path is built from what was typed: it has to be one of the backups that were found. */
export function backupIn(context: Context): string | undefined {
  const { values, settings, profile, cwd } = context;
  const typed = values.from?.trim();
  if (typed === undefined) return undefined;
  const names = (path: string): string[] => [path, relative(settings.root, path), basename(path)];
  const wanted = typed.replace(DASH, '-').replace(/\/$/, '').toLowerCase();
  const listed = listBackups(settings, profile).find(({ path }) =>
    names(path).some((name) => name.toLowerCase() === wanted),
  );
  if (cwd !== undefined) {
    const path = typed.startsWith('~') ? expandPath(typed, process.env) : resolve(cwd, typed);
    return statSync(path, { throwIfNoEntry: false }) ? path : (listed?.path ?? path);
  }
  if (listed) return listed.path;
  throw new UsageError('Here --from takes only a backup that "sessions backups" lists. A terminal takes any path.');
}

/** What to put after `--from` in a suggested command. */
export function fromOption(path: string | undefined, { settings: { root } }: Context): string[] {
  return path === undefined ? [] : ['--from', isWithin(root, path) ? relative(root, path) : path];
}

/** Reads the backup that `--from` names, or else the profile's own history. */
export function readChosen<T>(
  context: Context,
  withTrash: boolean,
  read: (history: History) => Promise<T>,
): Promise<T> {
  const from = backupIn(context);
  return from
    ? readBackup(context, context.profile, from, read)
    : readHistory(context, context.profile, withTrash, read);
}

export const sessionsBackups: ReadHandler = {
  async run(context) {
    const backups = listBackups(context.settings, context.profile).map(({ path }) => ({
      path: relative(context.settings.root, path),
      modifiedAt: Math.round(statSync(path).mtimeMs),
    }));
    const [newest] = backups;
    if (!newest) return { blocks: ['Hermes has no backup of this profile in its data root.'], data: { backups } };
    const restore = ['sessions', 'restore', '--from', newest.path];
    const shown = context.flags.includes('all') ? backups : backups.slice(0, SHOWN);
    return {
      blocks: [
        `${count(backups.length, 'backup')}, newest first:`,
        ...shown.map(({ path, modifiedAt }) => line`${code(path)}, ${formatDate(modifiedAt)}`),
      ],
      footer: [
        line`To see what the newest has that the store lacks: ${command(joinWords(restore))}`,
        'A backup keeps what you erase, until you delete it on the server.',
      ],
      offers: [{ label: 'What is missing', argv: restore }],
      data: { backups },
    };
  },
};
