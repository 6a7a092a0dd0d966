import type { Reply } from '../../commands/reply.js';

export const GO_AHEAD = 'Go ahead? [y/N] ';
export const YES = /^y(es)?$/i;
export const NO = /^no?$/i;
export const UNCHANGED: Reply = { blocks: ['Nothing was changed.'], outcome: 'usage' };
