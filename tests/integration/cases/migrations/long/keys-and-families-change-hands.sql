-- Keys, inherited columns and a large table are replaced, under the views and foreign keys of a dumped destination.
-- @settings
-- schemachange = "follow";
-- @to
-- copyrange = "64K";
-- @both
CREATE TABLE payment (id int PRIMARY KEY, amount int CHECK (amount > 0));
CREATE TABLE refund (PRIMARY KEY (id)) INHERITS (payment);
CREATE TABLE sale (id int, day int, amount int CHECK (amount > 0), PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
CREATE TABLE sale_1 PARTITION OF sale FOR VALUES FROM (0) TO (10);
CREATE INDEX by_amount ON sale (amount);
CREATE TABLE author (id int PRIMARY KEY, name text, mentor int REFERENCES author);
CREATE TABLE book (id int PRIMARY KEY, author int REFERENCES author);
CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE a_child (id int PRIMARY KEY, a int CONSTRAINT fa REFERENCES a);
CREATE TABLE b (id int PRIMARY KEY); CREATE TABLE b_child (id int PRIMARY KEY, b int CONSTRAINT fb REFERENCES b);
CREATE TABLE c (id int PRIMARY KEY); CREATE TABLE c_child (id int PRIMARY KEY, c int CONSTRAINT fc REFERENCES c);
CREATE TABLE large (id int PRIMARY KEY, v text UNIQUE);
-- @source
INSERT INTO payment VALUES (1, 1); INSERT INTO refund VALUES (2, 2); INSERT INTO sale VALUES (1, 1, 5);
INSERT INTO author VALUES (1, 'ann', 1); INSERT INTO book VALUES (1, 1); INSERT INTO large VALUES (1, 'old');
INSERT INTO a VALUES (1); INSERT INTO a_child VALUES (1, 1);
INSERT INTO b VALUES (1); INSERT INTO b_child VALUES (1, 1);
INSERT INTO c VALUES (1); INSERT INTO c_child VALUES (1, 1);
-- @destination
CREATE VIEW paid AS SELECT sum(amount) FROM payment;
CREATE VIEW refunded AS SELECT sum(amount) FROM refund;
CREATE VIEW early AS SELECT sum(amount) FROM sale_1;
CREATE VIEW shelf AS SELECT a.id, name, count(*) FROM author a JOIN book ON author = a.id GROUP BY a.id;
CREATE VIEW counted AS SELECT count(*) FROM large;
CREATE TABLE remark (large int REFERENCES large);
-- @changes
-- Add, backfill, drop and rename, in a parent and in a partitioned table.
ALTER TABLE payment ADD cents int;
UPDATE payment SET cents = amount * 100;
BEGIN; ALTER TABLE payment DROP amount; ALTER TABLE payment RENAME cents TO amount; COMMIT;
INSERT INTO refund VALUES (3, 7);
ALTER TABLE sale ADD cents int;
UPDATE sale SET cents = amount * 100;
BEGIN; ALTER TABLE sale DROP amount; ALTER TABLE sale RENAME cents TO amount; COMMIT;

-- A key is replaced under a view and a foreign key.
ALTER TABLE author ADD wide bigint;
UPDATE author SET wide = id;
BEGIN;
ALTER TABLE author DROP id CASCADE, ADD PRIMARY KEY (wide);
ALTER TABLE author RENAME wide TO id;
ALTER TABLE book ADD FOREIGN KEY (author) REFERENCES author;
COMMIT;
INSERT INTO author (id, name) VALUES (2, 'bob'); INSERT INTO book VALUES (2, 2);

-- Both ends of a foreign key get another type: in place, by swapped columns, and by swapped tables.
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

-- The table that takes the name is copied in ranges by jobs. It gets the view and the foreign key once it has its key.
BEGIN;
ALTER TABLE large RENAME TO large_old;
CREATE TABLE large (LIKE large_old INCLUDING ALL);
INSERT INTO large SELECT g, g FROM generate_series(1, 5000) g;
COMMIT;
-- @compare
SELECT (SELECT sum(amount) FROM payment), (SELECT sum(amount) FROM refund), (SELECT sum(amount) FROM sale),
    (SELECT count(*) FROM large), 2::bigint, 'large',
    ARRAY (SELECT (a.id, name, count(*))::text FROM author a JOIN book ON author = a.id GROUP BY a.id ORDER BY 1),
    ARRAY (SELECT concat_ws(' ', conrelid::regclass, conname, pg_get_constraintdef(oid))
           FROM pg_constraint WHERE contype = 'f' AND conrelid::regclass::text ~ 'child$|book' ORDER BY 1);
-- @against
SELECT (TABLE paid), (TABLE refunded), (TABLE early), (TABLE counted),
    (SELECT count(*) FROM pg_indexes WHERE tablename LIKE 'sale%' AND indexdef LIKE '%(amount)'),
    (SELECT confrelid::regclass::text FROM pg_constraint WHERE conname = 'remark_large_fkey'),
    ARRAY (SELECT shelf::text FROM shelf ORDER BY 1),
    ARRAY (SELECT concat_ws(' ', conrelid::regclass, conname, replace(pg_get_constraintdef(oid), ' NOT VALID', ''))
           FROM pg_constraint WHERE contype = 'f' AND conrelid::regclass::text ~ 'child$|book' ORDER BY 1);
