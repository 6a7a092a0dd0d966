import { freePort } from './redis.js';

/** A free port for `/healthz` and `/metrics`, the setting that names it, and ways to read them. */
export async function monitor() {
  const port = await freePort();
  const get = (path) => fetch(`http://127.0.0.1:${port}${path}`);
  const text = async () => (await get('/metrics')).text();
  return {
    port,
    env: { KEEPER_HTTP_PORT: `${port}` },
    get,
    text,
    async health() {
      const response = await get('/healthz');
      return { code: response.status, ...(await response.json()) };
    },
    /** The value of one series, written as in `/metrics`. */
    async value(series) {
      const line = (await text()).split('\n').find((line) => line.startsWith(`${series} `));
      return line && Number(line.slice(series.length));
    },
  };
}
