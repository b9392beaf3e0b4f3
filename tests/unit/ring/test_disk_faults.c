/* Takes a ring through laps, an overflow and the joining of a destination, and fails the first write, sync, rename or
 * removal, then the second, until a run meets no fault. Around it stand a source that forgets what was released, and a
 * destination that must get each transaction once. Each transaction has a schema event and a resume token of its own.
 */

#include <unistd.h>

#include "base/strv.h"
#include "disk_faults.h"
#include "fixture.h"
#include "ring/consistency_check.h"
#include "ring/reader.h"
#include "ring/writer.h"
#include "tokens.h"

#define START ((Position) 1000)
#define STEP 10
#define ROW_BYTES 4000

/* The rows of each transaction. The ring holds about 65. */
static const unsigned script[] = {1, 9, 12, 2, 20, 1, 100, 3, 14, 1, 25, 8, 2};
#define N_TRANSACTIONS ((unsigned) ELEMENTSOF(script))

typedef enum Sequel {
        RESTART,          /* the process starts again, and the system's cache is intact */
        POWER_CUT,        /* at once */
        TORN_POWER_CUT,   /* at once, and some of what was not synced has reached the disk */
        RESTART_THEN_CUT, /* as soon as the next process has released anything */
} Sequel;

typedef struct World {
        void *folder;
        ServerConfig server;
        Table *table;
        Error error;

        ServerStatus *writing, *reading;
        RingWriter *writer;
        RingReader *reader;
        DestinationEntry destination;

        Position released;
        unsigned n_delivered;
        bool joined; /* a second destination was told that it has */
        bool overflowed;
} World;

static Position position_of(unsigned n) {
        return START + (Position) n * STEP;
}

static void create(World *w) {
        _cleanup_(buffer_done) ResumeToken token = token_at(START);
        ExtractorRecord record = {.address = FIRST_ADDRESS,
                                  .segment = FIRST_ADDRESS,
                                  .position = START,
                                  .last_commit = START,
                                  .current_file = 1};
        _cleanup_(server_status_freep) ServerStatus *status = NULL;
        Ring ring = {&w->server};

        assert_int_equal(folder_setup(&w->folder), 0);
        w->server = (ServerConfig){
                .name = "shop", .folder = w->folder, .queue_file_bytes = 136 * KIB, .overflow_bytes = 8 * MIB};
        for (int i = 1; i <= 2; i++) {
                _cleanup_free_ char *path = xasprintf("%s/queue.%03d", w->server.folder, i);

                strv_add(&w->server.queue_files, path);
        }
        w->table = table_new(7, "test", "public", "item");
        table_add_column(w->table, &(Column){.name = "body", .type = "text", .id = 1, .kind = KIND_TEXT});
        w->released = START;

        assert_int_equal(sd_id128_randomize(&ring.init_id), 0);
        assert_int_equal(ring_create(&ring, START, FIRST_ADDRESS, &w->error), 0);
        assert_int_equal(resume_token_save(&w->server, ring.init_id, &token, &record.token_sum, &w->error), 0);
        assert_int_equal(server_status_create(&w->server, ring.init_id, &record, &w->error), 0);
        assert_int_equal(server_status_open(&w->server, true, &status, &w->error), 0);
        assert_int_equal(server_status_add(status, (char *[]){"replica", NULL}, &w->error), 0);
}

static void end_processes(World *w) {
        w->reader = ring_reader_free(w->reader);
        w->writer = ring_writer_free(w->writer);
        w->reading = server_status_free(w->reading);
        w->writing = server_status_free(w->writing);
}

static void destroy(World *w) {
        end_processes(w);
        disk_end();
        table_free(w->table);
        strv_free(w->server.queue_files);
        error_done(&w->error);
        assert_int_equal(folder_teardown(&w->folder), 0);
}

