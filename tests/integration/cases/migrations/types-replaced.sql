-- Types are replaced by others of the same name, and tables whose row types are in use gain and lose columns.
-- Types and tables take each other's names.
-- The destination has a view, an index, a check and a default with constants of one of those types.
-- @only
-- postgresql
-- @settings
-- schemachange = "follow";
-- @both
CREATE TYPE size AS ENUM ('s', 'l');
CREATE TABLE shirt (id int PRIMARY KEY, size size);
-- @destination
CREATE VIEW small AS SELECT id FROM shirt WHERE size = 's';
CREATE INDEX ON shirt (id) WHERE size = 'l';
ALTER TABLE shirt ALTER size SET DEFAULT 's', ADD CHECK (size <> 'l' OR id > 0);
-- @source
CREATE TYPE spot AS (lat float8, lon float8);
CREATE TYPE trip AS (stops spot[]);
CREATE TYPE span AS RANGE (subtype = int4);
CREATE TYPE kept AS ENUM ('a', 'b');
CREATE TABLE tour (id int PRIMARY KEY, trip trip, at spot);
CREATE TABLE shoe (id int PRIMARY KEY, size size);
CREATE TABLE slot (id int PRIMARY KEY, span span);
CREATE TABLE again (id int PRIMARY KEY, old kept);
CREATE TABLE audit (id int PRIMARY KEY);
CREATE TABLE grows (id int PRIMARY KEY, name text);
CREATE TABLE shrinks (id int PRIMARY KEY, fax text, town text);
CREATE SCHEMA unsent;
CREATE TABLE unsent.shape (w int, h int);
ALTER TABLE audit ADD grown grows, ADD shrunk shrinks[], ADD shape unsent.shape;
CREATE TYPE colour AS ENUM ('red');
CREATE TYPE brand AS ENUM ('acme');
CREATE TABLE brands (id int PRIMARY KEY);
CREATE TABLE fuel (name text PRIMARY KEY);
CREATE TABLE gear (name text PRIMARY KEY);
CREATE TABLE car (id int PRIMARY KEY, colour colour, brand brand, fuel text, spare text, doors text);
INSERT INTO car VALUES (1, 'red', 'acme', 'gas', 'GAS', '4');
INSERT INTO tour VALUES (1, ROW(ARRAY[(1, 2)::spot]), (34.7, 135.5));
INSERT INTO shirt VALUES (1, 's');
INSERT INTO shoe VALUES (1, 'l');
INSERT INTO slot VALUES (1, '[1,5)');
INSERT INTO again VALUES (1, 'a');
INSERT INTO audit VALUES (1, (1, 'x'), ARRAY[(1, '555', 'Leeds')::shrinks], (3, 4));
-- @changes
INSERT INTO tour VALUES (2, NULL, (35.7, 139.7));
BEGIN;
ALTER TYPE spot RENAME TO spot_old;
ALTER TYPE trip RENAME TO trip_old;
CREATE TYPE spot AS (lon float8, lat float8);
CREATE TYPE trip AS (stops spot[]);
ALTER TABLE tour ALTER at TYPE spot USING ((at).lon, (at).lat)::spot,
  ALTER trip TYPE trip USING jsonb_populate_record(NULL::trip, to_jsonb(trip));
DROP TYPE trip_old, spot_old;
COMMIT;
BEGIN;
ALTER TYPE size RENAME TO shoe_size;
CREATE TYPE size AS ENUM ('l', 'm', 's');
ALTER TABLE shirt ALTER size TYPE size USING size::text::size;
INSERT INTO shoe VALUES (2, 's');
INSERT INTO shirt VALUES (2, 'm');
COMMIT;
BEGIN;
ALTER TABLE slot ALTER span TYPE text;
DROP TYPE span;
CREATE TYPE span AS RANGE (subtype = numeric);
ALTER TABLE slot ALTER span TYPE span USING span::span;
INSERT INTO slot VALUES (2, '[1.5,2.5)');
COMMIT;
ALTER TABLE again DROP old;
DROP TYPE kept;
CREATE TYPE kept AS (n int);
ALTER TABLE again ADD new kept;
INSERT INTO again VALUES (2, ROW(7));
ALTER TABLE grows ADD price int;
ALTER TABLE shrinks DROP fax;
ALTER TABLE unsent.shape ADD d int;
INSERT INTO audit VALUES (2, (2, 'y', 9), ARRAY[(2, 'York')::shrinks], (5, 6, 7));
INSERT INTO car VALUES (2, 'red', 'acme', 'gas');
BEGIN;
ALTER TABLE car ALTER colour TYPE text;
DROP TYPE colour;
CREATE TABLE colour (name text PRIMARY KEY);
ALTER TYPE brand RENAME TO old_brand;
ALTER TABLE brands RENAME TO brand;
DROP TABLE fuel;
ALTER TABLE gear RENAME TO old_gear;
CREATE TYPE fuel AS ENUM ('gas');
CREATE TYPE gear AS ENUM ('manual');
ALTER TABLE car ALTER fuel TYPE fuel USING fuel::fuel, ALTER spare TYPE fuel USING lower(spare)::fuel,
  ALTER doors TYPE int USING doors::int, ADD gear gear;
INSERT INTO colour VALUES ('red');
INSERT INTO brand VALUES (1);
INSERT INTO old_gear VALUES ('manual');
COMMIT;
-- @compare
SELECT to_jsonb(t)::text FROM tour t UNION ALL SELECT to_jsonb(t)::text FROM audit t
UNION ALL SELECT concat(id, pg_typeof(grown)) FROM audit
UNION ALL SELECT concat(id, size, pg_typeof(size), rank() OVER (ORDER BY size)) FROM shirt
UNION ALL SELECT concat(id, size, pg_typeof(size), rank() OVER (ORDER BY size)) FROM shoe
UNION ALL SELECT concat(id, span, pg_typeof(span)) FROM slot UNION ALL SELECT concat(id, to_jsonb(new)) FROM again
UNION ALL SELECT concat(t, pg_typeof(brand), pg_typeof(fuel), pg_typeof(doors), pg_typeof(gear)) FROM car t
UNION ALL SELECT concat(c, b, g) FROM colour c, brand b, old_gear g
UNION ALL SELECT typname FROM pg_type WHERE typname ~ '^(spot|trip|size|span)';
