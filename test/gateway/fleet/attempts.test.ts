import { receiveAlerts } from '../../../dist/gateway/fleet/alerts.js';
import { Journal } from '../../../gateway/journal.js';
import { scratch } from '../../support/root.js';

/** The gateway's end of a worker's alert. */
function gateway() {
  const posts = [];
  const journal = new Journal(scratch());
  const deliver = async ({ gist }) => posts.push(gist) && { delivered: ['default'], problems: [] };
  const receive = receiveAlerts({ journal }, { connected: async () => true, now: async () => 0 }, { deliver });
  const send = (attemptId, gist) => {
    const profiles = [{ name: 'default', homes: {}, blocks: [] }];
    return receive({
      data: {
        attemptId,
        deadline: 1,
        alert: { host: 'alpha', subject: 'warning default', gist, reply: { blocks: [] }, profiles },
      },
    });
  };
  return { posts, journal, send };
}

test('a repeat of one attempt gets the same report and no second post, and a new attempt is posted', async () => {
  const { posts, send } = gateway();
  await Promise.all([send('first', 'low'), send('first', 'low')]);
  expect(await send('first', 'low')).toEqual({ delivered: ['default'], problems: [] });
  await send('second', 'critical');
  expect(posts).toEqual(['low', 'critical']);
});

test('a post from days ago does not stand for an alert today', async () => {
  const { posts, journal, send } = gateway();
  await send('first', 'low');
  for (const [key, post] of journal.all('posted'))
    journal.put('posted', key, { ...post, at: post.at - 2 * 86_400_000 });
  await send('first', 'low');
  expect(posts).toEqual(['low', 'low']);
});
