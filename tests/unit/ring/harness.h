#pragma once

/* A ring with its writer, a reader and one destination. */

#include "tokens.h"

#include "base/strv.h"
#include "ring/reader.h"
#include "ring/resize.h"
#include "ring/writer.h"

#define START ((Position) 1000)
#define STEP 10
#define ROW_BYTES 1000

/* A ring of three files of 1 MiB with one destination. Transaction N ends at START + N * STEP. */
typedef struct Fixture {
        void *folder;
        ServerConfig server;
        Table *table;
        ServerStatus *writing, *reading;
        RingWriter *writer;
        RingReader *reader;
        DestinationEntry destination;
        Error error;
} Fixture;

static Position position_of(unsigned n) {
        return START + (Position) n * STEP;
}

static void restart_writer(Fixture *t) {
        _cleanup_(buffer_done) ResumeToken token = {};

        t->writer = ring_writer_free(t->writer);
        assert_int_equal(resume_token_load(&t->server, t->writing, &token, &t->error), 0);
        assert_int_equal(ring_writer_open(&t->server, t->writing, &token, &t->writer, &t->error), 0);
}

static void open_ring(Fixture *t) {
        assert_int_equal(server_status_open(&t->server, true, &t->writing, &t->error), 0);
        assert_int_equal(server_status_open(&t->server, true, &t->reading, &t->error), 0);
        assert_int_equal(server_status_lock(t->writing, STATUS_EXTRACTOR, &t->error), 0);
        assert_int_equal(server_status_add(t->reading, (char *[]){"replica", NULL}, &t->error), 0);
        assert_int_equal(server_status_find(t->reading, "replica", &t->destination, &t->error), 1);

        restart_writer(t);
        t->reader = ring_reader_new(&t->server, t->reading);
        assert_int_equal(ring_reader_seek(t->reader, t->destination.record.position, 0, &t->error), 0);
}

static void close_ring(Fixture *t) {
        t->reader = ring_reader_free(t->reader);
        t->writer = ring_writer_free(t->writer);
        t->reading = server_status_free(t->reading);
        t->writing = server_status_free(t->writing);
}

static int setup(void **state) {
        _cleanup_(buffer_done) ResumeToken token = token_at(START);
        ExtractorRecord record = {.address = FIRST_ADDRESS,
                                  .segment = FIRST_ADDRESS,
                                  .position = START,
                                  .last_commit = START,
                                  .current_file = 1};
        Fixture *t = *state = xnew0(Fixture, 1);
        Ring ring = {&t->server};

        assert_int_equal(folder_setup(&t->folder), 0);
        t->server =
                (ServerConfig){.name = "shop", .folder = t->folder, .queue_file_bytes = MIB, .overflow_bytes = 8 * MIB};
        for (int i = 1; i <= 3; i++) {
                _cleanup_free_ char *path = xasprintf("%s/queue.%03d", t->server.folder, i);

                strv_add(&t->server.queue_files, path);
        }
        t->table = table_new(7, "test", "public", "item");
        table_add_column(t->table, &(Column){.name = "body", .type = "text", .id = 1, .kind = KIND_TEXT});

        assert_int_equal(sd_id128_randomize(&ring.init_id), 0);
        assert_int_equal(ring_create(&ring, START, FIRST_ADDRESS, &t->error), 0);
        assert_int_equal(resume_token_save(&t->server, ring.init_id, &token, &record.token_sum, &t->error), 0);
        assert_int_equal(server_status_create(&t->server, ring.init_id, &record, &t->error), 0);
        open_ring(t);
        return 0;
}

static int teardown(void **state) {
        _cleanup_free_ Fixture *t = *state;

        close_ring(t);
        table_free(t->table);
        strv_free(t->server.queue_files);
        error_done(&t->error);
        return folder_teardown(&t->folder);
}

/* Every byte of a row tells its transaction. */
static int write_rows(Fixture *t, unsigned n, size_t n_rows, size_t row_bytes) {
        _cleanup_free_ char *body = memset(xcalloc(row_bytes, 1), (int) n, row_bytes);
        const Value row = value_of(body, row_bytes);

        ring_writer_begin(t->writer, &(Transaction){.position = position_of(n) - 1, .id = n});
        for (size_t i = 0; i < n_rows; i++) {
                ring_writer_add(t->writer, ring_writer_table(t->writer, t->table),
                                &(Change){OP_INSERT, t->table, .after = &row});

                int r = ring_writer_is_due(t->writer) ? ring_writer_flush(t->writer, &t->error) : 0;
                if (r < 0)
                        return r;
        }
        return 0;
}

static void note_token(Fixture *t, Position position, uint64_t schema_revision) {
        _cleanup_(buffer_done) ResumeToken token = token_at(position);

        ring_writer_note_resume(t->writer, &token, schema_revision);
}

static inline int write_transaction(Fixture *t, unsigned n, size_t n_rows) {
        int r = write_rows(t, n, n_rows, ROW_BYTES);

        if (r < 0)
                return r;
        note_token(t, position_of(n), 0);
        ring_writer_commit(t->writer, position_of(n));
        return ring_writer_flush(t->writer, &t->error);
}

static void hold(Fixture *t, Position position) {
        t->destination.record.position = position;
        assert_int_equal(server_status_write_destination(t->reading, t->destination.index, &t->destination.record,
                                                         UNSYNCED, &t->error),
                         0);
}

static inline void sync_ring(Fixture *t) {
        assert_int_equal(ring_allocator_sync(&t->writer->space, &t->error), 0);
}

/* Does what hdectl resize does, between a stop and a start of the workers. */
static inline void resize_ring(Fixture *t, uint64_t queue_file_bytes) {
        uint64_t unsent_bytes;

        close_ring(t);
        t->server.queue_file_bytes = queue_file_bytes;
        if (resize(&t->server, NULL, &unsent_bytes, &t->error) < 0)
                fail_msg("%s", t->error.message);
        open_ring(t);
}

#define ring_test(f) cmocka_unit_test_setup_teardown(f, setup, teardown)
