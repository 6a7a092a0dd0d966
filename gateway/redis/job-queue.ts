import { oneAtATime } from '../../core/async.js';
import { SECOND } from '../../core/units.js';
import type { OpenQueue } from '../jobs/queue.js';
import type { RedisLink } from '../redis.js';

/** How long a job may sit in Redis, with nothing running here, before it counts as lost there. */
const HAND_OVER_MS = 4 * SECOND;
const NOT_HANDED_OVER = 'Redis did not hand this job over, so it ran locally.';

/** Jobs go through BullMQ, and run here all the same if Redis will not take one, or loses it. */
export function redisQueue(redis: RedisLink, host: string): OpenQueue {
  return (run) => {
    const name = `jobs.${host}`;
    const waiting = new Set<string>();
    let running = 0;
    let quietSince = Date.now();

    const inTurn = oneAtATime((id: string, detour?: string) => {
      const { drops } = redis;
      const lost = 'Redis went away during this job. The job was not affected.';
      return run(id, () => detour ?? (redis.drops > drops ? lost : undefined));
    });
    const start = async (id: string, detour?: string): Promise<void> => {
      // A late copy, or an entry from before a restart.
      if (!waiting.has(id)) return;
      // Redis keeps its order, so any job added before this one is lost there, and must not be overtaken.
      for (const earlier of waiting) {
        if (earlier === id) break;
        void start(earlier, NOT_HANDED_OVER);
      }
      waiting.delete(id);
      running++;
      await inTurn(id, detour);
      running--;
      quietSince = Date.now();
    };

    const consumer = redis.consume(name, 1, (data) => start(String((data as { id?: unknown } | null)?.id)));
    const watchdog = setInterval(() => {
      if (running > 0 || Date.now() - quietSince < HAND_OVER_MS) return;
      for (const id of waiting) void start(id, NOT_HANDED_OVER);
    }, SECOND).unref();

    return {
      add(id) {
        if (waiting.size === 0) quietSince = Date.now();
        waiting.add(id);
        redis
          .add(name, id, { id })
          .catch((error) => start(id, `Redis could not take this job (${redis.explain(error)}), so it ran locally.`));
      },
      close() {
        clearInterval(watchdog);
        return consumer.stop();
      },
    };
  };
}
