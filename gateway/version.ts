import { createRequire } from 'node:module';

/** This file runs from `dist/gateway/`. */
export const VERSION: string = createRequire(import.meta.url)('../../package.json').version;
