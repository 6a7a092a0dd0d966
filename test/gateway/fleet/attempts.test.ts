import { AlertRelay, sendAlert } from '../../../gateway/fleet/alerts.js';
import { Unanswered } from '../../../gateway/fleet/mailbox.js';
import { Journal } from '../../../gateway/journal.js';
import { scratch } from '../../support/root.js';

/** Both ends of an alert, joined directly. `send(gist, true)` loses the report on its way back. */
function joined() {
  const posts = [];
  const [worker, gateway] = [new Journal(scratch()), new Journal(scratch())];
  const deliver = async ({ gist }) => posts.push(gist) && { delivered: ['default'], problems: [] };
  const relay = new AlertRelay({ deliver }, gateway);
  async function send(gist, lost = false) {
    const ask = async (_to, { attemptId, alert }) => {
      const report = await relay.post('alpha', attemptId, alert);
      if (lost) throw new Unanswered('Redis cannot be used', 'expired');
      return report;
    };
    const alert = { host: 'alpha', subject: 'warning default', gist, head: [], parts: [], footer: [] };
    return (await sendAlert(alert, { ask }, worker, { warn() {} })).delivered;
  }
  return { posts, gateway, send };
}

test('a lost report stands for a retry of the same alert, and for no later one', async () => {
  const { posts, send } = joined();
  expect([await send('low', true), await send('low'), posts]).toEqual([[], ['default'], ['low']]);
  await send('low');
  expect(posts).toEqual(['low', 'low']);
});

test('a lost report does not stand for worse news', async () => {
  const { posts, send } = joined();
  await send('low', true);
  await send('critical');
  expect(posts).toEqual(['low', 'critical']);
});

test('a post from days ago does not stand for an alert today', async () => {
  const { posts, gateway, send } = joined();
  await send('low', true);
  for (const [key, post] of gateway.all('posted'))
    gateway.put('posted', key, { ...post, at: post.at - 2 * 86_400_000 });
  await send('low');
  expect(posts).toEqual(['low', 'low']);
});
