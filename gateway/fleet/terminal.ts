import { randomUUID } from 'node:crypto';
import { SILENT } from '../../adapters/adapter.js';
import { Refusal } from '../../core/errors.js';
import type { Hosts } from '../desk/desk.js';
import type { Journal } from '../journal.js';
import { RedisLink } from '../redis.js';
import { Fleet } from './fleet.js';
import { timingFor } from './timing.js';

/** The fleet from a terminal, with a mailbox that lasts as long as the command. */
export async function joinFromTerminal(
  own: Hosts,
  url: string,
  journal: Journal,
  checkIntervalMs: number,
): Promise<Fleet> {
  const redis = new RedisLink(url, SILENT);
  if (!(await redis.connected())) {
    redis.close();
    throw new Refusal(`Other hosts cannot be reached: Redis at KEEPER_REDIS_URL cannot be used (${redis.trouble}).`);
  }
  const address = `terminal.${randomUUID()}`;
  const fleet = new Fleet(own, redis, journal, timingFor(checkIntervalMs), {
    address,
    keepsRoster: false,
    onUnasked() {},
    async onStop({ mailbox }) {
      await mailbox.close();
      await mailbox.discard(address);
      redis.close();
    },
  });
  fleet.mailbox.open();
  await fleet.roster.refresh();
  return fleet;
}
