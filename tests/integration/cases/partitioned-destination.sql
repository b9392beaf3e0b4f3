-- A plain table goes to a partitioned one whose partitions have their columns in other orders, and rows move between them.
-- @source
CREATE TABLE visit (id int PRIMARY KEY, region int, note text);
CREATE TABLE tally (region int, note text);
ALTER TABLE tally REPLICA IDENTITY FULL;
INSERT INTO visit SELECT n, n % 2 FROM generate_series(1, 1200) n;
INSERT INTO tally SELECT n % 2, 'twin' FROM generate_series(1, 40) n;
-- @destination
CREATE TABLE visit (id int, region int, note text, PRIMARY KEY (id, region)) PARTITION BY LIST (region);
CREATE TABLE visit_0 PARTITION OF visit FOR VALUES IN (0);
CREATE TABLE visit_rest (note text, region int NOT NULL, id int NOT NULL);
ALTER TABLE visit ATTACH PARTITION visit_rest DEFAULT;
CREATE TABLE tally (region int, note text) PARTITION BY LIST (region);
CREATE TABLE tally_0 PARTITION OF tally FOR VALUES IN (0);
CREATE TABLE tally_rest PARTITION OF tally DEFAULT;
-- @changes
UPDATE visit SET region = 1 - region, note = 'moved' WHERE id % 3 = 0;
DELETE FROM visit WHERE id % 5 = 0;
INSERT INTO visit SELECT n, 2 FROM generate_series(5, 500, 5) n;
UPDATE tally SET region = 1 - region WHERE ctid < '(0,8)';
DELETE FROM tally WHERE ctid = '(0,9)';
