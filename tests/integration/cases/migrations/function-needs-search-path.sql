-- Functions name others, and tables, without their schemas: in indexes, checks, a domain, a generated column and the
-- destination's triggers. Values of regclass must still arrive as the log spells them. The tables are copied in ranges.
-- @only
-- postgresql
-- @settings
-- schemachange = "follow";
-- @to
-- copyrange = "8K";
-- @both
REVOKE CREATE ON SCHEMA public FROM PUBLIC;
CREATE SCHEMA "Odd, ""one""";
DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET search_path = "$user", public, missing, %I', current_database(), 'Odd, "one"'); END $$;
SET search_path = public, "Odd, ""one""";
CREATE EXTENSION unaccent SCHEMA "Odd, ""one""";
-- From PostgreSQL 17 on, building an index has no search path, so the function gets its body afterwards.
CREATE FUNCTION plain(text) RETURNS text LANGUAGE sql IMMUTABLE AS 'SELECT $1';
CREATE DOMAIN word AS text CHECK (plain(VALUE) <> '');
CREATE TABLE town (id serial PRIMARY KEY, name varchar(30) CHECK (plain(name) <> ''), motto word, listed regclass);
CREATE INDEX ON town (plain(name));
CREATE TABLE visit (name text, listed regclass[], size int);
ALTER TABLE visit REPLICA IDENTITY FULL;
CREATE INDEX ON visit (name) WHERE plain(name) = 'rare';
CREATE OR REPLACE FUNCTION plain(text) RETURNS text LANGUAGE sql IMMUTABLE AS 'SELECT lower(unaccent($1))';
-- @source
INSERT INTO town (name, motto, listed) SELECT 'Besançon ' || g, 'Utinam', 'visit' FROM generate_series(1, 1100) g;
INSERT INTO visit SELECT 'Zoë ' || g, '{town}' FROM generate_series(1, 2000) g;
-- @destination
CREATE TABLE seen (what text);
CREATE FUNCTION note_row() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO seen VALUES (tg_name); RETURN NULL; END $$;
CREATE TRIGGER at_once AFTER DELETE ON town FOR EACH ROW EXECUTE FUNCTION note_row();
CREATE CONSTRAINT TRIGGER at_commit AFTER DELETE ON town INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note_row();
ALTER TABLE town ENABLE REPLICA TRIGGER at_once, ENABLE REPLICA TRIGGER at_commit;
CREATE FUNCTION note_ddl() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO seen VALUES (tg_tag); END $$;
CREATE EVENT TRIGGER note_ddl ON ddl_command_end WHEN TAG IN ('CREATE TABLE', 'ALTER TABLE') EXECUTE FUNCTION note_ddl();
ALTER EVENT TRIGGER note_ddl ENABLE ALWAYS;
-- @changes
INSERT INTO town (name, motto, listed) VALUES ('Málaga', 'Denodada', 'town');
DELETE FROM town WHERE id = 1;
UPDATE visit SET name = 'Chloé' WHERE name LIKE '%0';
ALTER TABLE town ADD founded int DEFAULT 1;
DO $$ BEGIN IF current_setting('server_version_num')::int < 170000 THEN ALTER TABLE visit ALTER size TYPE bigint; END IF; END $$;
CREATE TABLE street (id int PRIMARY KEY, name text, sought text GENERATED ALWAYS AS (plain(name)) STORED);
INSERT INTO street VALUES (1, 'Königsallee');
