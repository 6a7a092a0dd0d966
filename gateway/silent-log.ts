import type { Log } from '../adapters/adapter.js';

/** For a program that reports its troubles in its own reply. */
export const SILENT: Log = { debug() {}, info() {}, warn() {} };
