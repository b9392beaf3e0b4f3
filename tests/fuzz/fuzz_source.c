/* What a PostgreSQL source sends. The linker puts the stand-ins below in the place of its connections. */

#include "base/strv.h"
#include "change/origin.h"
#include "db/postgresql/instance.h"
#include "db/postgresql/scan.h"
#include "db/postgresql/wire.h"
#include "fuzz.h"
#include "source/postgresql/catchup_read.h"

#define TABLE_ID 16384
#define PARTITION_ID 16385

static const char *encoding;
static const Field *copy_rows;
static size_t n_copy_rows;
static const Field *answers; /* the timeline, how far the log is flushed, and the history */

__typeof__(PQgetCopyData) __wrap_PQgetCopyData;
__typeof__(PQhost) __wrap_PQhost;
__typeof__(PQparameterStatus) __wrap_PQparameterStatus;
__typeof__(pg_connect) __wrap_pg_connect;
__typeof__(pg_head) __wrap_pg_head;
__typeof__(pg_query) __wrap_pg_query;
__typeof__(pg_query_prepared) __wrap_pg_query_prepared;
__typeof__(pg_query_with) __wrap_pg_query_with;
__typeof__(pg_receive) __wrap_pg_receive;
__typeof__(pg_verify_history) __wrap_pg_verify_history;

int __wrap_pg_connect(const Endpoint *endpoint, PgRole role, PgConnection **ret, Error *error) {
        *ret = xnew0(PgConnection, 1);
        return 0;
}

int __wrap_pg_head(Source *s, bool settled, Position after, SourceLog *ret, Error *error) {
        *ret = (SourceLog){};
        return 0;
}

int __wrap_pg_verify_history(PgSource *p, PgConnection *replication, const ResumeToken *token, Position after,
                             Position *ret_confirmed, Error *error) {
        return 0;
}

int __wrap_pg_receive(PgConnection *c, uint64_t until_usec, Error *error) {
        return 0;
}

char *__wrap_PQhost(const PGconn *conn) {
        return "";
}

const char *__wrap_PQparameterStatus(const PGconn *conn, const char *name) {
        return encoding;
}

int __wrap_PQgetCopyData(PGconn *conn, char **ret, int async) {
        if (n_copy_rows == 0 || copy_rows->size == 0)
                return 0;
        *ret = memcpy(xcalloc(copy_rows->size, 1), copy_rows->data, copy_rows->size);
        n_copy_rows--;
        return (int) copy_rows++->size;
}

static PGresult *result_new(void) {
        PGresult *result = PQmakeEmptyPGresult(NULL, PGRES_TUPLES_OK);
        PGresAttDesc columns[4] = {{"a"}, {"b"}, {"c"}, {"d"}};

        must(PQsetResultAttrs(result, ELEMENTSOF(columns), columns));
        return result;
}

static void add_row(PGresult *result, const char *const fields[4]) {
        int row = PQntuples(result);

        for (int i = 0; i < 4; i++)
                must(PQsetvalue(result, row, i, (char *) fields[i], fields[i] ? (int) strlen(fields[i]) : -1));
}

int __wrap_pg_query(PgConnection *c, const char *sql, const char *doing, PGresult **ret, Error *error) {
        if (!ret)
                return 0;
        *ret = result_new();
        add_row(*ret, (const char *[]){"1", answers[startswith(sql, "TIMELINE_HISTORY") ? 2 : 0].text, answers[1].text,
                                       NULL});
        return 0;
}

/* No user-defined type is known. */
int __wrap_pg_query_prepared(PgConnection *c, const char *sql, const char *const *parameters, const char *doing,
                             PGresult **ret, Error *error) {
        *ret = result_new();
        return 0;
}

/* Every character is an e with an accent, but those with the byte 0xff, which have no place in Unicode. */
int __wrap_pg_query_with(PgConnection *c, const char *sql, const char *const *parameters, const char *doing,
                         PGresult **ret, Error *error) {
        _cleanup_(PQclearp) PGresult *result = result_new();
        bool shape = strstr(sql, "pg_partition_root"), characters = strstr(sql, "convert_from");
        _cleanup_free_ char *list = xstrdup(parameters[characters ? 0 : 1]);

        if (characters && strstr(list, "ff")) {
                strcpy(c->sqlstate, "22P05");
                return error_set(error, -EIO, MSG_SOURCE_FAILED, "It has no equivalent.");
        }
        if (shape)
                add_row(result, (const char *[]){"0", strtoul(parameters[0], NULL, 10) == PARTITION_ID ? "16384" : NULL,
                                                 "public", "item"});

        /* Unless they are two, the partitions of a TRUNCATE are not all. */
        for (char *rest = list, *item; (item = strsep(&rest, "{,}"));)
                if (*item && (shape || characters || !strchr(parameters[1], ',')))
                        add_row(result, (const char *[]){"\u00e9", item, "t", NULL});
        *ret = TAKE_PTR(result);
        return 0;
}

