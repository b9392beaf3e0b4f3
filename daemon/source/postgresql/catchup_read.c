#include "source/postgresql/catchup_read.h"

#include "base/strv.h"
#include "base/text.h"
#include "db/postgresql/wire.h"
#include "log/trace.h"

/* The most memory that the source may use for a call's result. A server with smaller shared_buffers is asked for
 * less. */
#define MEMORY_MAX_BYTES (256 * MIB)
/* A result usually takes up to this many times the size of the WAL that it comes from. */
#define MEMORY_PER_LOG_BYTE 2

/* The smallest call, in bytes of WAL. Its changes usually take less room than that in the ring. */
#define CALL_MIN_BYTES (16 * MIB)
/* Leaving the stream needs a larger backlog, because it throws away what the walsender has already decoded. */
#define SWITCH_MIN_BYTES (64 * MIB)

#define COPY_HEADER_SIZE 19
#define COPY_TRAILER 0xffff

#define FORBID_TEMPORARY_FILES \
        "SELECT set_config(name, '0', true) FROM pg_settings WHERE name = 'temp_file_limit' AND setting <> '0'"

bool catchup_may_pay(Position position, Position head) {
        return LESS_BY(head, position) >= CALL_MIN_BYTES;
}

static uint64_t call_size(const CatchupRead *b, const Source *s, uint64_t behind_bytes, CatchupOccasion occasion) {
        uint64_t size = MIN(behind_bytes, MIN(s->room_bytes, MEMORY_MAX_BYTES));

        if (size < (occasion == BULK_AFTER_CALL ? CALL_MIN_BYTES / 2
                    : occasion == BULK_AT_START ? CALL_MIN_BYTES
                                                : SWITCH_MIN_BYTES))
                return 0;

        /* The senders are idle until the first call ends. So the first call reads only enough to keep them busy during
         * the second. */
        if (occasion != BULK_AFTER_CALL)
                size /= 1 + MIN(MAX(s->n_destinations, 1U), 4U);
        return b->limit_bytes > 0 ? MIN(size, b->limit_bytes) : size;
}

/* Returns 0 if the source cannot be kept from writing a temporary file, or has too little memory for a call to be
 * worthwhile. */
static int find_memory(PgSource *p, uint64_t *ret_bytes, Error *error) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        int r;

        r = pg_query(p->control, FORBID_TEMPORARY_FILES "; SELECT pg_size_bytes(current_setting('shared_buffers'))",
                     "forbid temporary files", &result, error);
        if (r == -EACCES) {
                error_done(error);
                return 0;
        }
        if (r < 0)
                return r;

        *ret_bytes = MIN(pg_get_u64(result, 0, 0), MEMORY_MAX_BYTES);
        return *ret_bytes >= MEMORY_PER_LOG_BYTE * CALL_MIN_BYTES;
}

/* Returns 0 if the slot is gone. The next attempt to read from it reports that. */
static int read_slot(CatchupRead *b, PgSource *p, Position *ret_confirmed, Position *ret_restart, Error *error) {
        _cleanup_(PQclearp) PGresult *slot = NULL;
        int r;

        r = pg_query_with(p->control,
                          "SELECT pg_current_wal_flush_lsn(), confirmed_flush_lsn, restart_lsn"
                          " FROM pg_replication_slots WHERE slot_name = $1",
                          (const char *[]){p->source.server->slot, NULL}, "look for the slot", &slot, error);
        if (r < 0 || PQntuples(slot) == 0)
                return MIN(r, 0);

        b->head = pg_parse_position(PQgetvalue(slot, 0, 0));
        *ret_confirmed = pg_parse_position(PQgetvalue(slot, 0, 1));
        *ret_restart = pg_parse_position(PQgetvalue(slot, 0, 2));
        return 1;
}

static void put_advance(const PgSource *p, Position released, Buffer *sql) {
        buffer_puts(sql, "SELECT pg_replication_slot_advance(");
        pg_put_literal(sql, p->source.server->slot);
        buffer_printf(sql, ", '%s');", pg_format_position(released).s);
}

int catchup_finish(CatchupRead *b, PgSource *p, PgConnection *c, Position released, Error *error) {
        _cleanup_(buffer_done) Buffer sql = {};
        Position confirmed = 0, restart = 0, before = 0;

        if (released < b->refused_until)
                return 0;
        put_advance(p, released, &sql);

        /* The first advance moves restart_lsn only to the earliest possible restart point, and the second moves it to
         * the latest. */
        for (unsigned i = 0; i < 2; i++, before = restart) {
                int r = read_slot(b, p, &confirmed, &restart, error);

                if (r <= 0 || restart == before || released < confirmed || !catchup_may_pay(restart, released))
                        return MIN(r, 0);
                r = pg_query(c, buffer_string(&sql), "advance the slot", NULL, error);
                if (r == -ENOTCONN || r == -ECANCELED)
                        return r;
                /* The stream will either report the same error or work in spite of it. */
                error_done(error);
        }
        return 0;
}

