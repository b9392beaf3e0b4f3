-- Both ends of a foreign key get another type: in place, by swapped columns, and by swapped tables.
-- @settings
-- schemachange = "follow";
-- @only
-- postgresql
-- @both
CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE a_child (id int PRIMARY KEY, a int CONSTRAINT fa REFERENCES a);
CREATE TABLE b (id int PRIMARY KEY); CREATE TABLE b_child (id int PRIMARY KEY, b int CONSTRAINT fb REFERENCES b);
CREATE TABLE c (id int PRIMARY KEY); CREATE TABLE c_child (id int PRIMARY KEY, c int CONSTRAINT fc REFERENCES c);
-- @source
INSERT INTO a VALUES (1); INSERT INTO a_child VALUES (1, 1);
INSERT INTO b VALUES (1); INSERT INTO b_child VALUES (1, 1);
INSERT INTO c VALUES (1); INSERT INTO c_child VALUES (1, 1);
-- @changes
BEGIN;
ALTER TABLE a_child DROP CONSTRAINT fa, ALTER a TYPE uuid USING md5(a::text)::uuid;
ALTER TABLE a ALTER id TYPE uuid USING md5(id::text)::uuid;
ALTER TABLE a_child ADD CONSTRAINT fa FOREIGN KEY (a) REFERENCES a;
COMMIT;
ALTER TABLE b ADD new text; UPDATE b SET new = 'x' || id;
ALTER TABLE b_child ADD new text; UPDATE b_child SET new = 'x' || b;
BEGIN;
ALTER TABLE b_child DROP b; ALTER TABLE b_child RENAME new TO b;
ALTER TABLE b DROP id, ADD PRIMARY KEY (new); ALTER TABLE b RENAME new TO id;
ALTER TABLE b_child ADD CONSTRAINT fb FOREIGN KEY (b) REFERENCES b;
COMMIT;
CREATE TABLE c_new (id bigint PRIMARY KEY); INSERT INTO c_new VALUES (2);
CREATE TABLE c_child_new (id int PRIMARY KEY, c bigint CONSTRAINT fc REFERENCES c_new);
INSERT INTO c_child_new VALUES (1, 2);
BEGIN; DROP TABLE c_child, c; ALTER TABLE c_new RENAME TO c; ALTER TABLE c_child_new RENAME TO c_child; COMMIT;
-- @compare
SELECT conrelid::regclass::text, conname, replace(pg_get_constraintdef(oid), ' NOT VALID', '')
FROM pg_constraint WHERE contype = 'f' AND conrelid::regclass::text LIKE '%child';
