-- Values pass from row to row under unique, partial, expression and exclusion constraints, in numbers that make sets.
-- @both
CREATE TABLE room (id int PRIMARY KEY, rank int UNIQUE, name text, active bool, booked int4range, EXCLUDE USING gist (booked WITH &&));
CREATE UNIQUE INDEX ON room (lower(name)) WHERE active;
CREATE TABLE queue (id int PRIMARY KEY, place int UNIQUE DEFERRABLE);
-- @source
INSERT INTO room SELECT n, n, 'room' || n, true, int4range(n, n + 1) FROM generate_series(1, 60) n;
INSERT INTO queue SELECT n, n FROM generate_series(1, 60) n;
-- @changes
UPDATE room SET rank = -rank, active = false, booked = NULL;
UPDATE room SET rank = 61 + rank, name = 'ROOM' || 61 - id, active = true, booked = int4range(61 - id, 62 - id);
DELETE FROM room WHERE id <= 20;
INSERT INTO room SELECT 100 + n, 61 - n, 'Room' || 61 - n, true, int4range(61 - n, 62 - n) FROM generate_series(1, 20) n;
UPDATE queue SET place = 61 - place;
