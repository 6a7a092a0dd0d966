import { command, type Line, line } from './reply.js';

/** The ways to shrink a session store, from least to most destructive. */
export const LAYERS: Line[] = [
  line`1. ${command('sessions optimize')} returns free space, and loses nothing`,
  line`2. ${command('sessions optimize-storage')} shrinks an old search index`,
  line`3. ${command('sessions archive')} hides conversations, but frees nothing`,
  line`4. ${command('sessions slim')} drops old pictures and tool output, and keeps the chats`,
  line`5. ${command('sessions prune')} removes old conversations, to the trash or for good`,
];
