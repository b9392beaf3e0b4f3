#pragma once

/* What the contract needs to know of PostgreSQL. */

#include "harness.h"

#include <libpq-fe.h>

static const char *postgresql_execute(void *connection, const char *statement) {
        PGresult *result = PQexec(connection, statement);
        bool failed = PQresultStatus(result) == PGRES_FATAL_ERROR;

        PQclear(result);
        return failed ? PQerrorMessage(connection) : NULL;
}

static void *postgresql_connect(const char *url) {
        PGconn *connection = PQconnectdb(url);

        if (postgresql_execute(connection, "SET client_min_messages = error; SET client_encoding = 'UTF8'"))
                fail_msg("%s", PQerrorMessage(connection));
        return connection;
}

static void postgresql_disconnect(void *connection) {
        PQfinish(connection);
}

static const ValueSample postgresql_samples[] = {
        {"integer[]", "ARRAY[1, NULL]", KIND_OTHER, "{1,NULL}"},
        {"uuid",
         "'A0EEBC999C0B4EF8BB6D6BB9BD380A11'",
         KIND_OTHER,
         "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
         {.is_uuid = true}},
        {"text", "E'\\t\\\\N\\n鉛筆'", KIND_TEXT, "\t\\N\n鉛筆"},
        {"varchar(7)", "''", KIND_TEXT, "", {.length = 7}},
        {"boolean", "true", KIND_BOOLEAN, "t"},
        {"boolean", "false", KIND_BOOLEAN, "f"},
        {"smallint", "-12", KIND_INTEGER, "-12", {.precision = 16}},
        {"bigint", "-9223372036854775808", KIND_INTEGER, "-9223372036854775808", {.precision = 64}},
        {"oid", "4294967295", KIND_INTEGER, "4294967295", {.precision = 32, .is_unsigned = true}},
        {"real", "0.00000015", KIND_FLOAT, "1.5e-07", {.precision = 24}},
        {"float8", "0.1::float8 + 0.2", KIND_FLOAT, "0.30000000000000004", {.precision = 53}},
        {"float8", "'-0'", KIND_FLOAT, "-0", {.precision = 53}},
        {"float8", "'-inf'", KIND_FLOAT, "-Infinity", {.precision = 53}},
        {"numeric(10,2)", "12.5", KIND_DECIMAL, "12.50", {.precision = 10, .scale = 2}},
        {"numeric", "'nan'", KIND_DECIMAL, "NaN"},
        {"bytea", "'\\000\\377'", KIND_BYTES, "\\x00ff"},
        {"date", "'2026-02-03'", KIND_DATE, "2026-02-03"},
        {"date", "'12026-02-03'", KIND_DATE, "12026-02-03"},
        {"date", "'0044-03-15 BC'", KIND_DATE, "0044-03-15 BC"},
        {"time(3)", "'04:05:06.789'", KIND_TIME, "04:05:06.789", {.scale = 3}},
        {"timetz", "'04:05:06+05:30'", KIND_TIME, "04:05:06+05:30", {.scale = 6}},
        {"timestamp(3)", "'2026-02-03T04:05:06.789'", KIND_TIMESTAMP, "2026-02-03 04:05:06.789", {.scale = 3}},
        {"timestamp(0)", "'-infinity'", KIND_TIMESTAMP, "-infinity"},
        {"timestamptz", "'2026-02-03 06:05:06.789+02'", KIND_TIMESTAMPTZ, "2026-02-03 04:05:06.789+00", {.scale = 6}},
        {"timestamptz", "'0044-03-15 04:05:06+00 BC'", KIND_TIMESTAMPTZ, "0044-03-15 04:05:06+00 BC", {.scale = 6}},
        {"interval", "'1 year 2 months -3 days +04:05:06.7'", KIND_INTERVAL, "P1Y2M-3DT4H5M6.7S", {.scale = 6}},
        {"char(4)", "'ab'", KIND_PADDED_TEXT, "ab  ", {.length = 4}},
        {},
};

static Dialect postgresql = {
        .scheme = "postgresql:",
        .schema = "public",
        .connect = postgresql_connect,
        .execute = postgresql_execute,
        .disconnect = postgresql_disconnect,
        .samples = postgresql_samples,
        .drop_everything = "DROP SCHEMA public CASCADE; CREATE SCHEMA public",
        .log_whole_rows = "ALTER TABLE item REPLICA IDENTITY FULL",
        .rewrite_item = "ALTER TABLE item ALTER note TYPE varchar(20) USING upper(note)",
        .create_numbered = "CREATE TABLE numbered (id serial PRIMARY KEY, note text)",
        .create_withheld = "CREATE TABLE part (id integer PRIMARY KEY) PARTITION BY LIST (id);"
                           "CREATE TABLE part_1 PARTITION OF part FOR VALUES IN (1);"
                           "CREATE TABLE part_2 PARTITION OF part DEFAULT; INSERT INTO part VALUES (1)",
        .cause_withholding = "TRUNCATE part_1",
};