int catchup_plan(CatchupRead *b, PgSource *p, Position position, CatchupOccasion occasion, Error *error) {
        Position confirmed = 0, restart = 0;
        uint64_t size, memory_bytes = 0;
        int r;

        /* Without those fixes, advancing a slot could let VACUUM remove catalogue rows that decoding still needed. */
        if (position < b->refused_until || !pg_has_decoding_fixes(p->control))
                return 0;

        r = read_slot(b, p, &confirmed, &restart, error);
        if (r <= 0)
                return r;
        size = call_size(b, &p->source, LESS_BY(b->head, position), occasion);
        if (size == 0) {
                b->limit_bytes = 0;
                return 0;
        }

        r = find_memory(p, &memory_bytes, error);
        if (r == 0)
                b->refused_until = b->head;
        if (r <= 0)
                return r;
        size = MIN(size, memory_bytes / MEMORY_PER_LOG_BYTE);

        /* A long transaction holds restart_lsn back. A stream decodes the WAL from there once, but every call would
         * decode it again. */
        if (LESS_BY(confirmed, restart) > 2 * size)
                return 0;

        b->call = (CatchupCall){
                .confirmed = confirmed, .end = position + size, .log_bytes = size, .memory_bytes = memory_bytes};
        return 1;
}

int catchup_start(CatchupRead *b, Decoder *d, PgConnection *c, Position released, Error *error) {
        _cleanup_(buffer_done) Buffer sql = {}, slot = {}, publications = {};
        int r;

        trace_event("call", "%s of log", FORMAT_BYTES(b->call.end - d->position));
        pg_put_literal(&slot, d->source->source.server->slot);
        pg_put_publication_names(d->source, &publications);

        /* The statements form one transaction. The source ends it within 100 ms if the connection closes. */
        buffer_puts(&sql,
                    FORBID_TEMPORARY_FILES "; SELECT set_config(name, '100', true) FROM pg_settings"
                                           " WHERE name = 'client_connection_check_interval' AND setting <> '0';");
        buffer_printf(&sql, "SELECT set_config('work_mem', '%" PRIu64 "kB', true);", b->call.memory_bytes / KIB);
        if (released > b->call.confirmed)
                put_advance(d->source, released, &sql);
        buffer_printf(&sql,
                      "COPY (SELECT data FROM pg_logical_slot_peek_binary_changes(%s, '%s', NULL,"
                      " 'proto_version', '1', 'messages', 'on', 'publication_names', ",
                      buffer_string(&slot), pg_format_position(b->call.end).s);
        pg_put_literal(&sql, buffer_string(&publications));
        buffer_puts(&sql, ")) TO STDOUT (FORMAT binary)");

        r = pg_charset_leave_unconverted(d->charset, c, &sql, error);
        if (r < 0)
                return r;
        if (!PQsendQuery(c->conn, buffer_string(&sql)))
                return pg_error(c, NULL, "read the log", error);
        return pg_flush(c, error);
}

/* Returns BULK_ROW if rows may follow. */
static int read_results(CatchupRead *b, PgConnection *c, Error *error) {
        while (!PQisBusy(c->conn)) {
                _cleanup_(PQclearp) PGresult *result = PQgetResult(c->conn);
                ExecStatusType status = PQresultStatus(result);

                if (status == PGRES_COPY_OUT) {
                        b->call.copying = true;
                        return BULK_ROW;
                }
                if (status == PGRES_COMMAND_OK && b->call.has_header)
                        return BULK_DONE;
                if (status == PGRES_TUPLES_OK)
                        continue;

                /* If the error does not come from reading in calls, the stream will meet it too, and report it. */
                if (b->call.has_rows || !result ||
                    !streq_ptr(PQresultErrorField(result, PG_DIAG_SEVERITY_NONLOCALIZED), "ERROR"))
                        return pg_error(c, result, "read the log", error);

                /* The result did not fit in memory, so the next call is half the size. A single transaction that does
                 * not fit is left to the stream. */
                b->limit_bytes = pg_result_is(result, "53400") && b->call.log_bytes >= CALL_MIN_BYTES
                                         ? b->call.log_bytes / 2
                                         : 0;
                if (b->limit_bytes == 0)
                        b->refused_until = b->head;
                return BULK_REFUSED;
        }
        return BULK_WAIT;
}

int catchup_read(CatchupRead *b, Decoder *d, PgConnection *c, char **ret_row, Cursor *ret_message, Error *error) {
        for (;;) {
                int r = b->call.copying ? BULK_ROW : read_results(b, c, error);
                char *row = NULL;

                if (r != BULK_ROW)
                        return r == BULK_DONE && d->in_transaction ? decoder_malformed(d, error) : r;

                int size = PQgetCopyData(c->conn, &row, true);
                if (size == 0)
                        return BULK_WAIT;
                if (size < -1)
                        return pg_error(c, NULL, "read the log", error);
                if (size == -1) {
                        b->call.copying = false;
                        continue;
                }

                /* The COPY header comes with the first row. A row is its number of fields, the size of its only field,
                 * and that field. */
                Cursor m = cursor_of(row, (size_t) size);
                if (!b->call.has_header)
                        (void) cursor_take(&m, COPY_HEADER_SIZE);
                b->call.has_header = true;

                uint64_t n_fields = wire_integer(&m, 2), field_size = wire_integer(&m, 4);
                if (n_fields == 1 && field_size == cursor_left(&m) && !m.bad) {
                        b->call.has_rows = true;
                        *ret_row = row;
                        *ret_message = m;
                        return BULK_ROW;
                }
                PQfreemem(row);
                if (n_fields != COPY_TRAILER)
                        return decoder_malformed(d, error);
        }
}
