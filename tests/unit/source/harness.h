#pragma once

/* A source, and beside it a plain connection to the same database through which a test writes. The harness plays the
 * extractor: it prepares the tables, reads the stream, and answers doubts. It checks in every test what source/source.h
 * promises of each event. All that it knows of one database is in a Dialect. */

#include "fixture.h"

#include <pthread.h>

#include "base/file.h"
#include "base/map.h"
#include "base/strv.h"
#include "base/wait.h"
#include "schema/diff.h"
#include "schema/prepare.h"

/* A test that waits this long for an event fails. */
#define PATIENCE_USEC (60 * USEC_PER_SEC)
#define RELEASE_INTERVAL_USEC (USEC_PER_SEC / 10)

typedef struct ValueSample {
        const char *type;    /* for CREATE TABLE */
        const char *literal; /* for INSERT */
        ValueKind kind;
        const char *text; /* as change/table.h spells it */
        TypeDetails details;
} ValueSample;

typedef struct Dialect {
        const char *scheme;    /* how its urls begin */
        const char *url;       /* of an empty scratch database */
        const char *other_url; /* of another one */
        const char *schema;    /* the one that CREATE TABLE uses */

        void *(*connect)(const char *url);
        /* Returns NULL, or the database's error. Runs in other threads too, so it must not fail the test itself. */
        const char *(*execute)(void *connection, const char *statement);
        void (*disconnect)(void *connection);

        const ValueSample *samples; /* ends with one that has no type */

        /* The contract's own statements are standard SQL. These are the ones that differ between databases. */
        const char *drop_everything;
        const char *log_whole_rows;    /* gives the table `item` IDENTITY_FULL */
        const char *rewrite_item;      /* changes the values of item.note, without a change in the log */
        const char *create_numbered;   /* a table `numbered`, whose column `id` a sequence fills from 1 */
        const char *create_withheld;   /* a table `part`, with a row; NULL if the driver never withholds a change */
        const char *cause_withholding; /* one transaction on `part`, whose changes cannot be delivered */
} Dialect;

/* A place from which reading can resume. */
typedef struct Bookmark {
        Position position;
        ResumeToken token;
        size_t offset;    /* how much of the transcript comes before it */
        size_t n_changes; /* how many changes of the transcript come before it */
} Bookmark;

typedef struct Harness {
        const Dialect *dialect;
        void *folder;
        Config *config;
        void *connection, *second_connection;
        pthread_t writer; /* uses the second connection while `writing` is set */
        atomic_bool writing;

        Source *source;
        Source *snapshot;
        Prep *prep;
        const PrepServer *known;
        Catalogue catalogue;

        bool reading;
        bool with_marks;
        Position released;
        SourceEvent event;
        bool in_transaction;
        Transaction transaction;
        Position position;
        ResumeToken token;
        Map definitions; /* a copy of each definition that has come with a change, by its address */

        /* What the stream has given, without its empty transactions. It reads
         * "[insert item id=1 note=a, truncate item][gap item, defined item id note, revision]". */
        Buffer transcript;
        bool has_entries; /* the open transaction is in the transcript */
        size_t n_changes;
        Bookmark origin;   /* what provision() gave */
        Bookmark *commits; /* one for each transaction in the transcript */
        size_t n_commits;
        const Table *changed; /* the definition of the last change */
        Table *defined;       /* that of the last SCHEMA_DEFINED */
        Position gap_since;   /* that of the last SCHEMA_GAP */
        uint64_t revision;    /* the last one on a commit */
        Position announced;   /* the position of that commit */
        HistoryMark mark;     /* the last one */

        Buffer rows;
        Error error;
} Harness;

