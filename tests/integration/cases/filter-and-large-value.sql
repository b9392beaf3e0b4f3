-- A row that enters a filter becomes an insert, which needs the large value that its update left alone.
-- @settings
-- tables = ( { name = "public.post"; send = ( { to = "dst"; where = "live = true"; } ); } );
-- @source
CREATE TABLE post (id int PRIMARY KEY, live bool, body text);
ALTER TABLE post REPLICA IDENTITY FULL, ALTER body SET STORAGE EXTERNAL;
INSERT INTO post SELECT n, n % 2 = 0, repeat(n || ' ', 1500) FROM generate_series(1, 40) n;
-- @changes
UPDATE post SET live = NOT live;
UPDATE post SET live = NOT live WHERE id > 30;
-- @compare
SELECT * FROM post WHERE live;
-- @against
SELECT * FROM post;
