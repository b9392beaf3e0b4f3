#include "ring/reader.h"

#include "base/strv.h"
#include "change/origin.h"
#include "change/table_pool.h"
#include "ring/frame_reader.h"
#include "ring/record.h"

#define SEEK_TRIES 10

struct RingReader {
        FrameReader frames;
        FrameReader aside; /* reads earlier or later frames without losing the current payload */
        ExtractorRecord end;

        TablePool pool;
        const Table **tables; /* by their numbers in the open segment */
        size_t n_tables;
        uint64_t tables_address; /* the latest FRAME_TABLES that they come from */
        Value *values;
        size_t n_values;

        uint64_t frame_address, next_address;
        Cursor payload;
        Position position;
        bool in_transaction;
        Transaction transaction;
        Transaction committed; /* the last transaction with changes that was returned in full */
        uint64_t seq;
        char *origin;        /* of the open transaction's next changes */
        SchemaChange schema; /* the last schema event, whose table and cause belong to the reader */
};

static void replace_schema(RingReader *r, SchemaChange schema) {
        table_free((Table *) r->schema.table);
        free((char *) r->schema.cause);
        r->schema = schema;
}

RingReader *ring_reader_new(const ServerConfig *server, ServerStatus *status) {
        RingReader *r = xnew0(RingReader, 1);

        frame_reader_init(&r->frames, server, status);
        frame_reader_init(&r->aside, server, status);
        return r;
}

RingReader *ring_reader_free(RingReader *r) {
        if (!r)
                return NULL;
        frame_reader_done(&r->frames);
        frame_reader_done(&r->aside);
        table_pool_done(&r->pool);
        free(r->tables);
        free(r->values);
        free(r->origin);
        replace_schema(r, (SchemaChange){});
        return mfree(r);
}

int ring_reader_refresh(RingReader *r, ExtractorRecord *ret, Error *error) {
        int k = frame_reader_refresh(&r->frames, &r->end, error);

        if (ret)
                *ret = r->end;
        return k;
}

static int malformed(RingReader *r, Error *error) {
        return segment_damaged(&r->frames.ring, &r->frames.segment, "holds a malformed record", error);
}

static int open_aside(RingReader *r, Error *error) {
        r->aside.generation = r->frames.generation;
        r->aside.end = r->frames.end;
        r->aside.synced = r->frames.synced;
        return frame_reader_open(&r->aside, &r->frames.segment, error);
}

/* Follows the chain of FRAME_TABLES back from ADDRESS to where it was read before. */
static int load_tables(RingReader *r, uint64_t address, Error *error) {
        int k = open_aside(r, error);

        for (uint64_t at = address; k >= 0 && at > 0 && at != r->tables_address;) {
                Frame frame;
                Cursor c;

                k = frame_reader_get(&r->aside, at, &frame, &c, error);
                if (k < 0)
                        return k;
                if (frame.type != FRAME_TABLES || frame.tables >= at)
                        return malformed(r, error);

                while (cursor_left(&c) > 0) {
                        uint64_t number = cursor_varint(&c);
                        _cleanup_(table_freep) Table *table = table_decode(&c);

                        if (!table || number >= UINT32_C(1) << 24)
                                return malformed(r, error);
                        while (r->n_tables <= number)
                                ARRAY_ADD(r->tables, r->n_tables);
                        r->tables[number] = table_pool_add(&r->pool, table)->table;

                        if (r->n_values <= 2 * table->n_columns) {
                                r->n_values = 2 * table->n_columns + 1;
                                r->values = xreallocarray(r->values, r->n_values, sizeof *r->values);
                        }
                }
                at = frame.tables;
        }

        if (k >= 0)
                r->tables_address = address;
        return k;
}

