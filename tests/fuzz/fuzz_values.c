/* Filters, a value's text on its way to each kind of destination, and what hde reads back from destinations and nodes.
 */

#include <math.h>
#include <sqlite3.h>
#include <time.h>

#include "apply/table_checkpoints.h"
#include "base/strv.h"
#include "bus/bus.h"
#include "change/json.h"
#include "change/value_equivalence.h"
#include "db/postgresql/money_text.h"
#include "db/postgresql/wire.h"
#include "fuzz.h"
#include "log/message.h"
#include "sink/postgresql/binary.h"
#include "sink/postgresql/driver.h"
#include "sink/sql/position.h"
#include "sink/sqlite/definition.h"
#include "sink/sqlite/driver.h"
#include "status/metrics.h"
#include "status/rates.h"
#include "status/ring_diagram.h"
#include "status/table.h"

/* A condition, the value of :v, and a value that each column has in turn. */
static bool run_filter(const Field *fields, size_t n_fields) {
        _cleanup_free_ char *opposite_text = xasprintf("NOT (%s)", fields[0].text);
        _cleanup_(filter_freep) Filter *filter = NULL, *opposite = NULL;
        _cleanup_(table_freep) Table *table = sample_table();
        _cleanup_(error_done) Error error = {};
        const FilterVariable variable = {"v", fields[1].text};
        const Value others[] = {
                value_of(fields[2].data, fields[2].size), {.state = VALUE_NULL}, {.state = VALUE_ABSENT}};
        Value row[N_KINDS];

        if (filter_new(fields[0].text, table, &variable, 1, &filter, &error) < 0) {
                must_explain(&error);
                return false;
        }
        must(filter_parse(fields[0].text, NULL, NULL, NULL) >= 0);
        (void) filter_new(opposite_text, table, &variable, 1, &opposite, NULL);

        for (size_t i = 0; i < N_KINDS; i++)
                FOREACH_ARRAY(other, others, ELEMENTSOF(others)) {
                        sample_row(row);
                        row[i] = *other;
                        must(filter_matches(filter, row) != 1 || !opposite || filter_matches(opposite, row) != 1);
                }
        return true;
}

static void seed_filter(Seeds *seeds) {
        SEED(seeds, "integer NOT BETWEEN 1 AND :v OR 0.5 < float OR boolean = TRUE", "7", "-0");
        SEED(seeds, "integer >= :v AND NOT (\"decimal\" IN (1.50, -2e3) OR float <> 'NaN') AND other IS NOT NULL",
             "-12", "1e400");
        SEED(seeds, "text LIKE 'c_f%\\%' OR padded = 'it''s' OR boolean OR text NOT LIKE :v", "%\u00e9%", "caf\u00e9%");
        SEED(seeds, "date < '2026-02-03' AND timestamp >= :v AND timestamptz <= '2026-02-03 04:05:06+09'",
             "2026-02-03T04:05", "0044-03-15 BC");
}

static void must_be_json(Buffer *b) {
        json_tokener *tokener = json_tokener_new();

        json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
        json_object_put(json_tokener_parse_ex(tokener, buffer_string(b), (int) b->size + 1));
        must(json_tokener_get_error(tokener) == json_tokener_success && !strchr(b->data, '\n') &&
             strlen(b->data) == b->size);
        json_tokener_free(tokener);
}

/* The C library is the judge of integers and days. */
static void must_mean_the_same(const char *type, const char *text, Cursor field) {
        size_t size = cursor_left(&field);
        struct tm day = {};

        if (streq(type, "smallint") || streq(type, "integer") || streq(type, "bigint")) {
                if (size == 0 || size > 8)
                        abort();

                int64_t number = (int64_t) (wire_integer(&field, size) << (64 - 8 * size)) >> (64 - 8 * size);

                errno = 0;
                must(strtoll(text, NULL, 10) == number && errno == 0);
        }
        if (streq(type, "date") && !strstr(text, "infinity")) {
                must(strptime(text, "%Y-%m-%d", &day));
                must(timegm(&day) ==
                     (int32_t) wire_integer(&field, 4) * INT64_C(86400) + (int64_t) (PG_EPOCH_USEC / USEC_PER_SEC));
        }
}

static void encode_for_copy(const Field *field) {
        static const char *const types[] = {"bigint",
                                            "boolean",
                                            "bytea",
                                            "date",
                                            "double precision",
                                            "integer",
                                            "jsonb",
                                            "numeric",
                                            "real",
                                            "smallint",
                                            "text",
                                            "timestamp with time zone",
                                            "timestamp without time zone",
                                            "uuid"};
        const Value value = value_of(field->data, field->size);

        FOREACH_ARRAY(type, types, ELEMENTSOF(types)) {
                _cleanup_(buffer_done) Buffer b = {};

                if (!pg_encoder_find(*type)(&value, &b))
                        continue;

                /* With another length, the server would take bytes of the value for further fields and rows. */
                Cursor c = cursor_of(b.data, b.size);
                uint64_t size = wire_integer(&c, 4);
                must(size == cursor_left(&c));
                must_mean_the_same(*type, field->text, c);
        }
}

