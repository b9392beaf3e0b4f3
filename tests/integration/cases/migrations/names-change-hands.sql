-- Columns, keys and tables are replaced under the views and constraints of a destination that was made from a dump.
-- Each paragraph of the changes is a migration of its own.
-- @settings
-- schemachange = "follow";
-- tables = ( "public.*", "stage.*" );
-- @to
-- copyrange = "64K";
-- @both
CREATE TABLE invoice (id int PRIMARY KEY, amount int);
CREATE TABLE price (id int PRIMARY KEY, amount int);
CREATE DOMAIN required AS int NOT NULL;
CREATE TABLE member (id int PRIMARY KEY, site int NOT NULL DEFAULT 1, name text, rank required, UNIQUE (site, name));
CREATE TABLE payment (id int PRIMARY KEY, amount int CHECK (amount > 0));
CREATE TABLE refund (PRIMARY KEY (id)) INHERITS (payment);
CREATE TABLE sale (id int, day int, amount int CHECK (amount > 0), PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
CREATE TABLE sale_1 PARTITION OF sale FOR VALUES FROM (0) TO (10);
CREATE INDEX by_amount ON sale (amount);
CREATE TABLE visit (id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE visit_1 PARTITION OF visit FOR VALUES FROM (0) TO (10);

CREATE TABLE author (id int PRIMARY KEY, name text, mentor int REFERENCES author);
CREATE TABLE book (id int PRIMARY KEY, author int REFERENCES author);
CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE a_child (id int PRIMARY KEY, a int CONSTRAINT fa REFERENCES a);
CREATE TABLE b (id int PRIMARY KEY); CREATE TABLE b_child (id int PRIMARY KEY, b int CONSTRAINT fb REFERENCES b);
CREATE TABLE c (id int PRIMARY KEY); CREATE TABLE c_child (id int PRIMARY KEY, c int CONSTRAINT fc REFERENCES c);
CREATE TABLE d (id int PRIMARY KEY); CREATE TABLE d_child (id int PRIMARY KEY, d int CONSTRAINT fd REFERENCES d);
CREATE TABLE e (id int PRIMARY KEY); CREATE TABLE e_child (id int PRIMARY KEY, e int CONSTRAINT fe REFERENCES e);

CREATE TABLE rate (id int PRIMARY KEY, v text);
CREATE TABLE large (id int PRIMARY KEY, v text UNIQUE);
CREATE SCHEMA stage;
CREATE TABLE stock (id serial PRIMARY KEY, n int); CREATE TABLE stage.stock (id serial PRIMARY KEY, n int);
-- @source
INSERT INTO invoice VALUES (1, 10), (2, 20); INSERT INTO price VALUES (1, 10); INSERT INTO member VALUES (1, 1, 'ann', 1);
INSERT INTO payment VALUES (1, 1); INSERT INTO refund VALUES (2, 2);
INSERT INTO sale VALUES (1, 1, 5); INSERT INTO visit VALUES (1);
INSERT INTO author VALUES (1, 'ann', 1); INSERT INTO book VALUES (1, 1);
INSERT INTO a VALUES (1); INSERT INTO a_child VALUES (1, 1); INSERT INTO b VALUES (1); INSERT INTO b_child VALUES (1, 1);
INSERT INTO c VALUES (1); INSERT INTO c_child VALUES (1, 1); INSERT INTO d VALUES (1); INSERT INTO d_child VALUES (1, 1);
INSERT INTO e VALUES (1); INSERT INTO e_child VALUES (1, 1);
INSERT INTO rate VALUES (1, 'old'); INSERT INTO large VALUES (1, 'old');
INSERT INTO stock VALUES (1, 1); INSERT INTO stage.stock VALUES (1, 2);
-- @destination
CREATE VIEW revenue AS SELECT sum(amount)::bigint FROM invoice;
CREATE VIEW paid AS SELECT sum(amount) FROM payment;
CREATE VIEW refunded AS SELECT sum(amount) FROM refund;
CREATE VIEW early AS SELECT sum(amount) FROM sale_1;
CREATE VIEW visited AS SELECT sum(id) FROM visit_1;
CREATE VIEW shelf AS SELECT a.id, name, count(*) FROM author a JOIN book ON author = a.id GROUP BY a.id;
CREATE VIEW report AS SELECT * FROM rate;
CREATE VIEW counted AS SELECT count(*) FROM large;
CREATE TABLE remark (large int REFERENCES large);
CREATE VIEW stocked AS SELECT n FROM stock;
-- @changes
-- Add, backfill, drop and rename: in a plain table, in a parent, and in a partitioned table.
ALTER TABLE invoice ADD amount_new int;
UPDATE invoice SET amount_new = amount * 100;
BEGIN; ALTER TABLE invoice DROP amount; ALTER TABLE invoice RENAME amount_new TO amount; COMMIT;
INSERT INTO invoice VALUES (3, 7);
ALTER TABLE payment ADD cents int;
UPDATE payment SET cents = amount * 100;
BEGIN; ALTER TABLE payment DROP amount; ALTER TABLE payment RENAME cents TO amount; COMMIT;
INSERT INTO refund VALUES (3, 7);
ALTER TABLE sale ADD cents int;
UPDATE sale SET cents = amount * 100;
BEGIN; ALTER TABLE sale DROP amount; ALTER TABLE sale RENAME cents TO amount; COMMIT;

-- A column's values are rewritten, and the log has none of the new ones.
INSERT INTO price VALUES (2, 20);
ALTER TABLE price ALTER amount TYPE bigint USING amount * 100;
INSERT INTO price VALUES (3, 5000000000);

-- Columns are dropped whose unique constraint, default and domain would refuse later rows.
ALTER TABLE member DROP site, DROP rank;
INSERT INTO member VALUES (2, 'ann');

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

-- The table that takes the name is copied in ranges by jobs. It gets the view and the foreign key once it has its key.
BEGIN;
ALTER TABLE large RENAME TO large_old;
CREATE TABLE large (LIKE large_old INCLUDING ALL);
INSERT INTO large SELECT g, g FROM generate_series(1, 5000) g;
COMMIT;

-- It comes from another schema, with an index and a sequence whose names the old table's have.
BEGIN; DROP TABLE stock; ALTER TABLE stage.stock SET SCHEMA public; COMMIT;

-- A partition is dropped and made anew.
DROP TABLE visit_1;
CREATE TABLE visit_1 PARTITION OF visit FOR VALUES FROM (0) TO (10);
INSERT INTO visit VALUES (2);
-- @compare
SELECT (SELECT sum(amount)::bigint FROM invoice), (SELECT sum(amount) FROM payment), (SELECT sum(amount) FROM refund),
    (SELECT sum(amount) FROM sale), (SELECT sum(id) FROM visit), (SELECT count(*) FROM large), (SELECT n FROM stock),
    ARRAY (SELECT (a.id, name, count(*))::text FROM author a JOIN book ON author = a.id GROUP BY a.id ORDER BY 1),
    ARRAY (SELECT rate::text FROM rate ORDER BY 1), ARRAY (SELECT (id, name)::text FROM member ORDER BY 1),
    ARRAY (SELECT price::text FROM price ORDER BY 1), ARRAY (SELECT id FROM d ORDER BY 1), 2::bigint, 'large',
    ARRAY (SELECT concat_ws(' ', conrelid::regclass, conname, pg_get_constraintdef(oid)) FROM pg_constraint
           WHERE contype = 'f' AND conrelid::regclass::text ~ 'child$|book' ORDER BY 1);
-- @against
SELECT (TABLE revenue), (TABLE paid), (TABLE refunded), (TABLE early), (TABLE visited), (TABLE counted), (TABLE stocked),
    ARRAY (SELECT shelf::text FROM shelf ORDER BY 1),
    ARRAY (SELECT report::text FROM report ORDER BY 1), ARRAY (SELECT (id, name)::text FROM member ORDER BY 1),
    ARRAY (SELECT price::text FROM price ORDER BY 1), ARRAY (SELECT id FROM d ORDER BY 1),
    (SELECT count(*) FROM pg_indexes WHERE tablename LIKE 'sale%' AND indexdef LIKE '%(amount)'),
    (SELECT confrelid::regclass::text FROM pg_constraint WHERE conname = 'remark_large_fkey'),
    ARRAY (SELECT concat_ws(' ', conrelid::regclass, conname, replace(pg_get_constraintdef(oid), ' NOT VALID', ''))
           FROM pg_constraint WHERE contype = 'f' AND conrelid::regclass::text ~ 'child$|book' ORDER BY 1);
