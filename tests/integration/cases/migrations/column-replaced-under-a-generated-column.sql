-- A generated column that only the destination has cannot be pointed at the column that takes the name.
-- @settings
-- schemachange = "follow";
-- @outcome
-- stop
-- generated column public.invoice.gross
-- Drop that generated column
-- @both
CREATE TABLE invoice (id int PRIMARY KEY, amount int);
-- @destination
ALTER TABLE invoice ADD gross int GENERATED ALWAYS AS (amount * 2) STORED;
-- @changes
ALTER TABLE invoice ADD cents int;
BEGIN; ALTER TABLE invoice DROP amount; ALTER TABLE invoice RENAME cents TO amount; COMMIT;
INSERT INTO invoice VALUES (1, 7);
