/** Hermes's kanban gives a task a worktree, and never removes it. Its boards say which tasks are over. */
import { existsSync, readdirSync, realpathSync } from 'node:fs';
import { basename, isAbsolute, join } from 'node:path';
import { messageOf, unlessMissing } from '../errors.js';
import { localPath } from '../home/root.js';
import { openForReading, vet } from '../sqlite/open.js';
import { isWithin } from '../system/paths.js';
import type { RootSettings } from '../work.js';
import type { Problem } from './repository.js';

export const TASK_ID = /^t_[0-9a-f]+$/;

export interface KanbanTask {
  id: string;
  archived: boolean;
  /** Whether its workspace is meant to be a worktree. It may be somebody's real checkout all the same. */
  inWorktree: boolean;
  /** Its workspace as it is called here, with symlinks resolved. */
  path: string;
}

export interface Kanban {
  /** Those whose workspace exists. */
  tasks: KanbanTask[];
  problems: Problem[];
}

const TASKS = `
  SELECT id, status, workspace_kind AS kind, workspace_path AS path FROM tasks
  WHERE typeof(workspace_path) = 'text' AND (workspace_kind = 'worktree' OR status IS NOT 'archived')`;

/** Boards belong to the data root, not to a profile. */
export function readKanban(settings: RootSettings): Kanban {
  const kanban: Kanban = { tasks: [], problems: [] };
  const readOrNote = <T>(path: string, read: () => T[]): T[] => {
    try {
      return unlessMissing(read) ?? [];
    } catch (error) {
      kanban.problems.push({ path, reason: `cannot be read, so kanban's own trees stay (${messageOf(error)})` });
      return [];
    }
  };
  const boards = join(settings.root, 'kanban', 'boards');
  const folders = [settings.root, ...readOrNote(boards, () => readdirSync(boards)).map((slug) => join(boards, slug))];
  for (const board of folders.map((folder) => join(folder, 'kanban.db'))) {
    kanban.tasks = kanban.tasks.concat(readOrNote(board, () => tasksOn(board, settings)));
  }
  return kanban;
}

function tasksOn(board: string, settings: RootSettings): KanbanTask[] {
  const db = openForReading(vet(board));
  try {
    const rows = db.prepare<[], { id: string; status: string; kind: string; path: string }>(TASKS).all();
    return rows.flatMap(({ id, status, kind, path }) => {
      const here = localPath(settings, path);
      if (!isAbsolute(here) || !existsSync(here)) return [];
      return { id, archived: status === 'archived', inWorktree: kind === 'worktree', path: realpathSync(here) };
    });
  } finally {
    db.close();
  }
}

/** Why kanban may still want a tree. A task that is only done can be reopened, and its children read its work. */
export function kanbanHold({ tasks, problems }: Kanban, tree: string): string | undefined {
  const name = basename(tree);
  const own = tasks.filter(({ id, path }) => id === name || isWithin(tree, path));
  if (own.some(({ archived }) => !archived)) return 'its kanban task is not archived';
  if (own.length === 0) return TASK_ID.test(name) ? 'a kanban tree' : undefined;
  return problems.length > 0 ? 'a kanban board cannot be read' : undefined;
}