/* Takes up to N_MOST transactions, and says so in the status file. */
static int deliver(World *w, unsigned n_most) {
        unsigned n_rows = 0, n_gaps = 0, last = w->n_delivered + n_most;
        Event event = {};
        int r;

        assert_int_equal(
                ring_reader_seek(w->reader, position_of(w->n_delivered), w->destination.record.address, &w->error), 0);
        while (w->n_delivered < last && (r = ring_reader_next(w->reader, &event, &w->error)) != 0) {
                if (r < 0)
                        fail_msg("After a failed %s: %s", disk_failed_call(), w->error.message);
                assert_int_equal(event.position, position_of(w->n_delivered + 1));
                if (event.type == EVENT_CHANGE) {
                        assert_int_equal(event.change.after->size, ROW_BYTES);
                        assert_int_equal(event.change.after->data[0], w->n_delivered);
                        assert_int_equal(event.change.after->data[ROW_BYTES - 1], n_rows++);
                } else if (event.type == EVENT_SCHEMA) {
                        assert_int_equal(event.schema.since, event.position);
                        n_gaps++;
                } else if (event.type == EVENT_COMMIT) {
                        assert_int_equal(n_gaps, 1);
                        assert_int_equal(n_rows, script[w->n_delivered++]);
                        n_rows = n_gaps = 0;
                }
        }

        w->destination.record.position = position_of(w->n_delivered);
        w->destination.record.address = ring_reader_address(w->reader);
        return server_status_write_destination(w->reading, w->destination.index, &w->destination.record,
                                               w->n_delivered % 4 == 0 ? DURABLE : UNSYNCED, &w->error);
}

static int start_processes(World *w) {
        _cleanup_(buffer_done) ResumeToken token = {};
        DestinationEntry second;
        int r;

        assert_int_equal(server_status_open(&w->server, true, &w->writing, &w->error), 0);
        assert_int_equal(server_status_open(&w->server, true, &w->reading, &w->error), 0);
        assert_int_equal(server_status_find(w->reading, "replica", &w->destination, &w->error), 1);
        assert_in_range(server_status_find(w->reading, "second", &second, &w->error), w->joined, 1);
        if (consistency_check_ring(&(Ring){&w->server, server_status_init_id(w->reading)}, w->reading, &w->error) < 0)
                fail_msg("After a failed %s: %s", disk_failed_call(), w->error.message);
        w->reader = ring_reader_new(&w->server, w->reading);

        /* The sender may come first. */
        r = deliver(w, 1);
        if (r < 0)
                return r;

        if (resume_token_load(&w->server, w->writing, &token, &w->error) < 0)
                fail_msg("After a failed %s: %s", disk_failed_call(), w->error.message);
        r = ring_writer_open(&w->server, w->writing, &token, &w->writer, &w->error);
        if (r < 0)
                return r;

        const ExtractorRecord *end = &w->writer->through;
        assert_true(end->position >= w->released);
        assert_token_is_at(&token, end->position);
        assert_int_equal(position_of((unsigned) end->schema_revision), end->position);
        return 0;
}

/* The second destination keeps up with the first. */
static int join(World *w) {
        DestinationEntry second;
        int r = server_status_add(w->reading, (char *[]){"second", NULL}, &w->error);

        if (r < 0)
                return r;
        w->joined = true;
        assert_int_equal(server_status_find(w->reading, "second", &second, &w->error), 1);
        second.record.holding = false;
        return server_status_write_destination(w->reading, second.index, &second.record, DURABLE, &w->error);
}

static int flush(World *w) {
        int r;

        /* The destination takes its time, so the ring holds what it alone has. */
        for (unsigned try = 0; (r = ring_writer_flush(w->writer, &w->error)) == -ENOBUFS; try++) {
                assert_in_range(try, 0, N_TRANSACTIONS);
                r = deliver(w, 1);
                if (r < 0)
                        break;
        }
        w->overflowed = w->overflowed || w->writer->space.record.overflow_bytes > 0;
        return r;
}

static int extract(World *w, unsigned index) {
        _cleanup_(buffer_done) ResumeToken token = token_at(position_of(index + 1));
        char body[ROW_BYTES];
        const Value row = value_of(memset(body, (int) index, sizeof body), sizeof body);

        ring_writer_begin(w->writer, &(Transaction){.position = position_of(index + 1) - 1, .id = index + 1});
        for (unsigned i = 0; i < script[index]; i++) {
                body[ROW_BYTES - 1] = (char) i;
                ring_writer_add(w->writer, ring_writer_table(w->writer, w->table),
                                &(Change){OP_INSERT, w->table, .after = &row});

                int r = ring_writer_is_due(w->writer) ? flush(w) : 0;
                if (r < 0)
                        return r;
        }
        ring_writer_add_schema(w->writer, &(SchemaChange){SCHEMA_GAP, w->table->id, .since = position_of(index + 1)});
        ring_writer_note_resume(w->writer, &token, index + 1);
        ring_writer_commit(w->writer, position_of(index + 1));
        return flush(w);
}

