-- Dumped at 1798719134362 by record.ts, from the journal.db that the release wrote.
CREATE TABLE entries (
     kind  TEXT NOT NULL,
     key   TEXT NOT NULL,
     value TEXT NOT NULL,
     PRIMARY KEY (kind, key)
   );
INSERT INTO entries VALUES ('clock', '', '1798719127780');
INSERT INTO entries VALUES ('cuts', 'logs/mcp-stderr.log', '[1798719130218,1798719131780]');
INSERT INTO entries VALUES ('job', '12641e85', '{"id":"12641e85","title":"rules set free 1MB","by":"terminal:uid 0","asker":{"surface":"terminal","userId":"uid 0"},"profiles":["default"],"at":1798719121362,"seenAt":1798719121362,"state":"done","freedBytes":0,"releasedBytes":0}');
INSERT INTO entries VALUES ('job', '1ccd46d4', '{"id":"1ccd46d4","title":"rules set trash 9000d","by":"terminal:uid 0","asker":{"surface":"terminal","userId":"uid 0"},"profiles":["default"],"at":1798719109934,"seenAt":1798719109934,"state":"done","freedBytes":0,"releasedBytes":0}');
INSERT INTO entries VALUES ('job', '2a5faa43', '{"id":"2a5faa43","title":"rules set dumps 3d","by":"terminal:uid 0","asker":{"surface":"terminal","userId":"uid 0"},"profiles":["default"],"at":1798719115869,"seenAt":1798719115869,"state":"done","freedBytes":0,"releasedBytes":0}');
INSERT INTO entries VALUES ('job', '6c7ed9bc', '{"id":"6c7ed9bc","title":"sessions prune --trash","by":"terminal:uid 0","asker":{"surface":"terminal","userId":"uid 0"},"profiles":["default"],"at":1798719100587,"seenAt":1798719100587,"state":"done","freedBytes":-12288,"releasedBytes":7013}');
INSERT INTO entries VALUES ('job', '85ad8673', '{"id":"85ad8673","title":"rules set summary weekly","by":"terminal:uid 0","asker":{"surface":"terminal","userId":"uid 0"},"profiles":["default"],"at":1798719123773,"seenAt":1798719123773,"state":"done","freedBytes":0,"releasedBytes":0}');
INSERT INTO entries VALUES ('job', 'a3da9cb5', '{"id":"a3da9cb5","title":"sessions optimize","by":"telegram:5550001","asker":{"surface":"telegram","userId":"5550001","channel":{"id":"-1001234567890"},"private":false},"profiles":["default"],"at":1798719132578,"seenAt":1798719132578,"state":"done","freedBytes":126976,"releasedBytes":0}');
INSERT INTO entries VALUES ('job', 'a6e5a6df', '{"id":"a6e5a6df","title":"sessions slim --trash --older-than 30d","by":"terminal:uid 0","asker":{"surface":"terminal","userId":"uid 0"},"profiles":["default"],"at":1798719103875,"seenAt":1798719103875,"state":"done","freedBytes":69632,"releasedBytes":70275}');
INSERT INTO entries VALUES ('job', 'be95a657', '{"id":"be95a657","title":"rules run logs","by":"schedule","profiles":["default"],"at":1798719128975,"seenAt":1798719128975,"state":"done","freedBytes":2154496,"releasedBytes":2154496}');
INSERT INTO entries VALUES ('job', 'dd38c0af', '{"id":"dd38c0af","title":"rules set sessions cron=7d","by":"terminal:uid 0","asker":{"surface":"terminal","userId":"uid 0"},"profiles":["default"],"at":1798719118464,"seenAt":1798719118464,"state":"done","freedBytes":0,"releasedBytes":0}');
INSERT INTO entries VALUES ('job', 'de726ff9', '{"id":"de726ff9","title":"rules set logs 2MB","by":"terminal:uid 0","asker":{"surface":"terminal","userId":"uid 0"},"profiles":["default"],"at":1798719112767,"seenAt":1798719112767,"state":"done","freedBytes":0,"releasedBytes":0}');
INSERT INTO entries VALUES ('job', 'ebbdd841', '{"id":"ebbdd841","title":"sessions restore returned","by":"terminal:uid 0","asker":{"surface":"terminal","userId":"uid 0"},"profiles":["default"],"at":1798719107311,"seenAt":1798719107311,"state":"done","freedBytes":0}');
INSERT INTO entries VALUES ('job', 'f097306d', '{"id":"f097306d","title":"rules run logs","by":"schedule","profiles":["default"],"at":1798719130515,"seenAt":1798719130515,"state":"done","freedBytes":2154496,"releasedBytes":2154496}');
INSERT INTO entries VALUES ('posted', 'testhost receipt a3da9cb5', '{"attemptId":"a3da9cb5","at":1798719134295,"report":{"delivered":["default"],"problems":[]}}');
INSERT INTO entries VALUES ('receipt', 'a3da9cb5', '{"at":1798719134273,"asker":{"surface":"telegram","userId":"5550001","channel":{"id":"-1001234567890"},"private":false},"reply":{"blocks":[["Freed ",{"strong":"0"},". 78 GiB is free (15% full)."],"No history changed."],"outcome":"done"}}');
INSERT INTO entries VALUES ('rule', 'dumps', '{"at":1798719116936,"value":"3d","unreportedBytes":0}');
INSERT INTO entries VALUES ('rule', 'logs', '{"at":1798719131738,"value":"2mb","lastFreed":{"at":1798719131738,"bytes":2154496},"unreportedBytes":4308992}');
INSERT INTO entries VALUES ('rule', 'sessions cron', '{"at":1798719119881,"value":"7d","unreportedBytes":0}');
INSERT INTO entries VALUES ('rule', 'trash', '{"at":1798719110972,"value":"9000d","unreportedBytes":0}');
INSERT INTO entries VALUES ('samples', 'default', '[{"at":1798719127910,"freeBytes":83838771200,"freeInodes":16304740,"logBytes":0},{"at":1798719132061,"freeBytes":83749036032,"freeInodes":16304703,"logBytes":1048576},{"at":1798719133251,"freeBytes":83753656320,"freeInodes":16304697,"logBytes":1048576},{"at":1798719134205,"freeBytes":83753619456,"freeInodes":16304699,"logBytes":1048576}]');
INSERT INTO entries VALUES ('snapshots', '', '[{"version":2,"at":1798719133987,"bytes":{"hermes-keeper":33591296,"logs":1052672,"chat history":204800,"trash":24576,"small files":8192,"transcripts":4096,"database WAL":0,"outside Hermes":14004625408},"spots":{"logs/mcp-stderr.log":1048576,"keeper/trash":24576}}]');
INSERT INTO entries VALUES ('summary', '', '1798719128638');
PRAGMA user_version = 1;
