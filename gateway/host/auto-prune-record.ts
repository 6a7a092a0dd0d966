import { plainText } from '../../adapters/text.js';
import { AUTO_PRUNE_JOB } from '../../commands/autoprune/status.js';
import type { JobRecord } from '../../commands/service.js';
import type { Result, Task } from '../jobs/task.js';
import type { Journal } from '../journal.js';

/** Notes how an auto-prune ended, for `autoprune status` and for the schedule. */
export function recordAutoPrune(journal: Journal, job: JobRecord, task: Task, results: Result[]): void {
  if (task.command !== AUTO_PRUNE_JOB) return;
  for (const { profile, reply } of results) {
    const { paused } = (reply.data ?? {}) as { paused?: string };
    const outcome = paused ? 'paused' : (reply.outcome ?? 'done') === 'done' ? 'done' : 'failed';
    const said = plainText({ blocks: reply.blocks.slice(0, 2) }, (command) => command).replace('\n', ' ');
    const summary = paused ?? (outcome === 'failed' && job.state === 'cancelled' ? 'It was cancelled.' : said);
    journal.put('auto-prune', profile.name, { at: Date.now(), outcome, summary });
  }
}
