-- Dumped at 1798275722884 by record.ts, from the journal.db that the release wrote.
CREATE TABLE entries (
     kind  TEXT NOT NULL,
     key   TEXT NOT NULL,
     value TEXT NOT NULL,
     PRIMARY KEY (kind, key)
   );
INSERT INTO entries VALUES ('attempt', 'warning default', '{"id":"aabefdd6","gist":"bytes critical default"}');
INSERT INTO entries VALUES ('problems', '', '[]');
INSERT INTO entries VALUES ('samples', 'default', '[{"at":1798275719308,"freeBytes":133971968,"freeInodes":3085144},{"at":1798275720485,"freeBytes":133906432,"freeInodes":3085139},{"at":1798275722195,"freeBytes":100499456,"freeInodes":3085138},{"at":1798275722399,"freeBytes":1048576,"freeInodes":3085138}]');
INSERT INTO entries VALUES ('snapshots', '', '[{"at":1798275721065,"bytes":{"chat history":278528,"hermes-keeper":28672,"small files":4096,"database WAL":0,"outside Hermes":0}}]');
INSERT INTO entries VALUES ('warning', 'chat default', '{"bytes":{"level":"warning","settleMs":0},"inodes":{"level":"ok"}}');
PRAGMA user_version = 1;
