/** Runs a job if it is still unclaimed. `remark` is asked when it ends, for anything the receipt should add. */
export type Run = (id: string, remark?: () => string | undefined) => Promise<void>;

/** Calls its `Run` for each id added, in order and one at a time. */
export interface JobQueue {
  add(id: string): void;
  close(): Promise<void>;
}

export type OpenQueue = (run: Run) => JobQueue;

/** The same `Run`, with each call made to wait for the one before. */
export function oneAtATime<A extends unknown[], R>(run: (...args: A) => Promise<R>): (...args: A) => Promise<R> {
  let last: Promise<unknown> = Promise.resolve();
  return (...args) => {
    const next = last.then(() => run(...args));
    last = next.catch(() => {});
    return next;
  };
}

export const embeddedQueue: OpenQueue = (run) => {
  const inTurn = oneAtATime(run);
  return { add: (id) => void inTurn(id), close: async () => {} };
};
