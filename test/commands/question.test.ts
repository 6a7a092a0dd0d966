import { plainText } from '../../adapters/text.js';
import { questionLines, questionReply } from '../../commands/autoprune/question.js';
import { GiB, MiB } from '../../core/units.js';
import { replyOf } from '../../gateway/alerts/notifier.js';

test('the question for three profiles has at most 60 words', () => {
  const estimate = { prunable: 1200, total: 2500, bytes: 20 * MiB, returnsNow: true };
  const estimates = ['default', 'work', 'home'].map((name) => ({ profile: { name }, retention: '90 days', estimate }));
  const alert = {
    reply: questionReply(estimates, { freeBytes: MiB, totalBytes: 40 * GiB }),
    profiles: estimates.map((each) => ({ name: each.profile.name, blocks: questionLines(each, true) })),
    question: { namesProfiles: true },
  };
  const text = plainText(replyOf(alert), (command) => `/${command}`);
  expect(text).toContain('home: 1,200 conversations over 90 days, 20 MiB.');
  expect(text.split(/\s+/).length).toBeLessThanOrEqual(60);
});
