-- The destination was made from a dump. One detached partition is altered before hde has copied it as a table, and
-- another is renamed. The second keeps its index. A third is dropped, and a new table takes its name.
-- @settings
-- schemachange = "follow";
-- @both
CREATE TABLE log (id int PRIMARY KEY, note text) PARTITION BY RANGE (id);
CREATE TABLE log_0 PARTITION OF log FOR VALUES FROM (0) TO (10);
CREATE TABLE log_1 PARTITION OF log FOR VALUES FROM (10) TO (20);
CREATE TABLE log_2 PARTITION OF log FOR VALUES FROM (20) TO (30);
CREATE TABLE remark (id int PRIMARY KEY, entry int REFERENCES log);
CREATE INDEX by_note ON log_1 (note);
-- @source
INSERT INTO log VALUES (1, 'one'), (11, 'eleven'), (21, 'gone');
-- @changes
ALTER TABLE log DETACH PARTITION log_0;
ALTER TABLE log_0 ADD archived date DEFAULT '2026-02-03';
ALTER TABLE log DETACH PARTITION log_1;
ALTER TABLE log_1 RENAME TO old_log;
BEGIN; ALTER TABLE log DETACH PARTITION log_2; DROP TABLE log_2;
CREATE TABLE log_2 (id int PRIMARY KEY); INSERT INTO log_2 VALUES (2); COMMIT;
-- @compare
SELECT *, (SELECT tablename FROM pg_indexes WHERE indexname = 'by_note')
FROM log_0 FULL JOIN old_log USING (id, note) FULL JOIN log_2 USING (id);
