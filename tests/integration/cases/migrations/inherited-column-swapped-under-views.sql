-- A parent's column is replaced, and the destination has a view on the parent and one on the child.
-- @settings
-- schemachange = "follow";
-- @both
CREATE TABLE payment (id int PRIMARY KEY, amount int CHECK (amount > 0));
CREATE TABLE refund (PRIMARY KEY (id)) INHERITS (payment);
-- @only
-- postgresql
-- @source
INSERT INTO payment VALUES (1, 1); INSERT INTO refund VALUES (2, 2);
-- @destination
CREATE VIEW paid AS SELECT sum(amount) FROM payment;
CREATE VIEW refunded AS SELECT sum(amount) FROM refund;
-- @changes
ALTER TABLE payment ADD cents int;
UPDATE payment SET cents = amount * 100;
BEGIN; ALTER TABLE payment DROP amount; ALTER TABLE payment RENAME cents TO amount; COMMIT;
INSERT INTO refund VALUES (3, 7);
-- @compare
SELECT (SELECT sum(amount) FROM payment), (SELECT sum(amount) FROM refund);
-- @against
SELECT * FROM paid, refunded;
