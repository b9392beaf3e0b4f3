/* Reads the WAL: from the walsender's stream when close to the head, and in SQL calls (see catchup_read.h) when a long
 * way behind. Each stream and each call has its own replication connection, on which the source's history is verified
 * first. They share one decoder, and the reader switches between them only between transactions. */

#include <sys/ioctl.h>

#include "base/wait.h"
#include "db/postgresql/liveness.h"
#include "db/postgresql/wire.h"
#include "source/postgresql/catchup_read.h"

/* The walsender sends each message by itself, and waking the reader for each one halves the walsender's rate. So a
 * reader that is behind, and finds only a few bytes waiting, sleeps for a small part of its lag while messages
 * accumulate. The sleep is shorter on a Unix socket, which holds only a few hundred messages. */
#define BEHIND_USEC (50 * USEC_PER_MSEC)
#define TRICKLE_BYTES 1024
#define NAP_PART_OF_LAG 16
#define NAP_MAX_USEC (20 * USEC_PER_MSEC)
#define NAP_MAX_UNIX_USEC (USEC_PER_MSEC / 2)

/* How often a stream that is behind considers switching to calls. */
#define RECONSIDER_INTERVAL_USEC USEC_PER_SEC
/* After a connection closes, its backend may hold the slot for up to this long. */
#define SLOT_WAIT_USEC (2 * USEC_PER_SEC)

typedef enum Mode {
        MODE_BETWEEN, /* the next mode is chosen once the caller has had the chance to call release() */
        MODE_STREAM,
        MODE_CALL,
} Mode;

struct PgStream {
        Mode mode;
        PgConnection *connection;
        ResumeToken token;
        uint64_t timeline; /* the one that the token has */
        Decoder decoder;
        char *message;

        Position released;
        bool release_offered;

        CatchupRead bulk;
        CatchupOccasion occasion;
        uint64_t reconsider_usec;

        uint64_t lag_usec; /* the lag of the stream's last message; 0 if that is below BEHIND_USEC */
        uint64_t nap_max_usec;
        uint64_t nap_end_usec;
};

void pg_stream_stop(PgSource *p) {
        PgStream *stream = TAKE_PTR(p->stream);

        p->source.wants_release = false;
        if (!stream)
                return;
        PQfreemem(stream->message);
        buffer_done(&stream->token);
        decoder_done(&stream->decoder);
        pg_free(stream->connection);
        free(stream);
}

/* Returns 1 once the slot is free, or 0 if it is still in use after SLOT_WAIT_USEC. */
static int wait_for_slot(PgSource *p, Error *error) {
        uint64_t began_usec = now_usec();

        for (;;) {
                _cleanup_(PQclearp) PGresult *result = NULL;
                uint64_t waited_usec = now_usec() - began_usec;
                int r;

                r = pg_query_with(p->control, "SELECT FROM pg_replication_slots WHERE slot_name = $1 AND active",
                                  (const char *[]){p->source.server->slot, NULL}, "find the slot", &result, error);
                if (r < 0 || PQntuples(result) == 0 || waited_usec >= SLOT_WAIT_USEC)
                        return r < 0 ? r : PQntuples(result) == 0;

                r = wait_until(now_usec() + waited_usec / 4 + USEC_PER_MSEC);
                if (r < 0)
                        return r;
        }
}

static int connect_verified(PgSource *p, const ResumeToken *token, Position *ret_confirmed, Error *error) {
        PgStream *stream = p->stream;
        int r;

        r = pg_connect(&p->source.server->endpoint, PG_SOURCE_REPLICATION, &stream->connection, error);
        return r < 0 ? r
                     : pg_verify_history(p, stream->connection, token, stream->decoder.position, ret_confirmed, error);
}

static int start_stream(PgSource *p, Error *error) {
        _cleanup_(buffer_done) Buffer sql = {}, publications = {};
        PgStream *stream = p->stream;
        const char *host = PQhost(stream->connection->conn);
        int r;

        pg_put_publication_names(p, &publications);

        buffer_puts(&sql, "START_REPLICATION SLOT ");
        pg_put_name(&sql, p->source.server->slot);
        buffer_printf(&sql, " LOGICAL %s (proto_version '1', messages 'on', publication_names ",
                      pg_format_position(stream->decoder.position).s);
        pg_put_literal(&sql, buffer_string(&publications));
        buffer_putc(&sql, ')');

        r = pg_charset_leave_unconverted(stream->decoder.charset, stream->connection, &sql, error);
        if (r >= 0)
                r = pg_query(stream->connection, buffer_string(&sql), "read the log", NULL, error);
        if (r < 0)
                return r;

        stream->mode = MODE_STREAM;
        stream->reconsider_usec = now_usec() + RECONSIDER_INTERVAL_USEC;
        stream->nap_max_usec = host[0] == '/' || host[0] == '@' ? NAP_MAX_UNIX_USEC : NAP_MAX_USEC;
        return 0;
}

