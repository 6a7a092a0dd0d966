-- Dumped at 1798719141580 by record.ts, from the journal.db that the release wrote.
CREATE TABLE entries (
     kind  TEXT NOT NULL,
     key   TEXT NOT NULL,
     value TEXT NOT NULL,
     PRIMARY KEY (kind, key)
   );
INSERT INTO entries VALUES ('attempt', 'question default', '{"id":"c25922f7-6b84-42ad-92b2-8c472396fe25","gist":" default"}');
INSERT INTO entries VALUES ('clock', '', '1798719138900');
INSERT INTO entries VALUES ('problems', '', '[{"where":"telegram channel -1001234567890","reason":"Telegram refused: Forbidden: bot is not a member of the supergroup chat.","fix":"Add the bot to the chat, and let it send messages and photos."}]');
INSERT INTO entries VALUES ('samples', 'default', '[{"at":1798719138931,"freeBytes":133951488,"freeInodes":3085142},{"at":1798719140356,"freeBytes":125513728,"freeInodes":3085126}]');
INSERT INTO entries VALUES ('warning', 'chat default', '{"bytes":{"level":"ok"},"inodes":{"level":"ok"}}');
PRAGMA user_version = 1;
