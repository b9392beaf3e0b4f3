#pragma once

/* A sink, and beside it a plain connection to the same database through which a test arranges and observes. */

#include "fixture.h"

#include <libpq-fe.h>
#include <sqlite3.h>
#include <stdio.h>
#include <unistd.h>

#include "base/strv.h"
#include "change/sql_type.h"
#include "sink/postgresql/driver.h"
#include "sink/sqlite/driver.h"

#define URL_VARIABLE "HDE_TEST_POSTGRESQL_URL"

static const sd_id128_t init_id = {.qwords = {1, 2}};
static const char ABSENT[] = "(absent)";

typedef struct Harness {
        void *folder;
        char *path;
        char *role; /* a PostgreSQL user without rights */
        Config config;
        ServerConfig server;
        DestinationConfig destination;

        PGconn *postgresql;
        sqlite3 *sqlite;

        Sink *sink;
        Table *table;
        const char *origin;
        SinkTable *prepared;
        Position position;
        Error error;
        Buffer answer;
} Harness;

static int add_row(void *userdata, int n, char **values, char **names) {
        Buffer *b = userdata;

        buffer_puts(b, b->size > 0 ? ";" : "");
        for (int i = 0; i < n; i++)
                buffer_printf(b, "%s%s", i > 0 ? "|" : "", values[i] ? values[i] : "NULL");
        return 0;
}

/* Gives the rows as "1|a;2|NULL". */
_printf_(2, 3) static const char *sql(Harness *h, const char *format, ...) {
        _cleanup_free_ char *text = NULL;
        va_list ap;

        va_start(ap, format);
        text = xvasprintf(format, ap);
        va_end(ap);
        buffer_reset(&h->answer);

        if (!h->postgresql) {
                if (!h->sqlite)
                        assert_int_equal(sqlite3_open(h->path, &h->sqlite), SQLITE_OK);
                if (sqlite3_exec(h->sqlite, text, add_row, &h->answer, NULL) != SQLITE_OK)
                        fail_msg("%s: %s", text, sqlite3_errmsg(h->sqlite));
                return buffer_string(&h->answer);
        }

        PGresult *result = PQexec(h->postgresql, text);
        _cleanup_free_ char **values = xnew0(char *, PQnfields(result));

        if (PQresultStatus(result) == PGRES_FATAL_ERROR)
                fail_msg("%s: %s", text, PQerrorMessage(h->postgresql));
        for (int row = 0; row < PQntuples(result); row++) {
                for (int i = 0; i < PQnfields(result); i++)
                        values[i] = PQgetisnull(result, row, i) ? NULL : PQgetvalue(result, row, i);
                add_row(&h->answer, PQnfields(result), values, NULL);
        }
        PQclear(result);
        return buffer_string(&h->answer);
}

#define assert_rows(h, query, expected) assert_string_equal(sql((h), "%s", (query)), (expected))

