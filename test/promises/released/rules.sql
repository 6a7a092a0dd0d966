-- Dumped at 1798720794199 by record.ts, from the journal.db that the release wrote.
CREATE TABLE entries (
     kind  TEXT NOT NULL,
     key   TEXT NOT NULL,
     value TEXT NOT NULL,
     PRIMARY KEY (kind, key)
   );
INSERT INTO entries VALUES ('clock', '', '1798720792034');
INSERT INTO entries VALUES ('cuts', 'logs/mcp-stderr.log', '[1798720792591,1798720793064]');
INSERT INTO entries VALUES ('job', '24c5cd1c', '{"id":"24c5cd1c","title":"sessions restore returned","by":"terminal:uid 0","asker":{"surface":"terminal","userId":"uid 0"},"profiles":["default"],"at":1798720787954,"seenAt":1798720787954,"state":"done","freedBytes":0}');
INSERT INTO entries VALUES ('job', '4a921844', '{"id":"4a921844","title":"rules set logs 2MB","by":"terminal:uid 0","asker":{"surface":"terminal","userId":"uid 0"},"profiles":["default"],"at":1798720789124,"seenAt":1798720789124,"state":"done","freedBytes":0,"releasedBytes":0}');
INSERT INTO entries VALUES ('job', '4aabbc3b', '{"id":"4aabbc3b","title":"rules set dumps 3d","by":"terminal:uid 0","asker":{"surface":"terminal","userId":"uid 0"},"profiles":["default"],"at":1798720789620,"seenAt":1798720789620,"state":"done","freedBytes":0,"releasedBytes":0}');
INSERT INTO entries VALUES ('job', '5f1b938a', '{"id":"5f1b938a","title":"rules set summary weekly","by":"terminal:uid 0","asker":{"surface":"terminal","userId":"uid 0"},"profiles":["default"],"at":1798720791329,"seenAt":1798720791329,"state":"done","freedBytes":0,"releasedBytes":0}');
INSERT INTO entries VALUES ('job', '81a50a89', '{"id":"81a50a89","title":"rules set sessions cron=7d","by":"terminal:uid 0","asker":{"surface":"terminal","userId":"uid 0"},"profiles":["default"],"at":1798720790108,"seenAt":1798720790108,"state":"done","freedBytes":0,"releasedBytes":0}');
INSERT INTO entries VALUES ('job', 'a74defc0', '{"id":"a74defc0","title":"rules run logs","by":"schedule","profiles":["default"],"at":1798720792803,"seenAt":1798720792803,"state":"done","freedBytes":2154496,"releasedBytes":2154496}');
INSERT INTO entries VALUES ('job', 'ab4decd9', '{"id":"ab4decd9","title":"sessions prune --trash","by":"terminal:uid 0","asker":{"surface":"terminal","userId":"uid 0"},"profiles":["default"],"at":1798720786865,"seenAt":1798720786865,"state":"done","freedBytes":-12288,"releasedBytes":7006}');
INSERT INTO entries VALUES ('job', 'b6b39dfc', '{"id":"b6b39dfc","title":"rules set trash 9000d","by":"terminal:uid 0","asker":{"surface":"terminal","userId":"uid 0"},"profiles":["default"],"at":1798720788553,"seenAt":1798720788553,"state":"done","freedBytes":0,"releasedBytes":0}');
INSERT INTO entries VALUES ('job', 'bbdb6e17', '{"id":"bbdb6e17","title":"sessions slim --trash --older-than 30d","by":"terminal:uid 0","asker":{"surface":"terminal","userId":"uid 0"},"profiles":["default"],"at":1798720787419,"seenAt":1798720787419,"state":"done","freedBytes":69632,"releasedBytes":70275}');
INSERT INTO entries VALUES ('job', 'c54ed9eb', '{"id":"c54ed9eb","title":"rules set free 1MB","by":"terminal:uid 0","asker":{"surface":"terminal","userId":"uid 0"},"profiles":["default"],"at":1798720790740,"seenAt":1798720790740,"state":"done","freedBytes":0,"releasedBytes":0}');
INSERT INTO entries VALUES ('job', 'd12fd32b', '{"id":"d12fd32b","title":"rules run logs","by":"schedule","profiles":["default"],"at":1798720792359,"seenAt":1798720792359,"state":"done","freedBytes":2154496,"releasedBytes":2154496}');
INSERT INTO entries VALUES ('job', 'f00f0d77', '{"id":"f00f0d77","title":"sessions optimize","by":"telegram:5550001","asker":{"surface":"telegram","userId":"5550001","channel":{"id":"-1001234567890"},"private":false},"profiles":["default"],"at":1798720793233,"seenAt":1798720793233,"state":"done","freedBytes":0,"releasedBytes":0}');
INSERT INTO entries VALUES ('receipt', 'f00f0d77', '{"at":1798720794169,"asker":{"surface":"telegram","userId":"5550001","channel":{"id":"-1001234567890"},"private":false},"reply":{"blocks":[["Freed ",{"strong":"0"},". 78.3 GiB is free (15% full)."],"No history changed."],"outcome":"done"}}');
INSERT INTO entries VALUES ('rule', 'dumps', '{"at":1798720789889,"value":"3d","unreportedBytes":0}');
INSERT INTO entries VALUES ('rule', 'logs', '{"at":1798720793061,"value":"2mb","lastFreed":{"at":1798720793061,"bytes":2154496},"unreportedBytes":4308992}');
INSERT INTO entries VALUES ('rule', 'sessions cron', '{"at":1798720790450,"value":"7d","unreportedBytes":0}');
INSERT INTO entries VALUES ('rule', 'trash', '{"at":1798720788856,"value":"9000d","unreportedBytes":0}');
INSERT INTO entries VALUES ('samples', 'default', '[{"at":1798720792045,"freeBytes":84088827904,"freeInodes":16313660,"logBytes":0},{"at":1798720792593,"freeBytes":84054220800,"freeInodes":16313645,"logBytes":1048576},{"at":1798720794129,"freeBytes":84054220800,"freeInodes":16313645,"logBytes":1048576}]');
INSERT INTO entries VALUES ('snapshots', '', '[{"version":2,"at":1798720793954,"bytes":{"hermes-keeper":33591296,"logs":1052672,"chat history":208896,"trash":24576,"small files":8192,"transcripts":4096,"database WAL":0,"outside Hermes":13704183808},"spots":{"logs/mcp-stderr.log":1048576,"keeper/trash":24576}}]');
INSERT INTO entries VALUES ('summary', '', '1798720792151');
PRAGMA user_version = 1;