/* Finds the commit position of the transaction that has just begun, by reading ahead to its last piece. */
static int find_position(RingReader *r, Position *ret, Error *error) {
        int k = open_aside(r, error);

        for (uint64_t at = r->next_address; k >= 0;) {
                Frame frame;
                Cursor c;

                k = frame_reader_get(&r->aside, at, &frame, &c, error);
                if (k < 0)
                        break;
                at += FRAME_HEADER_BYTES + frame.size;

                if (frame.type == FRAME_LAST_PIECE) {
                        *ret = frame.position;
                        break;
                }
                if (frame.type == FRAME_WHOLE)
                        return malformed(r, error);
                if (frame.type == FRAME_END)
                        k = frame_reader_open_next(&r->aside, at, error);
        }

        frame_reader_done(&r->aside);
        return k;
}

/* Goes on to the next frame that holds something after the reader's position. Returns 0 at the end. */
static int next_frame(RingReader *r, Error *error) {
        while (r->next_address < r->frames.end) {
                Frame frame;
                Cursor payload;
                int k;

                k = frame_reader_get(&r->frames, r->next_address, &frame, &payload, error);
                if (k < 0)
                        return k;
                r->frame_address = r->next_address;
                r->next_address += FRAME_HEADER_BYTES + frame.size;

                if (frame.type == FRAME_END) {
                        r->tables_address = 0;
                        k = frame_reader_open_next(&r->frames, r->next_address, error);
                        if (k < 0)
                                return k;
                        continue;
                }
                if (frame.type == FRAME_TABLES ||
                    (frame.type == FRAME_LAST_PIECE ? frame.floor : frame.position) <= r->position)
                        continue;

                k = frame.tables == r->tables_address ? 0 : load_tables(r, frame.tables, error);
                if (k < 0)
                        return k;
                r->payload = payload;
                return 1;
        }

        if (r->in_transaction)
                return malformed(r, error);
        r->position = MAX(r->position, r->end.position);
        return 0;
}

/* Reads a change or a schema event. */
static void read_content(RingReader *r, uint8_t tag, Event *ret) {
        /* The writer puts an origin and the record that follows it into one frame. */
        if (tag == RECORD_ORIGIN) {
                string_replace(&r->origin, origin_decode(&r->payload));
                tag = cursor_u8(&r->payload);
        }

        if (tag == RECORD_SCHEMA || tag == RECORD_FORMAT_1_WITHHELD) {
                replace_schema(r, tag == RECORD_SCHEMA
                                          ? record_get_schema(&r->payload)
                                          : record_get_format_1_withheld(&r->payload, r->tables, r->n_tables));
                *ret = (Event){EVENT_SCHEMA, .schema = r->schema};
        } else {
                ret->type = EVENT_CHANGE;
                record_get_change(&r->payload, tag, r->tables, r->n_tables, r->values, &ret->change);
        }

        /* A change must have the same number if its transaction is extracted again, with other schema events. Format 1
         * counted its withheld changes, and the numbers of rejected rows are stored. */
        ret->change.seq = r->seq;
        r->seq += tag != RECORD_SCHEMA;
        ret->change.origin = r->origin;
}

static int next_record(RingReader *r, Event *ret, Error *error) {
        uint8_t tag = cursor_u8(&r->payload);

        if ((tag == RECORD_BEGIN) == r->in_transaction)
                return malformed(r, error);

        if (tag == RECORD_BEGIN) {
                r->transaction = record_get_begin(&r->payload);
                r->in_transaction = true;
                r->seq = 0;
                r->origin = mfree(r->origin);
                *ret = (Event){.type = EVENT_BEGIN};

                int k = r->transaction.position == 0 ? find_position(r, &r->transaction.position, error) : 0;
                if (k < 0)
                        return k;
        } else if (tag == RECORD_COMMIT) {
                r->in_transaction = false;
                *ret = (Event){.type = EVENT_COMMIT};
        } else
                read_content(r, tag, ret);

        ret->position = r->transaction.position;
        ret->change.transaction = &r->transaction;
        return r->payload.bad ? malformed(r, error) : 0;
}

