-- Dumped at 1798275722883 by record.ts, from the journal.db that the release wrote.
CREATE TABLE entries (
     kind  TEXT NOT NULL,
     key   TEXT NOT NULL,
     value TEXT NOT NULL,
     PRIMARY KEY (kind, key)
   );
INSERT INTO entries VALUES ('auto-prune', 'default', '{"at":1798203693246,"outcome":"done","summary":"Pruned 2 sessions. Freed 8 KiB."}');
INSERT INTO entries VALUES ('auto-prune', 'odd', '{"at":1798273897327,"outcome":"paused","summary":"the unknown table notes refers to messages"}');
INSERT INTO entries VALUES ('cancel', 'fb951530', 'true');
INSERT INTO entries VALUES ('host', 'far', '{"name":"far","version":"0.1.0","disk":{"freeBytes":133971968,"totalBytes":134217728},"lastContact":1798275719284,"stale":false}');
INSERT INTO entries VALUES ('job', '27071c41', '{"id":"27071c41","title":"sessions prune","by":"terminal:uid 0","asker":{"surface":"terminal","userId":"uid 0"},"profiles":["work"],"at":1798275715317,"seenAt":1798275715317,"state":"failed","freedBytes":0}');
INSERT INTO entries VALUES ('job', 'd4180823', '{"id":"d4180823","title":"auto-prune","by":"schedule","profiles":["default"],"at":1798203691680,"seenAt":1798203691680,"state":"done","freedBytes":8192}');
INSERT INTO entries VALUES ('job', 'fb951530', '{"id":"fb951530","title":"pm gc","by":"telegram:5550001","asker":{"surface":"telegram","userId":"5550001","channel":{"id":"-1001234567890"}},"profiles":["default"],"at":1798275721461,"seenAt":1798275721461,"state":"running"}');
INSERT INTO entries VALUES ('mute', '', '1798534914835');
INSERT INTO entries VALUES ('posted', 'far question default', '{"attemptId":"2e80f636","at":1798275720225,"report":{"delivered":["default","default"],"problems":[]}}');
INSERT INTO entries VALUES ('problems', '', '[{"where":"telegram channel -1001234567890","reason":"Telegram refused: Forbidden: bot is not a member of the supergroup chat.","fix":"Add the bot to the chat, and let it send messages and photos."}]');
INSERT INTO entries VALUES ('samples', 'default', '[{"at":1798203691605,"freeBytes":133464064,"freeInodes":3085135},{"at":1798203694121,"freeBytes":133378048,"freeInodes":3085126},{"at":1798273896532,"freeBytes":92274688,"freeInodes":3085125},{"at":1798274199327,"freeBytes":76546048,"freeInodes":3085125},{"at":1798274502246,"freeBytes":60817408,"freeInodes":3085125},{"at":1798274805110,"freeBytes":45088768,"freeInodes":3085125},{"at":1798275107733,"freeBytes":29360128,"freeInodes":3085125},{"at":1798275409882,"freeBytes":13631488,"freeInodes":3085125},{"at":1798275651662,"freeBytes":1048576,"freeInodes":3085125},{"at":1798275714729,"freeBytes":1048576,"freeInodes":3085125},{"at":1798275716103,"freeBytes":1048576,"freeInodes":3085124},{"at":1798275720130,"freeBytes":1048576,"freeInodes":3085124},{"at":1798275720356,"freeBytes":1040384,"freeInodes":3085120},{"at":1798275721189,"freeBytes":712704,"freeInodes":3085104}]');
INSERT INTO entries VALUES ('snapshots', '', '[{"at":1798203694144,"bytes":{"chat history":798720,"hermes-keeper":28672,"small files":12288,"database WAL":0,"profiles/":0,".auto_prune_prompt.json/":0,"outside Hermes":0}},{"at":1798275716316,"bytes":{"chat history":798720,"hermes-keeper":28672,"small files":12288,"database WAL":0,"profiles/":0,".auto_prune_prompt.json/":0,"outside Hermes":132329472}}]');
INSERT INTO entries VALUES ('snooze', 'work', '1798808493082');
INSERT INTO entries VALUES ('told', 'pause odd', '"the unknown table notes refers to messages"');
INSERT INTO entries VALUES ('told', 'telegram channel -1001234567890', '"Telegram refused: Forbidden: bot is not a member of the supergroup chat."');
INSERT INTO entries VALUES ('warning', 'chat default', '{"bytes":{"level":"critical","settleMs":0},"inodes":{"level":"ok"}}');
PRAGMA user_version = 1;
