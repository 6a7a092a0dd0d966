import { sessionsPrune } from '../../../commands/sessions/prune.js';
import { contextAt, scratch } from '../../support/root.js';
import { buildStore, integrityProblems, oldAndNew, runJob, sessionIds } from '../../support/store.js';
import { startOwner } from '../../support/store-owner.js';

test.each(['compact', 'legacy'])(
  "an image that the owner's older SQLite indexed leaves a %s index sound",
  async (layout) => {
    const root = scratch();
    const path = buildStore(root, { sessions: oldAndNew(2, 1, 3), layout });
    const owner = await startOwner(path);
    // Longer than all other text, so that subtracting its tokens would take the total below zero.
    await owner.run(`db.execute("INSERT INTO messages (session_id, role, content, timestamp) VALUES ('old-1', 'user', ?, 1)",
    ('\\0json:' + os.urandom(20000).hex(),))`);

    expect((await runJob(sessionsPrune, contextAt(root))).outcome).toBe('done');
    expect(sessionIds(path)).toEqual(['new-0']);
    expect(integrityProblems(path)).toEqual([]);
  },
);