static void bind_for_sqlite(const Value *value) {
        static SqliteSink sink;
        static sqlite3_stmt *statement;
        _cleanup_(table_freep) Table *table = sample_table();
        Affinity affinities[N_KINDS];

        if (!statement) {
                sink.base.spec =
                        (SinkSpec){fuzz_state()->config, fuzz_state()->server, fuzz_state()->config->destinations};
                must(sqlite3_open(":memory:", &sink.db) == SQLITE_OK &&
                     sqlite3_prepare_v2(sink.db, "SELECT ?", -1, &statement, NULL) == SQLITE_OK);
        }

        const SqliteTable t = {.sql = {.table = table, .server = "shop", .destination = "edge"},
                               .name = "item",
                               .affinities = affinities,
                               .rowid = -1};
        for (size_t i = 0; i < N_KINDS; i++) {
                _cleanup_(error_done) Error error = {};

                affinities[i] = (i + value->size) % (AFFINITY_REAL + 1);
                if (sqlite_bind_value(&sink, &t, statement, 1, &(SqlParameter){.column = i, .value = value}, &error) <
                    0)
                        must_explain(&error);
        }
        sqlite3_clear_bindings(statement);
}

static bool run_value(const Field *fields, size_t n_fields) {
        const Value value = value_of(fields->data, fields->size);
        _cleanup_(buffer_done) Buffer b = {};

        text_put_printable(&b, value.data, value.size);
        must(utf8_is_valid(buffer_string(&b), b.size) && strcspn(b.data, "\n\r\x1b") == b.size);
        encode_for_copy(fields);
        bind_for_sqlite(&value);
        if (!utf8_is_valid(value.data, value.size))
                return false;

        for (ValueKind kind = 0; kind < N_KINDS; kind++) {
                b.size = 0;
                json_put_value(&b, kind, &value);
                must_be_json(&b);
        }
        return true;
}

static void seed_value(Seeds *seeds) {
        FOREACH_ARRAY(value, sample_values, N_KINDS)
                SEED(seeds, *value);
        SEED(seeds, "-9223372036854775808");
        SEED(seeds, "2026-02-03 04:05:06.000001+00");
        SEED(seeds, "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11");
}

/* The format of a destination's checkpoints, and the text of one. Once what is accepted has been stored, a commit must
 * find nothing more to change. */
static bool run_checkpoints(const Field *fields, size_t n_fields) {
        _cleanup_(stored_checkpoints_done) StoredCheckpoints stored = {xstrdup(fields[0].text)}, changes = {};
        _cleanup_(checkpoints_done) TableCheckpoints checkpoints = {};

        stored_checkpoints_add(&stored, 7, 0, xstrdup(fields[1].text));
        if (checkpoints_load(&checkpoints, &stored) < 0)
                return false;
        changes = checkpoints_diff(&checkpoints, &stored);
        stored_checkpoints_apply(&stored, &changes);
        stored_checkpoints_done(&changes);

        must(checkpoints_load(&checkpoints, &stored) == 0 && !checkpoints.dirty);
        changes = checkpoints_diff(&checkpoints, &stored);
        must(!changes.format && changes.n_entries == 0);
        return true;
}

static void seed_checkpoints(Seeds *seeds) {
        _cleanup_(checkpoints_done) TableCheckpoints checkpoints = {};

        *checkpoints_change(&checkpoints, 7) =
                (TableCheckpoint){7, TABLE_TO_COPY, .table = sample_table(), .substitute_name = xstrdup("t_1"),
                                  .dropped_columns = strv_copy((char *[]){"gone", NULL})};

        _cleanup_(stored_checkpoints_done) StoredCheckpoints stored =
                checkpoints_diff(&checkpoints, &(StoredCheckpoints){});
        SEED(seeds, stored.format, stored.entries[0].text);

        TableCheckpoint *entry = checkpoints_change(&checkpoints, 7);
        entry->state = TABLE_COPYING;
        entry->ranges = copy_ranges_new(entry->table->columns[0].id, (char *[]){"10", "20", NULL}, true);
        stored_checkpoints_done(&stored);
        stored = checkpoints_diff(&checkpoints, &(StoredCheckpoints){});
        SEED(seeds, stored.format, stored.entries[0].text);
        SEED(seeds, "[[8,1,2,3,0,\"d\",\"s\",\"t\",null,3,[[1,\"id\",\"int\",1,1]],[[2,\"g\",\"int\",5]],[\"gone\"]]]",
             "");
}

