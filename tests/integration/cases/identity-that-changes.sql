-- No UPDATE can set an always-identity column, yet the source's may change, as the key or beside it.
-- @both
CREATE TABLE ticket (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, body text);
CREATE TABLE badge (name text PRIMARY KEY, serial int GENERATED ALWAYS AS IDENTITY, uses int);
-- @source
ALTER TABLE ticket ALTER body SET STORAGE EXTERNAL;
INSERT INTO ticket (body) SELECT repeat('large ', 500 * (n % 2)) FROM generate_series(1, 40) n;
INSERT INTO badge (name) SELECT n FROM generate_series(1, 40) n;
-- @changes
UPDATE ticket SET id = DEFAULT WHERE id > 10;
UPDATE badge SET uses = 1;
UPDATE badge SET serial = DEFAULT WHERE serial > 20;
