-- Keys become bigint by add, backfill, drop and rename. The destination, made from a dump, has the foreign key and a view.
-- @settings
-- schemachange = "follow";
-- @only
-- postgresql
-- @both
CREATE TABLE author (id int PRIMARY KEY, name text, mentor int REFERENCES author);
CREATE TABLE book (id int PRIMARY KEY, author int REFERENCES author);
CREATE TABLE sale (id int, day int, amount int CHECK (amount > 0), PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
CREATE TABLE sale_1 PARTITION OF sale FOR VALUES FROM (0) TO (10);
CREATE INDEX by_amount ON sale (amount);
-- @source
INSERT INTO author VALUES (1, 'ann', 1); INSERT INTO book VALUES (1, 1); INSERT INTO sale VALUES (1, 1, 5);
-- @destination
CREATE VIEW shelf AS SELECT a.id, name, count(*) FROM author a JOIN book ON author = a.id GROUP BY a.id;
CREATE VIEW early AS SELECT sum(amount) FROM sale_1;
-- @changes
ALTER TABLE author ADD wide bigint;
UPDATE author SET wide = id;
BEGIN;
ALTER TABLE author DROP id CASCADE, ADD PRIMARY KEY (wide);
ALTER TABLE author RENAME wide TO id;
ALTER TABLE book ADD FOREIGN KEY (author) REFERENCES author;
COMMIT;
ALTER TABLE sale ADD cents int;
UPDATE sale SET cents = amount * 100;
BEGIN; ALTER TABLE sale DROP amount; ALTER TABLE sale RENAME cents TO amount; COMMIT;
INSERT INTO author (id, name) VALUES (2, 'bob'); INSERT INTO book VALUES (2, 2);
-- @compare
SELECT a.id, name, count(*), (SELECT sum(amount) FROM sale), 'FOREIGN KEY (author) REFERENCES author(id)', 2::bigint
FROM author a JOIN book ON author = a.id GROUP BY a.id;
-- @against
SELECT *, (SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conname = 'book_author_fkey'),
    (SELECT count(*) FROM pg_indexes WHERE tablename LIKE 'sale%' AND indexdef LIKE '%(amount)')
FROM shelf, early;