typedef struct Reading {
        PgConnection control;
        PgSource source;
        Decoder decoder;
        bool in_transaction;
        Position position;
        Buffer out;
        Error error;
} Reading;

static void reading_init(Reading *r, const Field *choice) {
        static const char *const encodings[] = {"UTF8", "LATIN1", "EUC_JP", "EUC_TW"};
        static const ServerConfig server = {.name = "shop", .slot = "hde", .publication = "hde"};

        encoding = encodings[choice->size % ELEMENTSOF(encodings)];
        r->source = (PgSource){.source = {.server = &server}, .control = &r->control};
        r->decoder = (Decoder){&r->source, pg_charset_new(&r->control)};
}

static void reading_done(Reading *r) {
        pg_stream_stop(&r->source);
        decoder_done(&r->decoder);
        table_pool_done(&r->source.definitions);
        buffer_done(&r->out);
        error_done(&r->error);
}

/* The ring's writer relies on whole transactions, in the order of their positions. */
static void take_event(Reading *r, const Event *event) {
        if (event->type == EVENT_PROGRESS) {
                must(!r->in_transaction && event->position >= r->position);
                r->position = event->position;
                return;
        }

        must(r->in_transaction == (event->type != EVENT_BEGIN));
        r->in_transaction = event->type != EVENT_COMMIT;
        if (event->type == EVENT_CHANGE) {
                _cleanup_free_ char *names = origin_describe(event->change.origin);

                must(utf8_is_valid(names, strlen(names)));
                sample_put_change(&r->out, &event->change);
        }
        if (event->type == EVENT_COMMIT) {
                must(event->position > r->position);
                r->position = event->position;
        }
}

static bool decode(Reading *r, Cursor message) {
        Event event;
        int k;

        for (k = decoder_decode(&r->decoder, message, &event, &r->error); k > 0;
             k = decoder_next_queued(&r->decoder, &event))
                take_event(r, &event);
        if (k < 0)
                must_explain(&r->error);
        return k == 0;
}

/* A field whose length chooses the encoding, then messages of pgoutput. */
static bool run_messages(const Field *fields, size_t n_fields) {
        _cleanup_(reading_done) Reading r = {};

        reading_init(&r, fields);
        for (size_t i = 1; i < n_fields; i++)
                if (!decode(&r, cursor_of(fields[i].data, fields[i].size)))
                        return false;
        return r.position > 0;
}

/* The same, as the rows of a binary COPY. */
static bool run_bulk(const Field *fields, size_t n_fields) {
        _cleanup_(reading_done) Reading r = {};
        CatchupRead bulk = {.call.copying = true};

        reading_init(&r, fields);
        copy_rows = fields + 1;
        n_copy_rows = LESS_BY(n_fields, 1);
        for (;;) {
                _cleanup_free_ char *row = NULL;
                Cursor message;

                if (catchup_read(&bulk, &r.decoder, &r.control, &row, &message, &r.error) != BULK_ROW ||
                    !decode(&r, message))
                        return r.position > 0;
        }
}

/* The walsender's packets: those messages, each under its header, and keepalives. */
static bool run_stream(const Field *fields, size_t n_fields) {
        _cleanup_(buffer_done) ResumeToken token = {};
        _cleanup_(reading_done) Reading r = {};
        Event event;
        int k;

        reading_init(&r, &(Field){});
        copy_rows = fields + 1;
        n_copy_rows = LESS_BY(n_fields, 1);
        must(pg_stream_start(&r.source, &token, &(SourceStart){.with_marks = true}, NULL) == 0);

        while ((k = pg_stream_next(&r.source, 0, &event, &r.error)) > 0)
                take_event(&r, &event);
        if (k < 0)
                must_explain(&r.error);
        return k == 0 && r.out.size > 0;
}

typedef enum Wrapping {
        BARE,
        IN_COPY,
        IN_STREAM,
} Wrapping;

/* FORM has a digit for each integer, which is its size, s for a string, t for a value, and else itself. */
static void put_message(Buffer *seed, Wrapping wrapping, const char *form, ...) {
        _cleanup_(buffer_done) Buffer b = {};
        va_list ap;

        va_start(ap, form);
        for (const char *p = form; *p; p++) {
                const char *text = *p == 's' || *p == 't' ? va_arg(ap, const char *) : NULL;

                if (*p >= '1' && *p <= '8')
                        wire_put_integer(&b, va_arg(ap, int), (size_t) (*p - '0'));
                else if (*p != 's')
                        buffer_putc(&b, *p);
                if (text && *p == 't')
                        wire_put_integer(&b, (int64_t) strlen(text), 4);
                if (text)
                        buffer_put(&b, text, strlen(text) + (*p == 's'));
        }
        va_end(ap);

        seed_next_field(seed);
        if (wrapping == IN_STREAM)
                buffer_put(seed, (char[1 + 3 * 8]){'w'}, 1 + 3 * 8);
        if (wrapping == IN_COPY && form[0] == 'B')
                buffer_put(seed, "PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0", 19);
        if (wrapping == IN_COPY) {
                wire_put_integer(seed, 1, 2);
                wire_put_integer(seed, (int64_t) b.size, 4);
        }
        buffer_put(seed, b.data, b.size);
}

