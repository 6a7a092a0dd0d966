-- Dumped at 1798719141579 by record.ts, from the journal.db that the release wrote.
CREATE TABLE entries (
     kind  TEXT NOT NULL,
     key   TEXT NOT NULL,
     value TEXT NOT NULL,
     PRIMARY KEY (kind, key)
   );
INSERT INTO entries VALUES ('auto-prune', 'default', '{"at":1798647103694,"outcome":"done","summary":"Pruned 2 sessions. Freed 40 KiB. 119 MiB is free (7% full)."}');
INSERT INTO entries VALUES ('auto-prune', 'odd', '{"at":1798718220330,"outcome":"paused","summary":"the unknown table notes refers to messages"}');
INSERT INTO entries VALUES ('cancel', 'e5fd76b1', 'true');
INSERT INTO entries VALUES ('clock', '', '1798717307769');
INSERT INTO entries VALUES ('host', 'far', '{"name":"far","version":"0.1.0","disk":{"freeBytes":133967872,"totalBytes":134217728},"lastContact":1798719138878,"stale":false}');
INSERT INTO entries VALUES ('job', '3b44d5f7', '{"id":"3b44d5f7","title":"sessions prune","by":"terminal:uid 0","asker":{"surface":"terminal","userId":"uid 0"},"profiles":["work"],"at":1798719136734,"seenAt":1798719136734,"state":"done","freedBytes":40960,"releasedBytes":40960}');
INSERT INTO entries VALUES ('job', '5038ab54', '{"id":"5038ab54","title":"auto-prune","by":"schedule","profiles":["default"],"at":1798647102117,"seenAt":1798647102117,"state":"done","freedBytes":40960,"releasedBytes":40960}');
INSERT INTO entries VALUES ('job', 'e5fd76b1', '{"id":"e5fd76b1","title":"pm gc","by":"telegram:5550001","asker":{"surface":"telegram","userId":"5550001","channel":{"id":"-1001234567890"},"private":false},"profiles":["default"],"at":1798719140303,"seenAt":1798719140303,"state":"running"}');
INSERT INTO entries VALUES ('mute', '', '1798978336001');
INSERT INTO entries VALUES ('posted', 'testhost receipt 8e4f6a51', '{"attemptId":"8e4f6a51","at":1798719136063,"report":{"delivered":["default"],"problems":[]}}');
INSERT INTO entries VALUES ('problems', '', '[{"where":"telegram channel -1001234567890","reason":"Telegram refused: Forbidden: bot is not a member of the supergroup chat.","fix":"Add the bot to the chat, and let it send messages and photos."}]');
INSERT INTO entries VALUES ('samples', 'default', '[{"at":1798647102027,"freeBytes":133435392,"freeInodes":3085133},{"at":1798647104628,"freeBytes":124973056,"freeInodes":3085112},{"at":1798717307783,"freeBytes":92274688,"freeInodes":3085111},{"at":1798717610617,"freeBytes":76546048,"freeInodes":3085111},{"at":1798717914663,"freeBytes":60817408,"freeInodes":3085111},{"at":1798718218862,"freeBytes":45088768,"freeInodes":3085111},{"at":1798718524867,"freeBytes":29360128,"freeInodes":3085111},{"at":1798718829083,"freeBytes":13631488,"freeInodes":3085111},{"at":1798719071857,"freeBytes":1048576,"freeInodes":3085111},{"at":1798719135817,"freeBytes":1048576,"freeInodes":3085111},{"at":1798719137314,"freeBytes":9437184,"freeInodes":3085124},{"at":1798719137547,"freeBytes":9478144,"freeInodes":3085123},{"at":1798719140142,"freeBytes":9138176,"freeInodes":3085103}]');
INSERT INTO entries VALUES ('snapshots', '', '[{"version":2,"at":1798647105670,"bytes":{"hermes-keeper":8421376,"chat history":811008,"small files":12288,"database WAL":0,"outside Hermes":0},"spots":{}},{"version":2,"at":1798719137684,"bytes":{"chat history":770048,"hermes-keeper":32768,"small files":12288,"database WAL":0,"outside Hermes":123924480},"spots":{}}]');
INSERT INTO entries VALUES ('snooze', 'work', '1799251903516');
INSERT INTO entries VALUES ('told', 'pause odd', '"the unknown table notes refers to messages"');
INSERT INTO entries VALUES ('told', 'telegram channel -1001234567890', '"Telegram refused: Forbidden: bot is not a member of the supergroup chat."');
INSERT INTO entries VALUES ('warning', 'chat default', '{"bytes":{"level":"critical","settleMs":3600000},"inodes":{"level":"ok"}}');
PRAGMA user_version = 1;
