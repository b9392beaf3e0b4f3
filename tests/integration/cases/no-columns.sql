-- A table may have no column at all, and still have rows.
-- @source
CREATE TABLE nothing ();
ALTER TABLE nothing REPLICA IDENTITY FULL;
INSERT INTO nothing SELECT FROM generate_series(1, 40);
-- @changes
INSERT INTO nothing SELECT FROM generate_series(1, 40);
DELETE FROM nothing WHERE ctid < '(0,9)';
-- @compare
SELECT count(*) FROM nothing;
