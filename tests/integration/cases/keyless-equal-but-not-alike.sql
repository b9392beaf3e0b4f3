-- Without a key, rows that compare as equal but are spelled differently are different rows.
-- @both
CREATE EXTENSION citext;
CREATE TABLE alike (exact numeric, zero float8, word citext, span interval, area box, padded bpchar);
ALTER TABLE alike REPLICA IDENTITY FULL;
-- @source
INSERT INTO alike SELECT * FROM unnest('{1.0,1.00}'::numeric[]) a, unnest('{0,-0}'::float8[]) b,
    unnest('{a,A}'::citext[]) c, unnest('{1 day,24 hours}'::interval[]) d,
    unnest('{(2,1),(0,0);(1,2),(0,0)}'::box[]) e, unnest('{x,"x "}'::bpchar[]) f;
-- @changes
DELETE FROM alike WHERE hashtext(alike::text) % 3 = 0;
UPDATE alike SET exact = 2 WHERE hashtext(alike::text) % 2 = 0;