/* ./run fuzz adds what a real server sends. */
static void put_transaction(Buffer *seed, Wrapping wrapping, int id, char identity) {
        put_message(seed, wrapping, "B884", 99, 1, 2);
        put_message(seed, wrapping, "R4ss121s441s44", id, "public", "item", identity, 2, 1, "id", 23, -1, 0, "caf\xe9",
                    1184, -1);
        put_message(seed, wrapping, "I4N2tt", id, 2, "1", "\xa4\xa2 \xff");
        put_message(seed, wrapping, "M18s4s", 1, 98, PG_ORIGIN_PREFIX, 22, "0123456789abcdef shop\n");
        put_message(seed, wrapping, "U4K2tnN2tu", id, 2, "1", 2, "2");
        put_message(seed, wrapping, "D4O2tt", id, 2, "2", "2026-02-03 04:05:06+00");
        put_message(seed, wrapping, "T414", 1, 0, id);
        put_message(seed, wrapping, "C1888", 0, 99, 100, 1);
}

static void seed_messages(Seeds *seeds) {
        Buffer *seed = seed_begin(seeds);

        put_transaction(seed, BARE, TABLE_ID, 'd');
        seed = seed_begin(seeds);
        buffer_puts(seed, "..");
        put_transaction(seed, BARE, PARTITION_ID, 'f');
}

static void seed_bulk(Seeds *seeds) {
        put_transaction(seed_begin(seeds), IN_COPY, TABLE_ID, 'd');
}

static void seed_stream(Seeds *seeds) {
        Buffer *seed = seed_begin(seeds);

        put_message(seed, BARE, "k881", 50, 1, 1);
        put_transaction(seed, IN_STREAM, TABLE_ID, 'd');
        put_message(seed, BARE, "k881", 200, 1, 0);
}

/* The answers to IDENTIFY_SYSTEM and TIMELINE_HISTORY, for a ring that ends on timeline 2. */
static bool run_history(const Field *fields, size_t n_fields) {
        _cleanup_(reading_done) Reading r = {};
        _cleanup_(buffer_done) ResumeToken token = {};

        reading_init(&r, &(Field){});
        pg_token_of_identity(&(SourceIdentity){1, 1, 2}, &token);
        answers = fields;
        if (pg_verify_identity(&r.source, &r.control, &token, 0x5000, &r.error) < 0) {
                must_explain(&r.error);
                return false;
        }

        uint64_t timeline = r.source.source.identity.timeline;
        must(timeline == 2 || (timeline > 2 && strchr(fields[2].text, '/')));
        return true;
}

static void seed_history(Seeds *seeds) {
        SEED(seeds, "4", "1/A0",
             "1\t0/3000\tno recovery target specified\n\n# a note\n2\t0/5000\tat restore point \"a\"\n\n3\t0/9000\tbefore 2026\n");
}

/* A field whose length is the number of columns, then a line of COPY. */
static bool run_copy(const Field *fields, size_t n_fields) {
        _cleanup_(pg_scan_done) PgScan scan = {};

        copy_rows = fields + 1;
        n_copy_rows = 1;
        pg_scan_reset(&scan, "copy", fields[0].size);
        if (fields[1].size == 0 || pg_scan_row(&scan, &(PgConnection){.peer = "source shop"}, NULL) < 0)
                return false;
        FOREACH_ARRAY(v, scan.values, scan.n_values)
                must(v->state == VALUE_NULL ||
                     (v->data >= scan.line && v->data + v->size < scan.line + fields[1].size));
        return true;
}

static void seed_copy(Seeds *seeds) {
        SEED(seeds, "...", "1\t\\N\ta\\\\b\\n\\t\n");
}

/* What the catalogue showed of a table before, and shows now. */
static bool run_fingerprint(const Field *fields, size_t n_fields) {
        (void) pg_compare_fingerprints(fields[0].text, fields[1].text);
        (void) catalogue_poll_covers(&(CataloguePoll){.covers_snapshot = (char *) fields[1].text}, &(Transaction){});
        return pg_fingerprint_has_partition(fields[0].text, PARTITION_ID) && pg_parse_position(fields[2].text) > 0;
}

static void seed_fingerprint(Seeds *seeds) {
        SEED(seeds, "0 1 7 0 1 5 1 16385 9 0 1 8 2 3 4 5 0 0 3 6 7 0 0 0",
             "0 1 8 0 2 5 1 16385 10 0 1 0 2 3 4 5 0 0 3 6 8 0 0 0", "1/A2B3C8");
}

const FuzzPart fuzz_parts[] = {
        {run_messages, seed_messages},
        {run_bulk, seed_bulk},
        {run_copy, seed_copy},
        {run_fingerprint, seed_fingerprint},
        {run_stream, seed_stream},
        {run_history, seed_history},
        {},
};