static void go_between(PgStream *stream, CatchupOccasion occasion) {
        stream->mode = MODE_BETWEEN;
        stream->occasion = occasion;
        stream->decoder.source->source.wants_release = true;
        stream->release_offered = false;
        stream->lag_usec = stream->nap_end_usec = 0;
}

static void hang_up(PgStream *stream, CatchupOccasion occasion) {
        stream->connection = pg_free(stream->connection);
        go_between(stream, occasion);
}

static int start_reading(PgSource *p, ResumeToken *token, SourceStart *start, Error *error) {
        PgStream *stream = p->stream;
        Position confirmed = 0;
        SourceLog log;
        int r;

        r = pg_head(&p->source, /* settled= */ false, start->after, &log, error);
        if (r < 0)
                return r;

        int is_free = wait_for_slot(p, error);
        r = is_free < 0 ? is_free : connect_verified(p, token, &confirmed, error);
        if (r < 0)
                return r;
        pg_token_of_identity(&p->source.identity, token);
        resume_token_set(&stream->token, token->data, token->size);
        stream->timeline = p->source.identity.timeline;
        stream->decoder.position = start->replay = MAX(start->replay, confirmed);

        /* If another process holds the slot, starting the stream fails at once with a clear message. */
        if (!is_free || !catchup_may_pay(stream->decoder.position, log.head))
                return start_stream(p, error);

        /* The size of a call depends on the room in the ring, which the caller gives only to next(). */
        go_between(stream, BULK_AT_START);
        return 0;
}

int pg_stream_start(PgSource *p, ResumeToken *token, SourceStart *start, Error *error) {
        int r;

        assert(!p->stream);

        p->stream = xnew0(PgStream, 1);
        p->stream->decoder = (Decoder){.source = p,
                                       .charset = pg_charset_new(p->control),
                                       .position = start->after,
                                       .with_marks = start->with_marks};

        r = start_reading(p, token, start, error);
        if (r < 0)
                pg_stream_stop(p);
        return r;
}

static int go_on(PgSource *p, Error *error) {
        PgStream *stream = p->stream;
        Position confirmed;
        int r = 0;

        if (!stream->connection) {
                r = wait_for_slot(p, error);
                if (r >= 0)
                        r = connect_verified(p, &stream->token, &confirmed, error);
        }
        if (r < 0)
                return r;
        /* The caller has to store a new token, and gets that only from start(). So make the caller reconnect. */
        if (p->source.identity.timeline != stream->timeline)
                return error_set(error, -ENOTCONN, MSG_SOURCE_UNREACHABLE, "A standby has taken over as source %s.",
                                 p->source.server->name);

        r = catchup_plan(&stream->bulk, p, stream->decoder.position, stream->occasion, error);
        if (r == 0 && stream->occasion == BULK_AFTER_CALL)
                r = catchup_finish(&stream->bulk, p, stream->connection, stream->released, error);
        if (r <= 0)
                return r < 0 ? r : start_stream(p, error);

        stream->mode = MODE_CALL;
        return catchup_start(&stream->bulk, &stream->decoder, stream->connection, stream->released, error);
}

static int give_progress(Decoder *d, Position position, Event *ret) {
        d->position = MAX(d->position, position);
        *ret = (Event){.type = EVENT_PROGRESS, .position = d->position};
        return 1;
}

/* This and read_stream() return 1 with an event, 0 if there may be more to read, and -EAGAIN if more has to come. */
static int read_call(PgStream *stream, Event *ret, Error *error) {
        Cursor message = {};
        int r = catchup_read(&stream->bulk, &stream->decoder, stream->connection, &stream->message, &message, error);

        if (r == BULK_ROW)
                return decoder_decode(&stream->decoder, message, ret, error);
        if (r < 0 || r == BULK_WAIT)
                return r < 0 ? r : -EAGAIN;

        hang_up(stream, BULK_AFTER_CALL);
        return r == BULK_DONE ? give_progress(&stream->decoder, stream->bulk.call.end, ret) : 0;
}

