import type { Log } from '../../adapters/adapter.js';
import { desktopNotifier } from '../../adapters/desktop/notify.js';
import { type Audience, replyOf } from './alert.js';

export function desktopAudience(log: Log): Audience {
  const notifier = desktopNotifier(log);
  return {
    name: 'desktop',
    async deliver(alert) {
      const shown = await notifier.show(alert.subject, replyOf(alert, alert.parts));
      return { delivered: shown ? alert.parts.map(({ profile }) => profile) : [], problems: [] };
    },
    withdraw: async (subject) => void (await notifier.withdraw(subject)),
  };
}
