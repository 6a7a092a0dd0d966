export async function timeMs(work) {
  const started = performance.now();
  await work();
  return performance.now() - started;
}

export function percentile(values, share) {
  return values.toSorted((a, b) => a - b)[Math.ceil(values.length * share) - 1];
}

export const median = (values) => percentile(values, 0.5);

/** Prints one figure beside its target. A miss is printed, not thrown: it belongs in the docs too. */
export function report(what, figure, target, met) {
  console.log(`${what}: ${figure}${target ? `  [target ${target}: ${met ? 'met' : 'MISSED'}]` : ''}`);
}
