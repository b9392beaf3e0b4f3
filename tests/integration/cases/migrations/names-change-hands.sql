-- Columns, keys and tables are replaced under the views and constraints of a destination that was made from a dump.
-- Each paragraph of the changes is a migration of its own.
-- @settings
-- schemachange = "follow";
-- tables = ( "public.*", "stage.*" );
-- @both
CREATE TABLE invoice (id int PRIMARY KEY, amount int);
CREATE TABLE price (id int PRIMARY KEY, amount int);
CREATE DOMAIN required AS int NOT NULL;
CREATE TABLE member (id int PRIMARY KEY, site int NOT NULL DEFAULT 1, name text, rank required, UNIQUE (site, name));
CREATE TABLE visit (id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE visit_1 PARTITION OF visit FOR VALUES FROM (0) TO (10);

CREATE TABLE d (id int PRIMARY KEY); CREATE TABLE d_child (id int PRIMARY KEY, d int CONSTRAINT fd REFERENCES d);
CREATE TABLE e (id int PRIMARY KEY); CREATE TABLE e_child (id int PRIMARY KEY, e int CONSTRAINT fe REFERENCES e);

CREATE TABLE rate (id int PRIMARY KEY, v text);
CREATE SCHEMA stage;
CREATE TABLE stock (id serial PRIMARY KEY, n int); CREATE TABLE stage.stock (id serial PRIMARY KEY, n int);
-- @source
INSERT INTO invoice VALUES (1, 10), (2, 20); INSERT INTO price VALUES (1, 10);
INSERT INTO member VALUES (1, 1, 'ann', 1); INSERT INTO visit VALUES (1);
INSERT INTO d VALUES (1); INSERT INTO d_child VALUES (1, 1);
INSERT INTO e VALUES (1); INSERT INTO e_child VALUES (1, 1);
INSERT INTO rate VALUES (1, 'old'); INSERT INTO stock VALUES (1, 1); INSERT INTO stage.stock VALUES (1, 2);
-- @destination
CREATE VIEW revenue AS SELECT sum(amount)::bigint FROM invoice;
CREATE VIEW visited AS SELECT sum(id) FROM visit_1;
CREATE VIEW report AS SELECT * FROM rate;
CREATE VIEW stocked AS SELECT n FROM stock;
-- @changes
-- Add, backfill, drop and rename.
ALTER TABLE invoice ADD amount_new int;
UPDATE invoice SET amount_new = amount * 100;
BEGIN; ALTER TABLE invoice DROP amount; ALTER TABLE invoice RENAME amount_new TO amount; COMMIT;
INSERT INTO invoice VALUES (3, 7);

-- A column's values are rewritten, and the log has none of the new ones.
INSERT INTO price VALUES (2, 20);
ALTER TABLE price ALTER amount TYPE bigint USING amount * 100;
INSERT INTO price VALUES (3, 5000000000);

-- Columns are dropped whose unique constraint, default and domain would refuse later rows.
ALTER TABLE member DROP site, DROP rank;
INSERT INTO member VALUES (2, 'ann');

-- Only the parent's key is widened: in place, and by a new column beside which the old one stays.
ALTER TABLE d ALTER id TYPE bigint;
INSERT INTO d VALUES (5000000000);
ALTER TABLE e ADD wide bigint; UPDATE e SET wide = id;
BEGIN;
ALTER TABLE e DROP CONSTRAINT e_pkey CASCADE, ADD PRIMARY KEY (wide);
ALTER TABLE e RENAME id TO narrow; ALTER TABLE e RENAME wide TO id; ALTER TABLE e ALTER narrow DROP NOT NULL;
ALTER TABLE e_child ADD CONSTRAINT fe FOREIGN KEY (e) REFERENCES e;
COMMIT;
INSERT INTO e (id) VALUES (5000000000);

-- A table is rebuilt and swapped in.
CREATE TABLE rate_new (LIKE rate INCLUDING ALL);
INSERT INTO rate_new VALUES (2, 'new');
BEGIN; DROP TABLE rate; ALTER TABLE rate_new RENAME TO rate; COMMIT;
INSERT INTO rate VALUES (3, 'after');

-- A table comes from another schema, with an index and a sequence whose names the old table's have.
BEGIN; DROP TABLE stock; ALTER TABLE stage.stock SET SCHEMA public; COMMIT;

-- A partition is dropped and made anew.
DROP TABLE visit_1;
CREATE TABLE visit_1 PARTITION OF visit FOR VALUES FROM (0) TO (10);
INSERT INTO visit VALUES (2);
-- @compare
SELECT (SELECT sum(amount)::bigint FROM invoice), (SELECT sum(id) FROM visit), (SELECT n FROM stock),
    ARRAY (SELECT rate::text FROM rate ORDER BY 1), ARRAY (SELECT (id, name)::text FROM member ORDER BY 1),
    ARRAY (SELECT price::text FROM price ORDER BY 1), ARRAY (SELECT id FROM d ORDER BY 1),
    ARRAY (SELECT concat_ws(' ', conrelid::regclass, conname, pg_get_constraintdef(oid))
           FROM pg_constraint WHERE contype = 'f' AND conrelid::regclass::text ~ 'child$' ORDER BY 1);
-- @against
SELECT (TABLE revenue), (TABLE visited), (TABLE stocked),
    ARRAY (SELECT report::text FROM report ORDER BY 1), ARRAY (SELECT (id, name)::text FROM member ORDER BY 1),
    ARRAY (SELECT price::text FROM price ORDER BY 1), ARRAY (SELECT id FROM d ORDER BY 1),
    ARRAY (SELECT concat_ws(' ', conrelid::regclass, conname, replace(pg_get_constraintdef(oid), ' NOT VALID', ''))
           FROM pg_constraint WHERE contype = 'f' AND conrelid::regclass::text ~ 'child$' ORDER BY 1);
