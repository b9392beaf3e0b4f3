-- An extension keeps a table of its own in public, which the destination's copy of the extension has filled already.
-- Of that table, only the rows that the user has added are replicated. The table `fixed` is not replicated at all.
-- @source
CREATE EXTENSION postgis;
INSERT INTO spatial_ref_sys (srid, auth_name) VALUES (990001, 'before'), (990002, 'doomed');
CREATE TABLE fixed (n int);
ALTER EXTENSION postgis ADD TABLE fixed;
CREATE TABLE depot (id int PRIMARY KEY, spot geometry(Point, 4326), yard geography(Polygon));
INSERT INTO depot VALUES (1, 'SRID=4326;POINT(135.5 34.7)', 'POLYGON((0 0,0 1,1 1,0 0))');
-- @changes
INSERT INTO depot VALUES (2, 'SRID=4326;POINT(0.1 0.2)', NULL);
UPDATE depot SET spot = 'SRID=4326;POINT EMPTY' WHERE id = 1;
INSERT INTO spatial_ref_sys (srid, auth_name) VALUES (990003, 'after');
DELETE FROM spatial_ref_sys WHERE srid = 990002;
UPDATE spatial_ref_sys SET srtext = srtext || ' ' WHERE srid = 4326;
-- @compare
SELECT srid, auth_name FROM spatial_ref_sys WHERE srid > 990000 UNION ALL SELECT id, spot::text FROM depot;
-- @against
SELECT srid, auth_name FROM spatial_ref_sys WHERE srid > 990000 UNION ALL SELECT id, spot::text FROM depot
WHERE to_regclass('fixed') IS NULL AND EXISTS (SELECT FROM spatial_ref_sys WHERE srid = 4326 AND srtext NOT LIKE '% ');
-- @sqlite
SELECT srid, auth_name FROM spatial_ref_sys UNION ALL SELECT id, spot FROM depot;