#define assert_ok(h, call)                                                                                           \
        do {                                                                                                         \
                int r_ = (call);                                                                                     \
                if (r_ < 0)                                                                                          \
                        fail_msg("%s gave %d: %s %s", #call, r_, (h)->error.message ?: "", (h)->error.detail ?: ""); \
        } while (0)

#define assert_mismatch(h, call)                                          \
        do {                                                              \
                assert_true((call) < 0);                                  \
                assert_int_equal((h)->error.code, MSG_SOURCE_MISMATCH);   \
                assert_contains((h)->error.hint, "hdectl reattach shop"); \
                error_done(&(h)->error);                                  \
        } while (0)

static void execute_all(const Harness *h, void *connection, const char *const *statements) {
        for (; *statements; statements++) {
                const char *failure = h->dialect->execute(connection, *statements);

                if (failure)
                        fail_msg("%s: %s", *statements, failure);
        }
}
/* Each statement commits, unless it follows a BEGIN. */
#define sql(h, ...) execute_all((h), (h)->connection, (const char *const[]){__VA_ARGS__, NULL})
#define second_sql(h, ...) execute_all((h), second_connection(h), (const char *const[]){__VA_ARGS__, NULL})

static void *second_connection(Harness *h) {
        if (!h->second_connection)
                h->second_connection = h->dialect->connect(h->dialect->url);
        return h->second_connection;
}

static void stop_writer(Harness *h) {
        void *failure = NULL;

        if (atomic_exchange(&h->writing, false))
                assert_int_equal(pthread_join(h->writer, &failure), 0);
        if (failure)
                fail_msg("The writer has failed: %s", (const char *) failure);
}

/* Returns NULL if SOURCE has no such table. The result is valid until the next call. */
static const SourceTable *describe(Harness *h, Source *source, const char *name) {
        catalogue_done(&h->catalogue);
        assert_ok(h, source->ops->describe(source, (char *[]){(char *) h->dialect->schema, NULL}, &h->catalogue,
                                           &h->error));

        for (size_t i = 1; i < h->catalogue.n_tables; i++)
                assert_true(h->catalogue.tables[i - 1].table->id < h->catalogue.tables[i].table->id);
        FOREACH_ARRAY(t, h->catalogue.tables, h->catalogue.n_tables)
                if (streq(t->table->name, name))
                        return t;
        return NULL;
}

static PrepTable *known_table(const Harness *h, const char *name) {
        FOREACH_ARRAY(t, h->known->tables, h->known->n_tables)
                if (streq(t->table->name, name))
                        return t;
        fail_msg("Table %s is not prepared", name);
        abort();
}

/* Does what hdeprep does, and the first time provisions the source too. Does not tell the driver. Returns the earlier
 * prep file, which the driver may still borrow. */
static Prep *write_prep(Harness *h) {
        _cleanup_(preparation_done) Preparation p = {};
        _cleanup_(error_list_done) ErrorList problems = {};
        Prep *earlier = h->prep, *prep = NULL;

        assert_ok(h, table_selection_describe(h->config, h->source, NULL, &p.catalogue, &h->error));
        assert_int_equal(table_selection_compile(h->config, h->source, &p.catalogue, &(SelectionOptions){}, &p.tables,
                                                 &problems),
                         0);

        p.source = h->source;
        assert_ok(h, prepare_publish(&p, NULL, &h->error));
        if (!earlier)
                assert_ok(h, h->source->ops->provision(h->source, &h->origin.position, &h->origin.token, &h->error));
        assert_ok(h, prepare_load(h->config, &prep, &h->error));
        assert_ok(h, prepare_finish(&p, prep, /* afresh= */ !earlier, /* init_usec= */ 1, &h->error));
        assert_ok(h, prep_save(h->config, prep, &h->error));
        p.source = NULL;

        h->prep = prep;
        h->known = prep_server(prep, "shop");
        return earlier;
}

/* Prepares the tables as they are now, and passes them to expect(). */
static void prepare(Harness *h) {
        _cleanup_(prep_freep) Prep *earlier = write_prep(h);

        h->source->ops->expect(h->source, h->known);
}

static SourceLog head(Harness *h, bool settled, Position after) {
        SourceLog log = {};

        assert_ok(h, h->source->ops->head(h->source, settled, after, &log, &h->error));
        return log;
}

static void stop(Harness *h) {
        if (h->reading)
                h->source->ops->stop(h->source);
        h->reading = h->in_transaction = h->has_entries = false;
}

/* Returns the position after which the stream begins. */
static Position start_at(Harness *h, const ResumeToken *token, SourceStart start) {
        Position asked = start.replay;

        stop(h);
        if (token != &h->token)
                resume_token_set(&h->token, token->data, token->size);
        assert_ok(h, h->source->ops->start(h->source, &h->token, &start, &h->error));
        assert_in_range(start.replay, asked, start.after);

        h->reading = true;
        return h->position = start.replay;
}

/* REVISION is the one up to which the caller claims to have the schema events. */
static void resume(Harness *h, const Bookmark *at, uint64_t revision) {
        (void) start_at(h, &at->token, (SourceStart){at->position, at->position, h->with_marks, revision});
}

/* Prepares the tables that exist, and starts reading. */
static void start(Harness *h) {
        prepare(h);
        resume(h, &h->origin, h->known->revision);
}

static void close_source(Harness *h) {
        stop(h);
        FOREACH_ARRAY(entry, h->definitions.entries, h->definitions.n_entries)
                table_free(entry->value);
        map_done(&h->definitions);
        h->changed = NULL;
        h->source = source_free(h->source);
}

static void reconnect(Harness *h) {
        close_source(h);
        assert_ok(h, source_open(h->config->servers, &h->source, &h->error));
        h->source->room_bytes = GIB;
        h->source->n_destinations = 1;
        if (h->known)
                h->source->ops->expect(h->source, h->known);
}

static void put_row(Buffer *out, const Table *table, const Value *row) {
        for (size_t i = 0; i < table->n_columns; i++)
                if (row[i].state == VALUE_PRESENT)
                        buffer_printf(out, " %s=%.*s", table->columns[i].name, (int) row[i].size, row[i].data);
                else if (row[i].state == VALUE_NULL)
                        buffer_printf(out, " %s=NULL", table->columns[i].name);
}

static Buffer *add_entry(Harness *h, const char *text) {
        assert_true(h->in_transaction);
        buffer_printf(&h->transcript, "%s%s", h->has_entries ? ", " : "[", text);
        h->has_entries = true;
        return &h->transcript;
}

static void assert_same_definition(const Table *a, const Table *b) {
        _cleanup_(buffer_done) Buffer x = {}, y = {};

        table_encode(a, &x);
        table_encode(b, &y);
        assert_int_equal(x.size, y.size);
        assert_memory_equal(x.data, y.data, x.size);
}

/* The extractor recognises a definition by its address, so no address may be freed or stand for two. */
static void check_addresses(Harness *h, const Table *table) {
        if (!map_get(&h->definitions, (uintptr_t) table))
                map_put(&h->definitions, (uintptr_t) table, table_copy(table));
        assert_same_definition(table, map_get(&h->definitions, (uintptr_t) table));
        if (h->changed)
                assert_same_definition(h->changed, map_get(&h->definitions, (uintptr_t) h->changed));
}

static void record_change(Harness *h, const Change *change) {
        static const char *const names[] = {"insert", "update", "delete", "truncate"};

        assert_in_range(change->op, OP_INSERT, OP_TRUNCATE);
        assert_int_equal(change->transaction->id, h->transaction.id);
        assert_null(change->origin);
        if (change->table != h->changed)
                check_addresses(h, change->table);

        Buffer *out = add_entry(h, names[change->op]);
        buffer_printf(out, " %s", change->table->name);
        if (change->before)
                put_row(out, change->table, change->before);
        if (change->before && change->after)
                buffer_puts(out, " ->");
        if (change->after)
                put_row(out, change->table, change->after);
        h->changed = change->table;
        h->n_changes++;
}

static void record_schema_change(Harness *h, const Event *event) {
        static const char *const names[N_SCHEMA_CHANGE_KINDS] = {"defined", "dropped", "gap", "withheld"};
        const SchemaChange *schema = &event->schema;
        const PrepTable *t = prep_table_or_dropped(h->known, schema->table_id);

        assert_non_null(t);
        assert_in_range(schema->kind, 0, N_SCHEMA_CHANGE_KINDS - 1);
        assert_int_equal(event->change.transaction->id, h->transaction.id);

        Buffer *out = add_entry(h, names[schema->kind]);
        buffer_printf(out, " %s", (schema->kind == SCHEMA_DEFINED ? schema->table : t->table)->name);
        if (schema->kind == SCHEMA_GAP)
                h->gap_since = schema->since;
        if (schema->kind != SCHEMA_DEFINED)
                return;

        assert_int_equal(schema->table->id, schema->table_id);
        FOREACH_ARRAY(column, schema->table->columns, schema->table->n_columns)
                buffer_printf(out, " %s", column->name);
        table_free(h->defined);
        h->defined = table_copy(schema->table);
}

static void record_position(Harness *h, const SourceEvent *e) {
        assert_true(e->event.position >= h->position);
        h->position = e->event.position;
        if (!e->token)
                return;
        assert_true(e->token->size > 0);
        resume_token_set(&h->token, e->token->data, e->token->size);
}

static void record_commit(Harness *h, const SourceEvent *e) {
        assert_true(h->in_transaction);
        assert_true(e->event.position >= h->transaction.position);
        record_position(h, e);

        if (e->schema_revision > 0) {
                assert_true(h->known && e->schema_revision <= h->known->revision);
                (void) add_entry(h, "revision");
                h->revision = e->schema_revision;
                h->announced = h->position;
        }
        if (h->has_entries) {
                Bookmark *commit = ARRAY_ADD(h->commits, h->n_commits);

                buffer_putc(&h->transcript, ']');
                *commit = (Bookmark){h->position, .offset = h->transcript.size, .n_changes = h->n_changes};
                resume_token_set(&commit->token, h->token.data, h->token.size);
        }
        h->in_transaction = h->has_entries = false;
}

static void record_event(Harness *h, const SourceEvent *e) {
        switch (e->event.type) {
        case EVENT_BEGIN:
                assert_false(h->in_transaction);
                h->in_transaction = true;
                h->transaction = *e->event.change.transaction;
                assert_true(h->transaction.position > h->position);
                break;
        case EVENT_CHANGE:
                record_change(h, &e->event.change);
                break;
        case EVENT_SCHEMA:
                record_schema_change(h, &e->event);
                break;
        case EVENT_COMMIT:
                record_commit(h, e);
                break;
        case EVENT_PROGRESS:
                assert_false(h->in_transaction);
                record_position(h, e);
                if (e->event.mark != 0)
                        h->mark = (HistoryMark){h->position, e->event.mark};
                break;
        default:
                assert_int_equal(e->event.type, EVENT_DOUBT);
                assert_true(h->in_transaction);
        }
}

/* Reads one event into h->event and the transcript. Returns false if none has come by the deadline. */
static bool read_event_by(Harness *h, uint64_t until_usec) {
        while (now_usec() < until_usec) {
                uint64_t release_usec = now_usec() + RELEASE_INTERVAL_USEC;
                int r;

                /* The driver must set every member that the event's type has. */
                memset(&h->event, 0x5a, sizeof h->event);
                r = h->source->ops->next(h->source, MIN(until_usec, release_usec), &h->event, &h->error);
                assert_ok(h, r);
                if (r > 0) {
                        record_event(h, &h->event);
                        return true;
                }
                assert_ok(h, source_release(h->source, h->released, &h->error));
        }
        return false;
}

static void read_event(Harness *h, uint64_t until_usec) {
        if (!read_event_by(h, until_usec))
                fail_msg("The stream has not gone on after: %s", buffer_string(&h->transcript));
}

/* Reads up to the next change or doubt, and does not answer the doubt. */
static const SourceEvent *read_to_change(Harness *h) {
        uint64_t until_usec = now_usec() + PATIENCE_USEC;

        do
                read_event(h, until_usec);
        while (h->event.event.type != EVENT_CHANGE && h->event.event.type != EVENT_DOUBT);
        return &h->event;
}

/* Answers as an extractor does that follows schema changes. */
static void answer_doubt(Harness *h, const SourceEvent *e) {
        if (e->doubt == DOUBT_UNKNOWN_DEFINITION ||
            (e->doubt == DOUBT_ALTERED &&
             schema_diff_compare(h->source, prep_table(h->known, e->event.change.table->id), e->present, NULL) >
                     VERDICT_TOUCHED))
                prepare(h);
}

/* Reads all that is committed, and goes on to the revision that the driver was last given. Returns the part of the
 * transcript that this has added. */
static const char *drain(Harness *h) {
        Position end = head(h, /* settled= */ true, 0).head;
        uint64_t until_usec = now_usec() + PATIENCE_USEC;
        size_t offset = h->transcript.size;

        while (h->in_transaction || h->position < end || h->revision < h->known->revision) {
                read_event(h, until_usec);
                if (h->event.event.type == EVENT_DOUBT)
                        answer_doubt(h, &h->event);
        }
        return buffer_string(&h->transcript) + offset;
}

static void check_in_order(const char *text, const char *const *parts) {
        for (const char *at = text; *parts; at += strlen(*parts++)) {
                at = strstr(at, *parts);
                if (!at) {
                        fail_msg("\"%s\" is missing or out of order in: %s", *parts, text);
                        return;
                }
        }
}
/* A driver may repeat schema events, so a transcript that has any is not compared whole. */
#define assert_in_order(text, ...) check_in_order((text), (const char *const[]){__VA_ARGS__, NULL})

/* Opens h->snapshot anew, and returns its position. */
static Position take_snapshot(Harness *h) {
        Position position = 0;

        h->snapshot = source_free(h->snapshot);
        assert_ok(h, source_open(h->config->servers, &h->snapshot, &h->error));
        assert_ok(h, h->snapshot->ops->snapshot->take(h->snapshot, &h->origin.token, h->origin.position, &position,
                                                      &h->error));
        return position;
}

/* Puts the snapshot's rows into h->rows, as in " id=1 note=a; id=2 note=b;". Returns their number, or an error. */
static int scan(Harness *h, const Table *table, const HashRanges *only) {
        const SnapshotOps *ops = h->snapshot->ops->snapshot;
        int n_rows = 0, r = ops->scan(h->snapshot, table, NULL, only, &h->error);
        const Value *row;

        buffer_reset(&h->rows);
        while (r >= 0 && (r = ops->scan_next(h->snapshot, &row, &h->error)) > 0) {
                put_row(&h->rows, table, row);
                buffer_putc(&h->rows, ';');
                n_rows++;
        }
        return r < 0 ? r : n_rows;
}

/* The server `shop` reads every table of the dialect's database, which has the empty table `item`. The server `depot`
 * has the other database. */
static Harness *harness_new(const Dialect *dialect) {
        _cleanup_(error_list_done) ErrorList problems = {};
        Harness *h = xnew0(Harness, 1);

        h->dialect = dialect;
        assert_int_equal(folder_setup(&h->folder), 0);

        _cleanup_free_ char *path = path_resolve(h->folder, "hde.conf");
        _cleanup_free_ char *settings = xasprintf(
                "statedir = \".\"; servers = [{ name = shop; url = \"%s\"; }, { name = depot; url = \"%s\"; }];"
                "destinations = { name = audit; url = \"jsonl:audit\"; }; tables = { name = \"%s.*\"; };",
                dialect->url, dialect->other_url, dialect->schema);
        if (config_parse(path, settings, strlen(settings), &h->config, &problems) < 0)
                fail_msg("%s", problems.errors[0].message);

        h->connection = dialect->connect(dialect->url);
        sql(h, "CREATE TABLE item (id integer PRIMARY KEY, note varchar(20))");
        reconnect(h);
        return h;
}

static int harness_teardown(void **state) {
        _cleanup_free_ Harness *h = *state;

        stop_writer(h);
        if (h->second_connection)
                h->dialect->disconnect(h->second_connection);
        source_free(h->snapshot);
        stop(h);
        sql(h, "ROLLBACK");
        assert_ok(h, source_deprovision(h->source, &h->error));
        close_source(h);
        sql(h, h->dialect->drop_everything);
        h->dialect->disconnect(h->connection);

        FOREACH_ARRAY(commit, h->commits, h->n_commits)
                buffer_done(&commit->token);
        free(h->commits);
        buffer_done(&h->origin.token);
        buffer_done(&h->token);
        buffer_done(&h->transcript);
        buffer_done(&h->rows);
        table_free(h->defined);
        catalogue_done(&h->catalogue);
        prep_free(h->prep);
        config_free(h->config);
        error_done(&h->error);
        return folder_teardown(&h->folder);
}
