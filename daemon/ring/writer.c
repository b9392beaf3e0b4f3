#include "ring/writer.h"

#include "base/clock.h"
#include "base/strv.h"
#include "log/trace.h"
#include "ring/record.h"

/* Large enough to make the cost of a frame small, and small beside the smallest queue file. */
#define FRAME_TARGET_BYTES (64 * KIB)

int ring_writer_open(const ServerConfig *server, ServerStatus *status, const ResumeToken *token, RingWriter **ret,
                     Error *error) {
        _cleanup_(ring_writer_freep) RingWriter *w = xnew0(RingWriter, 1);
        ExtractorRecord shown, *record = &w->space.record;
        int r;

        r = server_status_read_extractor(status, &shown, NULL, error);
        if (r >= 0)
                r = ring_allocator_open(&w->space, server, status, error);
        if (r < 0)
                return r;

        /* Destinations may already have received the unsynced transactions that are discarded here. Remember the last
         * one, so that the extractor can check that the source sends it again. */
        if (shown.replay_from > 0 && shown.position > MAX(record->position, record->unsynced.position))
                record->unsynced = (HistoryMark){shown.position, shown.stamp};
        if (record->replay_from == 0)
                record->replay_from = record->position;

        if (token) {
                resume_token_set(&w->space.token, token->data, token->size);
                resume_token_set(&w->token, token->data, token->size);
        }
        w->through = w->space.record;
        *ret = TAKE_PTR(w);
        return 0;
}

RingWriter *ring_writer_free(RingWriter *w) {
        if (!w)
                return NULL;
        ring_allocator_done(&w->space);
        table_pool_done(&w->pool);
        buffer_done(&w->whole);
        buffer_done(&w->open);
        buffer_done(&w->token);
        buffer_done(&w->next_token);
        free(w->uses);
        free(w->origin);
        free(w->pending);
        return mfree(w);
}

uint32_t ring_writer_table(RingWriter *w, const Table *table) {
        uint32_t number = table_pool_add(&w->pool, table)->number;

        if (number == w->n_uses)
                ARRAY_ADD(w->uses, w->n_uses);
        return number;
}

void ring_writer_begin(RingWriter *w, const Transaction *transaction) {
        assert(w->open.size == 0 && !w->has_pieces);

        w->transaction = *transaction;
        w->n_open_changes = 0;
        w->has_rows = w->has_schema_events = w->origin_is_due = false;
        w->origin = mfree(w->origin);
}

void ring_writer_note_change(RingWriter *w, const char *origin) {
        w->has_rows = true;
        if (streq_ptr(w->origin, origin))
                return;
        string_replace(&w->origin, xstrdup(origin));
        w->origin_is_due = true;
}

static bool is_empty(const RingWriter *w) {
        return w->n_open_changes == 0 && !w->has_schema_events;
}

/* Adds the records that have to precede a change or a schema event. */
static void put_context(RingWriter *w) {
        if (is_empty(w))
                record_put_begin(&w->open, &w->transaction);
        if (w->origin_is_due)
                record_put_origin(&w->open, w->origin);
        w->origin_is_due = false;
}

void ring_writer_add_schema(RingWriter *w, const SchemaChange *schema) {
        put_context(w);
        w->has_schema_events = true;
        record_put_schema(&w->open, schema);
}

void ring_writer_add(RingWriter *w, uint32_t table_number, const Change *change) {
        put_context(w);
        w->n_open_changes++;
        record_put_change(&w->open, table_number, change);

        if (!w->uses[table_number].pending) {
                w->uses[table_number].pending = true;
                *ARRAY_ADD(w->pending, w->n_pending) = table_number;
        }
}

void ring_writer_note_resume(RingWriter *w, const ResumeToken *token, uint64_t schema_revision) {
        if (token)
                resume_token_set(&w->next_token, token->data, token->size);
        w->next_schema_revision = schema_revision;
}

void ring_writer_progress(RingWriter *w, Position position) {
        w->through.position = MAX(w->through.position, position);
        if (w->next_token.size > 0)
                resume_token_set(&w->token, w->next_token.data, w->next_token.size);
        if (w->next_schema_revision > 0)
                w->through.schema_revision = w->next_schema_revision;
        w->next_token.size = w->next_schema_revision = 0;
}

static void stamp_transaction(RingWriter *w, Position position) {
        if (!w->has_rows)
                return;
        w->through.stamp = transaction_stamp(&w->transaction, position);
        w->through.replay_from = w->transaction.position - 1;
}

static void count_transaction(RingWriter *w, Position position) {
        stamp_transaction(w, position);
        ring_writer_progress(w, position);
        w->through.last_commit = position;
        if (w->has_schema_events)
                w->through.schema_position = position;
        w->through.n_changes += w->n_open_changes;
        w->through.complete_usec = w->transaction.commit_usec;
}

