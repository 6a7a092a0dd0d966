/** Which of this host's profiles posts an alert through Hermes, and where. */
import { sendThroughHermes } from '../../adapters/hermes/send.js';
import type { Report } from '../../commands/command.js';
import type { Reply } from '../../commands/reply.js';
import { hermesPlatform } from '../../core/home/platforms.js';
import { listProfiles } from '../../core/home/profiles.js';
import type { Settings } from '../settings.js';
import type { Alert } from './notifier.js';

type Profiles = Alert['profiles'];

/** A profile with no home channel, and one of another host, use the first that there is here. Those that share one get one post. */
export async function postThroughHermes(
  settings: Settings,
  { host, profiles }: Pick<Alert, 'host' | 'profiles'>,
  messageFor: (profiles: Profiles) => Reply,
): Promise<Report> {
  const report: Report = { delivered: [], problems: [] };
  for (const platform of settings.hermesSend) {
    const senders = listProfiles(settings.root).flatMap((profile) => {
      const { home } = hermesPlatform(settings, profile, platform);
      return home ? { profile: profile.name, platform, home: JSON.stringify(home) } : [];
    });
    // Hermes may know of a home channel in a way that this does not.
    const [first = { profile: 'default', platform, home: '' }] = senders;
    const senderFor = ({ name }: Profiles[0]) => {
      const own = senders.find(({ profile }) => host === settings.host && profile === name);
      return senders.find(({ home }) => home === own?.home) ?? first;
    };
    for (const sender of new Set(profiles.map(senderFor))) {
      const own = profiles.filter((profile) => senderFor(profile) === sender);
      const delivery = await sendThroughHermes(settings, sender, messageFor(own));
      if (delivery.status === 'delivered') report.delivered.push(...own.map(({ name }) => name));
      else
        report.problems.push({
          where: `${platform} through Hermes`,
          reason: delivery.reason,
          fix: 'fix' in delivery ? delivery.fix : undefined,
        });
    }
  }
  return report;
}