#define assert_ok(h, call)                                                                                           \
        do {                                                                                                         \
                int r_ = (call);                                                                                     \
                if (r_ < 0)                                                                                          \
                        fail_msg("%s gave %d: %s %s", #call, r_, (h)->error.message ?: "", (h)->error.detail ?: ""); \
        } while (0)

#define assert_refused(h, call, expected_code, in_message, in_hint) \
        do {                                                        \
                assert_true((call) < 0);                            \
                assert_contains((h)->error.message, (in_message));  \
                assert_int_equal((h)->error.code, (expected_code)); \
                assert_contains((h)->error.hint, (in_hint));        \
        } while (0)

static int open_sink(Harness *h, bool read_only, Sink **ret) {
        SinkSpec spec = {&h->config, &h->server, &h->destination, "shop", NULL, read_only};

        return sink_find(&h->destination.endpoint, NULL)->open(&spec, ret, &h->error);
}

static inline bool is_far(const Harness *h) {
        return streq(h->destination.endpoint.scheme, "hde");
}

static void release_table(Harness *h) {
        if (h->prepared)
                h->prepared = h->sink->ops->close_table(h->sink, h->prepared);
}

static void close_sink(Harness *h) {
        release_table(h);
        h->sink = sink_free(h->sink);
}

static void look(Harness *h) {
        close_sink(h);
        assert_ok(h, open_sink(h, true, &h->sink));
}

/* Returns the position that is stored. */
static Position start(Harness *h) {
        _cleanup_(progress_done) Progress progress = {};

        close_sink(h);
        assert_ok(h, open_sink(h, false, &h->sink));
        assert_ok(h, h->sink->ops->progress(h->sink, PROGRESS_CLAIM, &progress, &h->error));
        return progress.position;
}

#define KEY(n, t, k) \
        { .name = (n), .type = (t), .kind = (k), .not_null = true, .key = 1 }
#define COLUMN(n, t, k) \
        { .name = (n), .type = (t), .kind = (k) }
#define ID KEY("id", "integer", KIND_INTEGER)
#define TEXT(n) COLUMN(n, "text", KIND_TEXT)

static void add_column(Harness *h, Column column) {
        column.id = (uint32_t) h->table->n_columns + 1;
        column.details = sql_type_details(column.type);
        table_add_column(h->table, &column);
        h->table->identity = h->table->n_keys > 0 ? IDENTITY_KEY : IDENTITY_FULL;
}

static void define_table(Harness *h, const char *name, const Column *columns) {
        release_table(h);
        table_free(h->table);
        h->table = table_new(1, "postgresql", "public", name);
        for (; columns->name; columns++)
                add_column(h, *columns);
}
#define define(h, name, ...) define_table((h), (name), (const Column[]){__VA_ARGS__, {}})

static void add_derived(Harness *h, const char *name, const char *expression, uint32_t id) {
        *ARRAY_ADD(h->table->derived, h->table->n_derived) =
                (DerivedColumn){xstrdup(name), xstrdup("integer"), xstrdup(expression), id};
}

static int prepare(Harness *h, bool create) {
        if (!h->sink)
                start(h);
        release_table(h);
        return h->sink->ops->open_table(h->sink, &(SinkTableSpec){h->table, h->origin},
                                        create ? OPEN_OR_CREATE : OPEN_EXISTING, &h->prepared, &h->error);
}

static int inspect(Harness *h) {
        if (!h->sink)
                look(h);
        return h->sink->ops->inspect(h->sink, &(SinkTableSpec){h->table, h->origin}, init_id, &h->error);
}

#define ROW(...) ((const char *const[]){__VA_ARGS__})

static Value *values_of(const Harness *h, const char *const *row) {
        Value *values = row ? xnew0(Value, h->table->n_columns) : NULL;

        for (size_t i = 0; row && i < h->table->n_columns; i++)
                if (row[i]) /* NOLINT(clang-analyzer-core.uninitialized.Branch): it has a value for each column */
                        values[i] =
                                row[i] == ABSENT ? (Value){.state = VALUE_ABSENT} : value_of(row[i], strlen(row[i]));
        return values;
}

static int write_only(Harness *h, Operation op, const char *const *before, const char *const *after) {
        _cleanup_free_ Value *old = values_of(h, before), *new = values_of(h, after);
        Change change = {.op = op, .table = h->table, .before = old, .after = new};

        if (!h->prepared)
                assert_ok(h, prepare(h, true));
        return sink_write_change(h->sink, h->prepared, &change, &h->error);
}

static int apply(Harness *h, Operation op, const char *const *before, const char *const *after) {
        int r = write_only(h, op, before, after);

        return r < 0 ? r : h->sink->ops->flush(h->sink, &h->error);
}
#define insert(h, ...) apply((h), OP_INSERT, NULL, ROW(__VA_ARGS__))
#define update(h, ...) apply((h), OP_UPDATE, NULL, ROW(__VA_ARGS__))
#define erase(h, ...) apply((h), OP_DELETE, ROW(__VA_ARGS__), NULL)

static int try_commit(Harness *h) {
        return sink_commit_and_wait(h->sink, &(Progress){init_id, ++h->position}, &h->error);
}

static void commit(Harness *h) {
        assert_ok(h, try_commit(h));
}

#define CHECKPOINTS(...)                                                   \
        ((StoredCheckpoints){.entries = (StoredCheckpoint[]){__VA_ARGS__}, \
                             .n_entries = ELEMENTSOF(((StoredCheckpoint[]){__VA_ARGS__}))})

static int commit_checkpoints(Harness *h, Sink *sink, Position position, StoredCheckpoints changes) {
        return sink_commit_and_wait(sink, &(Progress){init_id, position, changes}, &h->error);
}

/* Gives the progress as "POSITION ID=TEXT ID=TEXT". */
static const char *describe_progress(Harness *h, const Progress *progress) {
        buffer_reset(&h->answer);
        buffer_printf(&h->answer, "%" PRIu64, progress->position);
        FOREACH_ARRAY(entry, progress->tables.entries, progress->tables.n_entries)
                buffer_printf(&h->answer, " %" PRIu64 "=%s", entry->id, entry->text);
        return buffer_string(&h->answer);
}

static const char *stored_progress(Harness *h) {
        _cleanup_(progress_done) Progress progress = {};
        _cleanup_(sink_freep) Sink *reader = NULL;

        assert_ok(h, open_sink(h, true, &reader));
        assert_ok(h, reader->ops->progress(reader, PROGRESS_READ, &progress, &h->error));
        return describe_progress(h, &progress);
}

/* Opens another connection that shares the claim of h->sink. */
static Sink *join_claim(Harness *h) {
        Sink *sink = NULL;

        assert_ok(h, open_sink(h, false, &sink));
        assert_ok(h, sink->ops->join(sink, h->sink->claim_id, &h->error));
        return sink;
}

static void rollback(Harness *h) {
        h->sink->ops->rollback(h->sink);
        release_table(h);
}

static Harness *harness_new(const char *scheme, const char *url) {
        Harness *h = xnew0(Harness, 1);

        assert_int_equal(folder_setup(&h->folder), 0);
        h->path = xasprintf("%s/edge.db", (char *) h->folder);
        h->config = (Config){.hdeid = "00", .state_folder = h->folder};
        h->server.name = "shop";
        h->destination = (DestinationConfig){
                .name = "edge",
                .endpoint = {.name = "edge", .location = "hde.conf:1", .scheme = (char *) scheme, .url = xstrdup(url)},
        };
        return h;
}

static int sqlite_setup(void **state) {
        *state = harness_new("sqlite", "sqlite:edge.db");
        return 0;
}

static int postgresql_setup(void **state) {
        Harness *h = *state = harness_new("postgresql", getenv(URL_VARIABLE));

        h->postgresql = PQconnectdb(getenv(URL_VARIABLE));
        h->role = xasprintf("hde_sinks_%d", (int) getpid());
        sql(h, "SET client_min_messages = error; SET client_encoding = 'UTF8'; CREATE ROLE %s", h->role);
        return 0;
}

static int harness_teardown(void **state) {
        _cleanup_free_ Harness *h = *state;

        close_sink(h);
        if (h->postgresql)
                sql(h,
                    "ROLLBACK; DROP SCHEMA IF EXISTS public, hde, other CASCADE; CREATE SCHEMA public;"
                    "DROP OWNED BY %s; DROP ROLE %s",
                    h->role, h->role);
        PQfinish(h->postgresql);
        sqlite3_close(h->sqlite);
        table_free(h->table);
        error_done(&h->error);
        buffer_done(&h->answer);
        free(h->destination.endpoint.url);
        free(h->role);
        free(h->path);
        return folder_teardown(&h->folder);
}
