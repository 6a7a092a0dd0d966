import type { Cleaner } from './cleaner.js';

/** In the order they run. Files go before database work, which needs a little room to start. */
export const CLEANERS: Cleaner[] = [];