/* A row of a destination's position table: destination, init_id (NULL if empty), position and tables. What is accepted
 * must be spelled as the next commit will search for it. */
static bool run_position(const Field *fields, size_t n_fields) {
        const char *row[] = {fields[0].text, fields[1].size > 0 ? fields[1].text : NULL, fields[2].text,
                             fields[3].text};
        const SampleState *s = fuzz_state();
        const Sink sink = {.spec = {s->config, s->server, s->config->destinations}};
        _cleanup_(progress_done) Progress progress = {};
        _cleanup_(error_done) Error error = {};
        SqlPositionParameters next;

        if (sql_position_parse_row(&sink, row, &progress, &error) < 0) {
                must_explain(&error);
                return false;
        }
        if (progress.tables.n_entries > 0) {
                sql_checkpoint_parameters(&sink, progress.tables.entries, false, &next);
                must(streq(next.key, row[0]));
        } else if (progress.tables.format) {
                sql_position_parameters(&sink, &(SqlClaim){.position = progress.position}, &progress, &next);
                must(streq(next.previous.s, row[2]));
        }
        return true;
}

static void seed_position(Seeds *seeds) {
        _cleanup_free_ char *key = xasprintf("%s/16384", fuzz_state()->config->destinations->name);

        SEED(seeds, "edge", "000102030405060708090a0b0c0d0e0f", "27439048", "format 2");
        SEED(seeds, "edge", "", "-9223372036854775808", "[]");
        SEED(seeds, key, "", "27439048", "text");
}

/* Two values as hdectl verify compares them. The C library is the judge of numbers. */
static bool run_equivalence(const Field *fields, size_t n_fields) {
        const Value a = value_of(fields[0].data, fields[0].size), b = value_of(fields[1].data, fields[1].size);
        bool same = a.size == b.size && memcmp(a.data, b.data, a.size) == 0, alike = false;

        for (Equivalence equivalence = 0; equivalence < N_EQUIVALENCES; equivalence++) {
                bool holds = equivalence_holds(equivalence, &a, &b);
                double x = strtod(fields[0].text, NULL), y = strtod(fields[1].text, NULL);

                must(holds || !same);
                must(!holds || !islessgreater(x, y));
                alike |= holds;
        }
        return alike;
}

static void seed_equivalence(Seeds *seeds) {
        SEED(seeds, "-001.50", "-15e-1");
        SEED(seeds, "a", "a  ");
}

/* A value with amounts, and a field whose length is the number of decimal places. Once it has PostgreSQL's spelling, it
 * must come back the same from its amounts. */
static bool run_money(const Field *fields, size_t n_fields) {
        static const char *const layouts[] = {"$", "[$", "(-$[$)", "[(-$)", "<$", "{<$"};
        const Value value = value_of(fields[0].data, fields[0].size);
        unsigned digits = fields[1].size % (MONEY_DIGITS_MAX + 1);
        const MoneyConversion to_stored = {false, digits}, to_amounts = {true, digits, digits};
        bool accepted = false;

        FOREACH_ARRAY(layout, layouts, ELEMENTSOF(layouts)) {
                _cleanup_(buffer_done) Buffer stored = {}, amounts = {}, again = {};

                (void) money_convert(&to_amounts, *layout, &value, &amounts);
                amounts.size = 0;
                if (!money_convert(&to_stored, *layout, &value, &stored))
                        continue;

                Value first = value_of(stored.data, stored.size);
                must(money_convert(&to_amounts, *layout, &first, &amounts));
                Value second = value_of(amounts.data, amounts.size);
                must(money_convert(&to_stored, *layout, &second, &again));
                must(again.size == stored.size && memcmp(again.data, stored.data, again.size) == 0);
                accepted = true;
        }
        return accepted;
}

static void seed_money(Seeds *seeds) {
        SEED(seeds, "-92233720368547758.08", "12");
        SEED(seeds, "[0:1]={1234,NULL}", "");
        SEED(seeds, "(\"a \"\"b\",1234.5,\"{1,2}\")", "123");
        SEED(seeds, "{[1,2000),(3000,)}", "");
}

/* The names of two types, as PostgreSQL's catalogues give them. */
static bool run_types(const Field *fields, size_t n_fields) {
        return pg_type_holds_all_of(fields[0].text, fields[1].text);
}

static void seed_types(Seeds *seeds) {
        SEED(seeds, "numeric(12,2)[]", "numeric(10,2)[]");
        SEED(seeds, "timestamp with time zone", "timestamp(3) with time zone");
}

