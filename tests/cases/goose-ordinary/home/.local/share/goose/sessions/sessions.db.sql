PRAGMA journal_mode=WAL;
CREATE TABLE sessions (id TEXT PRIMARY KEY, working_dir TEXT, created_at TIMESTAMP);
CREATE TABLE messages (id INTEGER PRIMARY KEY AUTOINCREMENT, session_id TEXT, role TEXT, content_json TEXT, created_timestamp INTEGER, metadata_json TEXT);
INSERT INTO sessions VALUES ('20261019_090000', '/srv/shop', '2026-10-19 09:00:00');
INSERT INTO messages VALUES (NULL, '20261019_090000', 'user', '[{"type":"text","text":"Build goskuznoq."}]', 1792400400, NULL);
INSERT INTO messages VALUES (NULL, '20261019_090000', 'assistant', '[{"type":"thinking","thinking":"Try dombralviq.","signature":"biskelviq"},{"type":"toolRequest","id":"t1","toolCall":{"status":"success","value":{"name":"developer__shell","arguments":{"command":"make gumbrulvoq"}}}}]', 1792400401, NULL);
INSERT INTO messages VALUES (NULL, '20261019_090000', 'user', '[{"type":"toolResponse","id":"t1","toolResult":{"status":"success","value":{"content":[{"type":"text","text":"built dembrempoq","annotations":{"audience":["assistant"]}},{"type":"text","text":"faskelvux","annotations":{"audience":["user"]}}]}}},{"type":"toolResponse","id":"t2","toolResult":{"status":"error","error":"no gambriznoq tool"}}]', 1792400402, NULL);
INSERT INTO messages VALUES (NULL, '20261019_090000', 'user', '[{"type":"text","text":"Summary fezkilvux"}]', 1792400403, '{"userVisible":false,"agentVisible":true}');
INSERT INTO messages VALUES (NULL, '20261019_090000', 'assistant', '[{"type":"text","text":"It builds dambrolvux."}]', 1792400404, NULL);