int ring_reader_next(RingReader *r, Event *ret, Error *error) {
        for (;;) {
                int k = cursor_left(&r->payload) > 0 ? 1 : next_frame(r, error);

                /* The extractor may reuse a file that the reader has finished with before the reader has opened the
                 * next one. */
                if (k == -ERANGE && !r->in_transaction)
                        return -ERESTART;
                if (k <= 0)
                        return k;
                k = next_record(r, ret, error);
                if (k < 0)
                        return k;

                if (ret->position <= r->position)
                        continue;
                if (ret->type == EVENT_COMMIT) {
                        r->position = ret->position;
                        /* A transaction of schema events alone may not come again if the ring loses its end. */
                        if (r->seq > 0)
                                r->committed = r->transaction;
                }
                return 1;
        }
}

static int list_segments(RingReader *r, Segment **ret, size_t *ret_first, size_t *ret_last, Error *error) {
        size_t n;
        int k = ring_reader_refresh(r, NULL, error);

        if (k < 0 && k != -ERESTART)
                return k;
        return segments_list(&r->frames.ring, r->frames.end, ret, &n, ret_first, ret_last, error);
}

/* Whether reading from ADDRESS on misses nothing after the reader's position. */
static bool hint_is_good(RingReader *r, const Segment *segment, uint64_t address) {
        Frame frame;
        Cursor c;

        if (address > r->frames.end || frame_reader_open(&r->frames, segment, NULL) < 0)
                return false;
        if (address == r->frames.end)
                return r->end.last_commit <= r->position;
        return frame_reader_get(&r->frames, address, &frame, &c, NULL) >= 0 && frame.floor <= r->position;
}

static int seek(RingReader *r, Position after, uint64_t address, Error *error) {
        _cleanup_free_ Segment *segments = NULL;
        size_t first = 0, last = 0, i;
        int k;

        k = list_segments(r, &segments, &first, &last, error);
        if (k < 0)
                return k;

        r->position = after;
        r->payload = (Cursor){};
        r->in_transaction = false;
        r->tables_address = 0;

        for (i = last; segments[i].floor > after; i--)
                if (i == first)
                        return ring_overtaken(r->frames.ring.server, error);

        if (after >= r->end.last_commit && i == last)
                address = r->frames.end;
        if (address > segments[i].base && (i == last || address < segments[i + 1].base) &&
            hint_is_good(r, &segments[i], address)) {
                r->next_address = address;
                return 0;
        }

        r->next_address = segments[i].base;
        return frame_reader_open(&r->frames, &segments[i], error);
}

int ring_reader_seek(RingReader *r, Position after, uint64_t address, Error *error) {
        /* A reader that has caught up keeps no file from being reused, so the extractor may swap files between any two
         * steps of a seek. */
        for (unsigned try = 0; try < SEEK_TRIES; try++) {
                int k = seek(r, after, address, error);

                if (k != -ERANGE)
                        return k;
        }
        return frame_reader_explain_gap(&r->frames, error);
}

int ring_reader_oldest(RingReader *r, Position *ret, Error *error) {
        _cleanup_free_ Segment *segments = NULL;
        size_t first = 0, last = 0;
        int k;

        k = list_segments(r, &segments, &first, &last, error);
        if (k >= 0)
                *ret = segments[first].floor;
        return k;
}

Position ring_reader_position(const RingReader *r) {
        return r->position;
}

uint64_t ring_reader_address(const RingReader *r) {
        return cursor_left(&r->payload) > 0 ? r->frame_address : r->next_address;
}

uint64_t ring_reader_stamp(const RingReader *r, Position position) {
        return r->committed.position == position ? transaction_stamp(&r->committed, position) : STAMP_NO_TRANSACTION;
}

int ring_reader_peek_time(RingReader *r, Position after, uint64_t address, uint64_t *ret_usec, Error *error) {
        int k = ring_reader_seek(r, after, address, error);

        /* A large transaction's time is in its first piece, so there is no need to find its end. */
        if (k >= 0)
                k = next_frame(r, error);
        if (k <= 0)
                return k;

        Cursor first = r->payload;
        if (cursor_u8(&first) != RECORD_BEGIN)
                return malformed(r, error);

        r->transaction = record_get_begin(&first);
        if (r->transaction.position != 0) {
                Event event = {};

                k = ring_reader_next(r, &event, error);
        }
        if (k > 0)
                *ret_usec = r->transaction.commit_usec;
        return k;
}
