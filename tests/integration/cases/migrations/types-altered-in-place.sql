-- Types are renamed, moved and altered, also inside other types and arrays, with rows written between the steps.
-- The destination's view and function must survive, so the types must be altered in place.
-- @settings
-- schemachange = "follow";
-- @both
CREATE TYPE pin AS (lat float8, lon float8);
-- @destination
CREATE VIEW north AS SELECT '(90,0)'::pin AS pole;
-- @source
CREATE TYPE mood AS ENUM ('sad', 'ok', 'a "b", \c');
CREATE TYPE moods AS RANGE (subtype = mood);
CREATE TYPE note AS (mood mood, gone int, body text);
CREATE DOMAIN notes AS note[];
CREATE TYPE side AS ENUM ('left', 'right');
CREATE TYPE tone AS ENUM ('low');
CREATE TYPE pair AS (a int, b int);
CREATE DOMAIN code AS varchar(5);
CREATE TABLE diary (id int PRIMARY KEY, notes notes, span moods, spans moods_multirange);
CREATE TABLE twin (id int PRIMARY KEY, note note, gone int GENERATED ALWAYS AS ((note).gone) STORED);
CREATE TABLE map (id int PRIMARY KEY, pins pin[], code code);
CREATE TABLE hand (side side PRIMARY KEY, n int);
CREATE TABLE song (id int PRIMARY KEY, tones tone[]);
CREATE TABLE undone (id int PRIMARY KEY, pair pair);
CREATE TABLE late (id int PRIMARY KEY);
INSERT INTO diary VALUES (1, ARRAY[('a "b", \c', 1, 'x')::note], '[sad,ok]', '{[sad,ok)}');
INSERT INTO twin VALUES (1, ('sad', 2, 'y'));
INSERT INTO map VALUES (1, ARRAY[(1, 2)::pin], 'a');
INSERT INTO hand VALUES ('left', 1), ('right', 2);
-- @changes
INSERT INTO twin VALUES (2, ('ok', 3, 'before'));
ALTER TABLE twin DROP gone;
ALTER TYPE note DROP ATTRIBUTE gone, ADD ATTRIBUTE stars int;
INSERT INTO diary VALUES (2, ARRAY[('ok', 'z', 5)::note], 'empty', '{}');
ALTER TYPE mood RENAME TO feeling;
ALTER TYPE moods RENAME TO feelings;
BEGIN;
ALTER TYPE pin RENAME ATTRIBUTE lat TO x;
ALTER TYPE pin RENAME ATTRIBUTE lon TO lat;
ALTER TYPE pin RENAME ATTRIBUTE x TO lon;
CREATE SCHEMA geo;
ALTER TYPE pin SET SCHEMA geo;
ALTER TYPE geo.pin RENAME TO "Pin";
ALTER DOMAIN code RENAME TO label;
INSERT INTO map VALUES (2, ARRAY[(3, 4)::geo."Pin"], 'b');
COMMIT;
BEGIN;
ALTER TYPE side RENAME VALUE 'left' TO 'x';
ALTER TYPE side RENAME VALUE 'right' TO 'left';
ALTER TYPE side RENAME VALUE 'x' TO 'right';
UPDATE hand SET n = 10 WHERE side = 'left';
COMMIT;
ALTER TYPE tone ADD VALUE 'high';
INSERT INTO song VALUES (1, '[0:1]={high,NULL}');
ALTER TYPE tone RENAME VALUE 'high' TO 'middle';
ALTER TYPE tone ADD VALUE 'high';
BEGIN;
ALTER TYPE pair ADD ATTRIBUTE c int;
INSERT INTO undone VALUES (1, (1, 2, 3));
ALTER TYPE pair DROP ATTRIBUTE c;
COMMIT;
BEGIN;
CREATE TYPE name_of AS (first text, last text);
ALTER TABLE late ADD who name_of;
INSERT INTO late VALUES (1, ('Ada', 'King'));
ALTER TYPE name_of DROP ATTRIBUTE first, ADD ATTRIBUTE title text;
COMMIT;
-- @compare
SELECT to_jsonb(t)::text FROM diary t UNION ALL SELECT concat(id, to_jsonb(note)) FROM twin
UNION ALL SELECT to_jsonb(t)::text FROM map t UNION ALL SELECT to_jsonb(t)::text FROM hand t
UNION ALL SELECT to_jsonb(t)::text FROM song t UNION ALL SELECT to_jsonb(t)::text FROM undone t
UNION ALL SELECT to_jsonb(t)::text FROM late t UNION ALL SELECT enum_range(NULL::side)::text
UNION ALL SELECT oid::regtype::text FROM pg_type
  WHERE oid >= 16384 AND typelem = 0 AND typname <> 'north' AND typnamespace::regnamespace::text IN ('public', 'geo');
