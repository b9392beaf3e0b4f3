-- The destination's columns are in another order, wider and more. Its own keep their values when a key changes.
-- @source
CREATE TABLE part (id int PRIMARY KEY, code varchar(5), count smallint, price numeric(6,2), ratio real, at timestamp(0));
INSERT INTO part SELECT n, 'c' || n, n, n / 7.0, n / 7.0, '2026-02-03' FROM generate_series(1, 1200) n;
-- @destination
CREATE TABLE part (
    at timestamp, gone int, ratio float8, price numeric(12,4), count bigint, code text, id bigint PRIMARY KEY,
    arrival serial, label text GENERATED ALWAYS AS ('#' || code) STORED
);
ALTER TABLE part DROP gone;
-- @changes
UPDATE part SET price = price * 3, ratio = ratio * 3 WHERE id % 2 = 0;
UPDATE part SET id = -id WHERE id % 20 = 0;
DELETE FROM part WHERE id % 7 = 0;
-- @compare
SELECT id, code, count, price::numeric(12,4), ratio::text::float8, at, true, '#' || code FROM part;
-- @against
SELECT id, code, count, price, ratio, at, arrival <= 1200, label FROM part;