/* Compiles it and no more. */
static bool sqlite_accepts(const char *sql) {
        static sqlite3 *db;
        sqlite3_stmt *statement = NULL;
        const char *rest = "";

        must(db || sqlite3_open(":memory:", &db) == SQLITE_OK);
        int r = sqlite3_prepare_v2(db, sql, -1, &statement, &rest);
        sqlite3_finalize(statement);
        return r == SQLITE_OK && !*rest;
}

/* What follows the opening bracket of a CREATE TABLE, the name of a column, and the edits, a byte each. */
static bool run_definition(const Field *fields, size_t n_fields) {
        _cleanup_free_ char *sql = xasprintf("CREATE TABLE t (%s", fields[0].text);
        _cleanup_(sqlite_definition_done) SqliteDefinition d = {};
        char *key[] = {fields[1].text, NULL};

        if (!sqlite_accepts(sql))
                return false;
        sqlite_definition_parse(&d, sql);

        _cleanup_free_ char *body = sqlite_definition_body(&d), *again = xasprintf("CREATE TABLE t %s", body);
        must(sqlite_accepts(again));

        FOREACH_ARRAY(edit, fields[2].data, MIN(fields[2].size, 4U))
                if (*edit % 4 == 0)
                        (void) sqlite_definition_relax(&d, key[0]);
                else if (*edit % 4 == 1)
                        (void) sqlite_definition_require(&d, key[0]);
                else if (*edit % 4 == 2)
                        (void) sqlite_definition_retype(&d, key[0], "TEXT");
                else if (sqlite_definition_has_key(&d, key))
                        must(sqlite_definition_drop_key(&d, key));

        sqlite_definition_add_key(&d, fields[3].size > 0 ? key : NULL, !sqlite_definition_has_primary_key(&d));
        free(sqlite_definition_body(&d));
        return true;
}

static void seed_definition(Seeds *seeds) {
        SEED(seeds, "a INTEGER CONSTRAINT k PRIMARY KEY ASC ON CONFLICT ABORT AUTOINCREMENT NOT NULL, b)", "a", "3210",
             "+");
        SEED(seeds,
             "\"a\"\"\" NUMERIC(1, 2) /* c */ NOT NULL DEFAULT 'x', [b] TEXT GENERATED ALWAYS AS (1) STORED UNIQUE, -- d\n"
             " CONSTRAINT k PRIMARY KEY (`a\"` COLLATE NOCASE), CHECK (b IS NOT NULL)) WITHOUT ROWID",
             "a\"", "0123");
}

/* The status of a node on another machine. */
static bool run_status(const Field *fields, size_t n_fields) {
        _cleanup_(buffer_done) Buffer out = {};
        _cleanup_(rates_done) Rates rates = {};

        for (size_t i = 0; i < MIN(n_fields, 2U); i++) {
                _cleanup_json_ json_object *status = json_tokener_parse(fields[i].text);

                if (!json_object_is_type(status, json_type_object))
                        return false;
                rates_add(&rates, status);
                (void) status_json_is_healthy(status);
                status_table_put(&out, status, i > 0);
                ring_diagram_put(&out, status, 80);
                status_metrics_put(&out, status);
        }
        return true;
}

static void seed_status(Seeds *seeds) {
        const SampleState *s = fuzz_state();
        _cleanup_(status_reader_freep) StatusReader *reader = status_reader_new(s->config);
        _cleanup_json_ json_object *status = status_json_new();

        status_json_add(status, status_json_node(reader, s->config, s->server->node, &(Target){}));
        _cleanup_free_ char *text = xstrdup(status_json_text(status, false));
        SEED(seeds, text, text);
}

/* The errors with which such a node answers an order. */
static bool run_answer(const Field *fields, size_t n_fields) {
        _cleanup_(error_list_done) ErrorList problems = {};

        bus_add_problems(&problems, &SD_BUS_ERROR_MAKE_CONST(BUS_ERROR_FAILED, fields->text), "node west");
        FOREACH_ARRAY(problem, problems.errors, problems.n_errors) {
                _cleanup_free_ char *line = error_to_line(problem, true);

                must(problem->code != MSG_NONE && utf8_is_valid(line, strlen(line)) && !strpbrk(line, "\n\r\x1b"));
        }
        return problems.n_errors > 0 && problems.errors->code != MSG_COMMAND_FAILED;
}

static void seed_answer(Seeds *seeds) {
        SEED(seeds, "KFRB00713-E The prep file is old.\nAnd something else.");
}

const FuzzPart fuzz_parts[] = {
        {run_filter, seed_filter},
        {run_value, seed_value},
        {run_checkpoints, seed_checkpoints},
        {run_definition, seed_definition},
        {run_status, seed_status},
        {run_position, seed_position},
        {run_equivalence, seed_equivalence},
        {run_types, seed_types},
        {run_answer, seed_answer},
        {run_money, seed_money},
        {},
};
