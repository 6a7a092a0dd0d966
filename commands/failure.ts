import { isDiskFull, messageOf } from '../core/errors.js';
import type { Reply } from './reply.js';

export const CANCELLED: Reply = { blocks: ['Cancelled.'], outcome: 'partial', data: { cancelled: true } };

/** The reply for anything thrown. */
export function failure(error: unknown): Reply {
  const { name } = error as Partial<Error>;
  const expected = name === 'UsageError' || name === 'Refusal';
  const cause = messageOf(error);
  const message = expected ? cause : `That failed: ${isDiskFull(error) ? `the disk is full (${cause})` : cause}`;
  return { blocks: message.split('\n'), outcome: name === 'UsageError' ? 'usage' : 'failed', data: { error: message } };
}