static int release(World *w) {
        Position awaited;
        int r = ring_allocator_tidy(&w->writer->space, &awaited, &w->error);

        if (r >= 0)
                r = ring_allocator_sync(&w->writer->space, &w->error);
        if (r >= 0)
                w->released = check_stored_token(&w->server, w->reading);
        return r;
}

/* The life of one pair of processes, up to a failure, the script's end, or, if BRIEFLY, the next release. */
static int live(World *w, bool briefly) {
        int r = start_processes(w);

        for (unsigned index = r < 0 ? 0 : (unsigned) (w->writer->through.position - START) / STEP;
             r >= 0 && index < N_TRANSACTIONS; index++) {
                r = index >= 4 && index < 8 ? join(w) : 0;
                if (r >= 0)
                        r = extract(w, index);
                if (r >= 0 && (index % 2 == 1 || briefly))
                        r = release(w);
                if (briefly)
                        break;
        }
        if (r >= 0 && !briefly)
                r = deliver(w, N_TRANSACTIONS);
        end_processes(w);
        return r;
}

/* Returns the call that has failed, or NULL if there were not so many. */
static const char *run(unsigned number, DiskFailure how, Sequel sequel) {
        _cleanup_(destroy) World w = {};
        int r;

        create(&w);
        disk_begin(w.folder, number, how);
        r = live(&w, false);

        if (disk_failed_call()) {
                assert_int_equal(r, how == FAIL_HALFWAY ? -ENOSPC : -EIO);
                assert_int_equal(w.error.code, MSG_FILE_IO);
                assert_contains(w.error.message, w.server.folder);

                if (sequel == RESTART_THEN_CUT)
                        assert_int_equal(live(&w, true), 0);
                if (sequel != RESTART)
                        disk_cut_power(sequel == TORN_POWER_CUT ? number : 0);
                r = live(&w, false);
        } else
                assert_true(w.overflowed && w.joined);

        if (r < 0)
                fail_msg("After call %u, a failed %s: %s", number, disk_failed_call(), w.error.message);
        assert_int_equal(w.n_delivered, N_TRANSACTIONS);
        return disk_failed_call();
}

static void sweep(Sequel sequel) {
        _cleanup_(strv_freep) char **calls = NULL;
        unsigned n_runs = 0;
        const char *call;

        /* Over the four sweeps, each call fails in both ways. */
        for (; (call = run(n_runs + 1, (n_runs + sequel) % N_DISK_FAILURES, sequel)); n_runs++)
                if (!strv_contains(calls, call))
                        strv_add(&calls, call);

        STRV_FOREACH(expected, ((char *[]){"pwrite", "fdatasync", "fsync", "rename", "remove", NULL}))
                assert_true(strv_contains(calls, *expected));
        print_message("%u runs\n", n_runs);
}

static void test_restart_after_any_failed_call_loses_nothing(void **state) {
        sweep(RESTART);
}

static void test_power_cut_at_any_call_loses_nothing(void **state) {
        sweep(POWER_CUT);
}

static void test_power_cut_that_tears_the_writes_loses_nothing(void **state) {
        sweep(TORN_POWER_CUT);
}

static void test_what_a_failed_sync_has_dropped_is_written_again_before_it_is_released(void **state) {
        sweep(RESTART_THEN_CUT);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_restart_after_any_failed_call_loses_nothing),
                cmocka_unit_test(test_power_cut_at_any_call_loses_nothing),
                cmocka_unit_test(test_power_cut_that_tears_the_writes_loses_nothing),
                cmocka_unit_test(test_what_a_failed_sync_has_dropped_is_written_again_before_it_is_released),
        };

        /* The syncs are simulated, so a real disk would only be slower. */
        if (access("/dev/shm", W_OK) >= 0)
                (void) setenv("TMPDIR", "/dev/shm", false);
        return cmocka_run_group_tests(tests, NULL, NULL);
}
