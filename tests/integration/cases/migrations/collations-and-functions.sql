-- Columns, domains and fields keep their collations, and generated columns get the functions that they call.
-- @settings
-- schemachange = "follow";
-- @source
CREATE EXTENSION unaccent;
CREATE COLLATION natural_order (provider = icu, locale = 'en-u-kn-true');
CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
CREATE DOMAIN turkish AS text COLLATE "tr-x-icu";
CREATE TYPE tagged AS (tag text COLLATE natural_order);
CREATE TABLE file (id int PRIMARY KEY, name text COLLATE natural_order, owner text, town turkish, tagged tagged,
  plain turkish COLLATE "C", low text GENERATED ALWAYS AS (lower(town)) STORED);
CREATE FUNCTION bare(text) RETURNS text LANGUAGE sql IMMUTABLE STRICT
  AS $$ SELECT public.unaccent('public.unaccent', $1) $$;
CREATE FUNCTION joined(words text[], glue text DEFAULT ' ') RETURNS text LANGUAGE plpgsql IMMUTABLE SET search_path = public
  AS $$ BEGIN IF (words IS NOT DISTINCT FROM NULL) THEN RETURN ''; END IF; -- it's from nothing
        RETURN bare(substring(array_to_string(words, glue) FROM 1)); END $$;
CREATE FUNCTION total(int[]) RETURNS bigint LANGUAGE sql IMMUTABLE RETURN (SELECT sum(n) FROM unnest($1) AS u (n));
CREATE FUNCTION tax(numeric) RETURNS numeric LANGUAGE sql IMMUTABLE AS 'SELECT $1 * 0.1';
CREATE TABLE post (id int PRIMARY KEY, tags text[], votes int[], line text GENERATED ALWAYS AS (joined(tags)) STORED);
CREATE TABLE bill (id int PRIMARY KEY, net numeric, tax numeric GENERATED ALWAYS AS (tax(net)) STORED);
CREATE FUNCTION scaled(n int, k int DEFAULT 2) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT n * k';
CREATE FUNCTION half(int) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT $1 / 2.0';
CREATE TABLE sums (id int PRIMARY KEY, big int GENERATED ALWAYS AS (scaled(id)) STORED,
  small numeric GENERATED ALWAYS AS (half(id)) STORED);
INSERT INTO file VALUES (1, 'a10', 'Ann', 'ISPARTA', ROW('b10'), 'x'), (2, 'a9', 'ANN', 'IĞDIR', ROW('b9'), 'y');
INSERT INTO post VALUES (1, '{café,crème}', '{1,2}');
INSERT INTO bill VALUES (1, 100);
-- @changes
ALTER TABLE file ALTER owner TYPE text COLLATE caseless;
ALTER COLLATION natural_order RENAME TO numbers;
ALTER TABLE file ADD path text COLLATE numbers DEFAULT 'p1';
ALTER TABLE post ADD score bigint GENERATED ALWAYS AS (total(votes)) STORED;
ALTER FUNCTION joined RENAME TO glued;
INSERT INTO post VALUES (2, '{naïve}', '{3}');
BEGIN;
CREATE OR REPLACE FUNCTION tax(numeric) RETURNS numeric LANGUAGE sql IMMUTABLE AS 'SELECT $1 * 0.2';
UPDATE bill SET net = net;
COMMIT;
BEGIN;
CREATE OR REPLACE FUNCTION scaled(n int, k int DEFAULT 3) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT n * k';
DROP FUNCTION half CASCADE;
CREATE FUNCTION half(int) RETURNS numeric LANGUAGE sql IMMUTABLE AS 'SELECT $1 / 2.0';
ALTER TABLE sums ADD small numeric GENERATED ALWAYS AS (half(id)) STORED;
INSERT INTO sums VALUES (1);
COMMIT;
-- @compare
SELECT concat(t, rank() OVER (ORDER BY name), rank() OVER (ORDER BY owner), rank() OVER (ORDER BY tagged),
  pg_collation_for(path), pg_collation_for(plain)) FROM file t
UNION ALL SELECT t::text FROM post t UNION ALL SELECT t::text FROM bill t UNION ALL SELECT glued('{é}')
UNION ALL SELECT concat(big, ' ', small) FROM sums;
