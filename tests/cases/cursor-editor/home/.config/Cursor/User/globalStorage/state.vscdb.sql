CREATE TABLE cursorDiskKV (key TEXT UNIQUE ON CONFLICT REPLACE, value BLOB);
INSERT INTO cursorDiskKV VALUES ('composerData:4093f6de-f499-458e-89a2-79615d39d0a8', '{"createdAt":1792400400000,"workspaceIdentifier":{"uri":{"fsPath":"/srv/shop"}},"fullConversationHeadersOnly":[{"bubbleId":"b1"},{"bubbleId":"b2"},{"bubbleId":"b3"},{"bubbleId":"b4"}]}');
INSERT INTO cursorDiskKV VALUES ('bubbleId:4093f6de-f499-458e-89a2-79615d39d0a8:b4', '{"type":2,"text":"The bimbrompiq key lacked the locale.","createdAt":"2026-10-19T09:00:04.000Z"}');
INSERT INTO cursorDiskKV VALUES ('bubbleId:4093f6de-f499-458e-89a2-79615d39d0a8:b1', '{"type":1,"text":"Why is goskilviq stale?","richText":"goskilviq","createdAt":"2026-10-19T09:00:01.000Z"}');
INSERT INTO cursorDiskKV VALUES ('bubbleId:4093f6de-f499-458e-89a2-79615d39d0a8:b2', '{"type":2,"text":"","thinking":{"text":"Check the larvuzniq key.","signature":"lambrampux"},"toolFormerData":{"name":"read_file_v2","toolCallId":"t1","params":"{\"targetFile\":\"lirvilvoq\"}","rawArgs":"","status":"completed","result":"{\"contents\":\"key = lumbrempiq\"}"}}');
INSERT INTO cursorDiskKV VALUES ('bubbleId:4093f6de-f499-458e-89a2-79615d39d0a8:b3', NULL);
INSERT INTO cursorDiskKV VALUES ('checkpointId:4093f6de-f499-458e-89a2-79615d39d0a8:k', '{"files":"dorvempux"}');
INSERT INTO cursorDiskKV VALUES ('composerData:1f7296ab-1d87-4d95-87cf-fa52fe3bfada', '{"createdAt":1792400400000,"conversation":[{"bubbleId":"o1","type":1,"text":"Rename fazkiznux."},{"bubbleId":"o2","type":2,"text":"Renamed dumbrompux."}]}');
INSERT INTO cursorDiskKV VALUES ('composerData:empty-state-draft', '{"text":"farvalvux"}');