void ring_writer_commit(RingWriter *w, Position position) {
        if (is_empty(w)) {
                stamp_transaction(w, position);
                ring_writer_progress(w, position);
                return;
        }

        buffer_putc(&w->open, RECORD_COMMIT);
        if (w->has_pieces) {
                w->committed = position;
                return;
        }

        record_set_position(w->open.data, position);
        buffer_put(&w->whole, w->open.data, w->open.size);
        buffer_reset(&w->open);
        count_transaction(w, position);
}

bool ring_writer_is_due(const RingWriter *w) {
        return w->whole.size >= FRAME_TARGET_BYTES || w->open.size >= FRAME_TARGET_BYTES || w->committed > 0;
}

static void forget_descriptions(RingWriter *w) {
        FOREACH_ARRAY(use, w->uses, w->n_uses)
                use->described = false;
        w->tables_address = 0;
}

static int write_frame(RingWriter *w, Frame frame, const Buffer *payload, Error *error) {
        _cleanup_(buffer_done) Buffer tables = {};
        RingAllocator *space = &w->space;
        int r;

        do {
                /* The allocator may also have begun a new segment by itself, to leave an overflow file. */
                if (w->tables_address < ring_allocator_segment(space)->base)
                        forget_descriptions(w);

                tables.size = 0;
                FOREACH_ARRAY(number, w->pending, w->n_pending) {
                        if (w->uses[*number].described)
                                continue;
                        buffer_put_varint(&tables, *number);
                        buffer_put(&tables, w->pool.tables[*number]->encoded.data,
                                   w->pool.tables[*number]->encoded.size);
                }
                r = ring_allocator_reserve(space, 2 * FRAME_HEADER_BYTES + tables.size + payload->size, frame.floor,
                                           error);
        } while (r > 0);
        if (r < 0)
                return r;

        if (tables.size > 0) {
                uint64_t address = space->address;

                r = ring_allocator_append(
                        space, &(Frame){FRAME_TABLES, (uint32_t) tables.size, w->tables_address, frame.floor},
                        tables.data, error);
                if (r < 0)
                        return r;
                w->tables_address = address;
                FOREACH_ARRAY(number, w->pending, w->n_pending)
                        w->uses[*number].described = true;
        }

        frame.size = (uint32_t) payload->size;
        frame.tables = w->tables_address;
        trace_count(0, payload->size);
        return ring_allocator_append(space, &frame, payload->data, error);
}

static int publish(RingWriter *w, Error *error) {
        ExtractorRecord *record = &w->space.record;

        resume_token_set(&w->space.token, w->token.data, w->token.size);
        if (w->through.position == record->position)
                return 0;

        if (w->through.last_commit != record->last_commit) {
                trace_count(w->through.n_changes - record->n_changes, 0);
                ring_allocator_mark(&w->space);
                record->last_commit = w->through.last_commit;
                record->n_changes = w->through.n_changes;
                record->complete_usec = w->through.complete_usec;
        }
        record->position = w->through.position;
        record->stamp = w->through.stamp;
        record->replay_from = w->through.replay_from;
        record->schema_revision = w->through.schema_revision;
        record->schema_position = w->through.schema_position;
        return server_status_write_extractor(w->space.status, record, UNSYNCED, error);
}

static int write_piece(RingWriter *w, Error *error) {
        Frame frame = {
                .type = w->committed > 0 ? FRAME_LAST_PIECE : FRAME_PIECE,
                .floor = w->has_pieces ? w->transaction.position : w->space.record.last_commit,
                .position = w->committed > 0 ? w->committed : w->transaction.position,
        };
        int r;

        r = write_frame(w, frame, &w->open, error);
        if (r < 0)
                return r;

        buffer_reset(&w->open);
        w->has_pieces = w->committed == 0;
        if (w->has_pieces)
                return 0;

        count_transaction(w, w->committed);
        w->committed = 0;
        return publish(w, error);
}

int ring_writer_flush(RingWriter *w, Error *error) {
        int r;

        if (w->whole.size > 0) {
                Frame frame = {
                        .type = FRAME_WHOLE, .floor = w->space.record.last_commit, .position = w->through.last_commit};

                r = write_frame(w, frame, &w->whole, error);
                if (r < 0)
                        return r;
                buffer_reset(&w->whole);
        }

        r = publish(w, error);
        if (r >= 0 && ring_writer_is_due(w))
                r = write_piece(w, error);
        if (r < 0)
                return r;

        for (; w->open.size == 0 && w->n_pending > 0; w->n_pending--)
                w->uses[w->pending[w->n_pending - 1]].pending = false;
        return 0;
}

int ring_writer_abort(RingWriter *w, Error *error) {
        bool had_pieces = w->has_pieces;

        buffer_reset(&w->open);
        w->has_pieces = false;
        w->committed = w->next_token.size = w->next_schema_revision = 0;
        if (!had_pieces)
                return 0;

        forget_descriptions(w);
        return ring_allocator_rewind(&w->space, error);
}

int ring_writer_discard(RingWriter *w, Error *error) {
        buffer_reset(&w->whole);
        w->through = w->space.record;
        resume_token_set(&w->token, w->space.token.data, w->space.token.size);
        return ring_writer_abort(w, error);
}
