/* Follows the log over a replication connection. */

#include "base/wait.h"
#include "source/postgresql/pgoutput.h"
#include "source/postgresql/wire.h"

/* The walsender sends each message by itself, and waking a reader for each halves its rate. So a reader that is
 * behind lets them gather. One that is not reads at once. */
#define NAP_USEC (2 * USEC_PER_MSEC)
#define BEHIND_USEC (50 * USEC_PER_MSEC)

struct PgStream {
        PgConnection *connection;
        Decoder decoder;
        char *message;
        bool behind;
        bool reply_wanted;
};

void pg_unfollow(Source *s) {
        PgStream *stream = TAKE_PTR(pg_source(s)->stream);

        if (!stream)
                return;
        PQfreemem(stream->message);
        decoder_done(&stream->decoder);
        pg_free(stream->connection);
        free(stream);
}

static int start(PgSource *p, SourceIdentity *identity, Position after, Error *error) {
        _cleanup_(buffer_done) Buffer sql = {}, publications = {};
        PgStream *stream = p->stream;
        SourceLog log;
        int r;

        pg_put_publication_names(p, &publications);

        buffer_puts(&sql, "START_REPLICATION SLOT ");
        pg_put_name(&sql, p->source.server->slot);
        buffer_printf(&sql, " LOGICAL %s (proto_version '1', publication_names ", pg_format_position(after).s);
        pg_put_literal(&sql, buffer_string(&publications));
        buffer_putc(&sql, ')');

        r = pg_head(&p->source, false, &log, error);
        if (r >= 0)
                r = pg_connect(&p->source.server->endpoint, PG_SOURCE_REPLICATION, &stream->connection, error);
        if (r >= 0)
                r = pg_verify_history(p, stream->connection, identity, after, error);
        if (r >= 0)
                r = pg_charset_query_unconverted(stream->decoder.charset, stream->connection, buffer_string(&sql),
                                                 "read the log", error);
        return r;
}

int pg_follow(Source *s, SourceIdentity *identity, Position after, Error *error) {
        PgSource *p = pg_source(s);
        int r;

        assert(!p->stream);

        p->stream = xnew0(PgStream, 1);
        p->stream->decoder = (Decoder){.source = p, .charset = pg_charset_new(p->control), .position = after};

        r = start(p, identity, after, error);
        if (r < 0)
                pg_unfollow(s);
        return r;
}

static int stream_ended(PgSource *p, Error *error) {
        PgConnection *c = p->stream->connection;
        _cleanup_(PQclearp) PGresult *result = NULL;
        int r;

        r = pg_next_result(c, &result, error);
        if (r < 0)
                return r;
        if (pg_result_is(result, "42704"))
                return pg_mismatch(p, "one of hde's publications was dropped", error);
        if (PQresultStatus(result) == PGRES_FATAL_ERROR)
                return pg_error(c, result, "read the log", error);
        return error_set(error, -ENOTCONN, MSG_SOURCE_UNREACHABLE, "Source %s is shutting down.",
                         p->source.server->name);
}

static int decode(PgStream *stream, Cursor c, Event *ret, Error *error) {
        Decoder *d = &stream->decoder;
        uint8_t type = cursor_u8(&c);
        Position position = wire_integer(&c, 8);

        if (type == 'w') {
                (void) cursor_take(&c, 8);
                uint64_t sent_usec = wire_integer(&c, 8) + PG_EPOCH_USEC;
                int r = decoder_decode(d, c, ret, error);

                stream->behind = sent_usec > d->transaction.commit_usec + BEHIND_USEC;
                return r;
        }

        (void) cursor_take(&c, 8);
        stream->reply_wanted |= cursor_u8(&c) != 0;
        if (type != 'k' || c.bad)
                return decoder_malformed(d, error);
        if (d->in_transaction)
                return 0;

        stream->behind = false;
        if (position <= d->position && !stream->reply_wanted)
                return 0;

        d->position = MAX(d->position, position);
        *ret = (Event){.type = EVENT_PROGRESS, .position = d->position};
        return 1;
}

/* Returns 0 at the deadline. */
static int receive(PgStream *stream, uint64_t until_usec, Error *error) {
        int r = pg_receive(stream->connection, 0, error);

        if (r != 0 || until_usec == 0)
                return r;
        if (stream->behind) {
                r = wait_until(MIN(until_usec, now_usec() + NAP_USEC));
                if (r < 0)
                        return r;
        }
        return pg_receive(stream->connection, until_usec, error);
}

int pg_next(Source *s, uint64_t until_usec, Event *ret, Error *error) {
        PgStream *stream = pg_source(s)->stream;
        int r = decoder_next_queued(&stream->decoder, ret);

        while (r == 0) {
                int size;

                PQfreemem(TAKE_PTR(stream->message));
                size = PQgetCopyData(stream->connection->conn, &stream->message, true);
                if (size > 0)
                        r = decode(stream, cursor_of(stream->message, (size_t) size), ret, error);
                else if (size == -1)
                        return stream_ended(pg_source(s), error);
                else if (size < 0)
                        return pg_error(stream->connection, NULL, "read the log", error);
                else if ((r = receive(stream, until_usec, error)) <= 0)
                        return r;
                else
                        r = 0;
        }
        return r;
}

int pg_release(Source *s, Position synced, Error *error) {
        PgStream *stream = pg_source(s)->stream;
        _cleanup_(buffer_done) Buffer b = {};

        buffer_putc(&b, 'r');
        wire_put_u64(&b, MAX(stream->decoder.position, synced)); /* written */
        wire_put_u64(&b, synced);                                /* flushed */
        wire_put_u64(&b, synced);                                /* applied */
        wire_put_u64(&b, wall_usec() - PG_EPOCH_USEC);
        buffer_putc(&b, 0);

        stream->reply_wanted = false;
        if (PQputCopyData(stream->connection->conn, b.data, (int) b.size) < 0)
                return pg_error(stream->connection, NULL, "read the log", error);
        return pg_flush(stream->connection, error);
}

bool pg_wants_release(Source *s) {
        return pg_source(s)->stream->reply_wanted;
}
