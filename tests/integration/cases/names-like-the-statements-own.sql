-- Tables and columns may be called as the aliases, parameters and keywords in the statements that carry them.
-- @source
CREATE TABLE t (t int PRIMARY KEY, v text, p1 text, gone text, "$1" text, "%s" text, "a\b" text, "?" text);
CREATE TABLE v (p2 text, p1 int, "{a,""b}" int DEFAULT 0, PRIMARY KEY (p1, "{a,""b}"));
CREATE TABLE "position" ("only" int, "user" text, "null" text);
ALTER TABLE "position" REPLICA IDENTITY FULL;
INSERT INTO t SELECT n, n, n, n, n, n, n, n FROM generate_series(1, 1200) n;
INSERT INTO v SELECT n, n FROM generate_series(1, 40) n;
INSERT INTO "position" SELECT n, n FROM generate_series(1, 40) n;
-- @changes
UPDATE t SET v = p1 || '!', "$1" = '$2' WHERE t < 40;
DELETE FROM t WHERE t > 1150;
UPDATE v SET p2 = NULL;
DELETE FROM v WHERE p1 > 20;
UPDATE "position" SET "null" = 'x' WHERE "only" > 20;
