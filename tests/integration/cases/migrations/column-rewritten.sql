-- A column's values are rewritten, and the log has none of the new ones.
-- @settings
-- schemachange = "follow";
-- @source
CREATE TABLE price (id int PRIMARY KEY, amount int);
INSERT INTO price VALUES (1, 10);
-- @changes
INSERT INTO price VALUES (2, 20);
ALTER TABLE price ALTER amount TYPE bigint USING amount * 100;
INSERT INTO price VALUES (3, 5000000000);
