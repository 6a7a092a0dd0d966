/**
 * Redis keeps a job's data and its result for a day, and its events for longer. So a secret command and its reply go
 * through it encrypted, under a key that Redis has only until the host takes it, and for seconds at most.
 */
import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto';
import type { RedisLink } from '../redis.js';

const [CIPHER, NONCE_BYTES, TAG_BYTES] = ['aes-256-gcm', 12, 16] as const;

export interface Sealed {
  sealed: string;
}

export const isSealed = (value: unknown): value is Sealed & { id: string } =>
  typeof (value as Partial<Sealed> | null)?.sealed === 'string';

export async function leaveKey(redis: RedisLink, id: string, lastsMs: number): Promise<Buffer> {
  const key = randomBytes(32);
  await redis.client.set(redis.key(`seal:${id}`), key.toString('base64'), 'PX', lastsMs);
  return key;
}

export async function takeKey(redis: RedisLink, id: string): Promise<Buffer> {
  const name = redis.key(`seal:${id}`);
  const key = await redis.client.get(name);
  await redis.client.del(name);
  if (!key) throw new Error('it was not picked up in time');
  return Buffer.from(key, 'base64');
}

export function seal(key: Buffer, value: object): Sealed {
  const nonce = randomBytes(NONCE_BYTES);
  const cipher = createCipheriv(CIPHER, key, nonce);
  const text = Buffer.concat([cipher.update(JSON.stringify(value)), cipher.final()]);
  return { sealed: Buffer.concat([nonce, cipher.getAuthTag(), text]).toString('base64') };
}

export function unseal(key: Buffer, { sealed }: Sealed): object {
  const bytes = Buffer.from(sealed, 'base64');
  const decipher = createDecipheriv(CIPHER, key, bytes.subarray(0, NONCE_BYTES));
  decipher.setAuthTag(bytes.subarray(NONCE_BYTES, NONCE_BYTES + TAG_BYTES));
  return JSON.parse(
    Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES + TAG_BYTES)), decipher.final()]).toString(),
  );
}
