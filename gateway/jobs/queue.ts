import { oneAtATime } from '../../core/async.js';

/** Runs a job if it is still unclaimed. `remark` is asked when it ends, for anything the receipt should add. */
export type Run = (id: string, remark?: () => string | undefined) => Promise<void>;

/** Calls its `Run` for each id added, in order and one at a time. */
export interface JobQueue {
  add(id: string): void;
  close(): Promise<void>;
}

export type OpenQueue = (run: Run) => JobQueue;

export const embeddedQueue: OpenQueue = (run) => {
  const inTurn = oneAtATime(run);
  return { add: (id) => void inTurn(id), close: async () => {} };
};