static int stream_ended(PgSource *p, Error *error) {
        PgConnection *c = p->stream->connection;
        _cleanup_(PQclearp) PGresult *result = NULL;
        int r;

        r = pg_next_result(c, &result, error);
        if (r < 0)
                return r;
        if (pg_result_is(result, "42704")) {
                p->source.log_is_unreadable = true;
                return source_mismatch(p->source.server, "one of hde's publications was dropped", error);
        }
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
                uint64_t lag_usec = LESS_BY(sent_usec, d->transaction.commit_usec);

                stream->lag_usec = lag_usec > BEHIND_USEC ? lag_usec : 0;
                return r;
        }

        (void) cursor_take(&c, 8);
        d->source->source.wants_release |= cursor_u8(&c) != 0;
        if (type != 'k' || c.bad)
                return decoder_malformed(d, error);
        if (d->in_transaction)
                return 0;

        stream->lag_usec = 0;
        return position > d->position || d->source->source.wants_release ? give_progress(d, position, ret) : 0;
}

static int read_stream(PgSource *p, Event *ret, Error *error) {
        PgStream *stream = p->stream;
        int size;

        if (stream->lag_usec > 0 && !stream->decoder.in_transaction && now_usec() >= stream->reconsider_usec) {
                int r = catchup_plan(&stream->bulk, p, stream->decoder.position, BULK_WHILE_STREAMING, error);

                stream->reconsider_usec = now_usec() + RECONSIDER_INTERVAL_USEC;
                if (r > 0)
                        hang_up(stream, BULK_WHILE_STREAMING);
                if (r != 0)
                        return MIN(r, 0);
        }

        size = PQgetCopyData(stream->connection->conn, &stream->message, true);
        if (size > 0)
                return decode(stream, cursor_of(stream->message, (size_t) size), ret, error);
        if (size == -1)
                return stream_ended(p, error);
        return size == 0 ? -EAGAIN : pg_error(stream->connection, NULL, "read the log", error);
}

/* Returns 0 at the deadline. */
static int receive(PgStream *stream, uint64_t until_usec, Error *error) {
        int fd = PQsocket(stream->connection->conn), n_bytes = 0, r;

        if (stream->lag_usec > 0 && stream->nap_end_usec == 0 && fd >= 0) {
                r = pg_wait(stream->connection, POLLIN, until_usec, error);
                if (r <= 0)
                        return r;
                if (ioctl(fd, FIONREAD, &n_bytes) == 0 && n_bytes < TRICKLE_BYTES)
                        stream->nap_end_usec =
                                now_usec() + MIN(stream->lag_usec / NAP_PART_OF_LAG, stream->nap_max_usec);
        }
        if (stream->nap_end_usec > 0) {
                r = wait_until(MIN(until_usec, stream->nap_end_usec));
                if (r < 0 || until_usec < stream->nap_end_usec)
                        return r;
                stream->nap_end_usec = 0;
        }
        return pg_receive(stream->connection, until_usec, error);
}

int pg_stream_next(PgSource *p, uint64_t until_usec, Event *ret, Error *error) {
        PgStream *stream = p->stream;
        int r = decoder_next_queued(&stream->decoder, ret);

        while (r == 0) {
                PQfreemem(TAKE_PTR(stream->message));

                if (stream->mode == MODE_BETWEEN && !stream->release_offered) {
                        stream->release_offered = true;
                        return 0;
                }

                r = stream->mode == MODE_STREAM ? read_stream(p, ret, error)
                    : stream->mode == MODE_CALL ? read_call(stream, ret, error)
                                                : go_on(p, error);
                if (r != -EAGAIN)
                        continue;

                r = receive(stream, until_usec, error);
                if (r <= 0)
                        return r;
                r = 0;
        }
        return r;
}

int pg_release(Source *s, Position synced, Error *error) {
        PgStream *stream = pg_source(s)->stream;
        _cleanup_(buffer_done) Buffer b = {};

        stream->released = synced;
        s->wants_release = false;
        if (stream->mode != MODE_STREAM)
                return 0;

        buffer_putc(&b, 'r');
        wire_put_integer(&b, (int64_t) MAX(stream->decoder.position, synced), 8); /* written */
        wire_put_integer(&b, (int64_t) synced, 8);                                /* flushed */
        wire_put_integer(&b, (int64_t) synced, 8);                                /* applied */
        wire_put_integer(&b, (int64_t) (wall_usec() - PG_EPOCH_USEC), 8);
        buffer_putc(&b, (char) pg_wants_sign_of_life(stream->connection));

        if (PQputCopyData(stream->connection->conn, b.data, (int) b.size) < 0)
                return pg_error(stream->connection, NULL, "read the log", error);
        return pg_flush(stream->connection, error);
}
