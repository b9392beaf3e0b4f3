-- The table that takes the name is copied in ranges by jobs. It gets the view and the foreign key once it has its key.
-- @settings
-- schemachange = "follow";
-- @to
-- copyrange = "64K";
-- @both
CREATE TABLE rate (id int PRIMARY KEY, v text UNIQUE);
-- @source
INSERT INTO rate VALUES (1, 'old');
-- @destination
CREATE VIEW report AS SELECT count(*) FROM rate;
CREATE TABLE remark (rate int REFERENCES rate);
-- @changes
BEGIN;
ALTER TABLE rate RENAME TO rate_old;
CREATE TABLE rate (LIKE rate_old INCLUDING ALL);
INSERT INTO rate SELECT g, g FROM generate_series(1, 5000) g;
COMMIT;
-- @compare
SELECT count(*), 'rate' FROM rate;
-- @against
SELECT *, (SELECT confrelid::regclass::text FROM pg_constraint WHERE contype = 'f') FROM report;
