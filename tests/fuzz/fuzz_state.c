/* The files that hde keeps, and what its processes tell each other. The input gives what stands inside the checksums,
 * and those are made to fit. */

#include <fcntl.h>
#include <sched.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/checked_record.h"
#include "base/file.h"
#include "base/strv.h"
#include "base/text.h"
#include "change/envelope.h"
#include "fuzz.h"
#include "log/trace_file.h"
#include "pool/scheduler.h"
#include "ring/allocator.h"
#include "ring/reader.h"
#include "ring/record.h"
#include "roles/pooled_link.h"
#include "sink/jsonl/line_file.h"
#include "state/apply_limit.h"
#include "state/liveness.h"
#include "status/metrics.h"
#include "status/ring_diagram.h"
#include "status/table.h"

#define START ((Position) 1000)

/* As in test_corruption.c. */
int sched_yield(void) {
        return 0;
}

/* Each sealed piece gets the next field as its payload. The last piece may grow the file. */
static void replace_pieces(const Buffer *intact, const Field *fields, size_t n_fields, Buffer *out) {
        Cursor payload;

        buffer_put(out, intact->data, intact->size);
        for (size_t offset = 0; offset < intact->size && n_fields > 0; offset += SECTOR_BYTES) {
                _cleanup_free_ char *magic = xstrndup(intact->data + offset, 8);
                size_t size = out->size;

                if (!sample_piece_at(intact, offset, &payload))
                        continue;
                out->size = offset;
                checked_record_encode(out, magic, fields->data, fields->size);
                out->size = MAX(out->size, size);
                fields++;
                n_fields--;
        }
}

/* Pairs of an offset and a byte to put there, and a size to cut the file to. */
static void spoil(Cursor edits, Buffer *file) {
        while (cursor_left(&edits) > 0 && file->size > 0) {
                size_t offset = cursor_varint(&edits) % file->size;

                if (cursor_left(&edits) > 0)
                        file->data[offset] = (char) cursor_u8(&edits);
                else
                        file->size = offset;
        }
}

static void show_status(const SampleState *s, Buffer *out) {
        _cleanup_(status_reader_freep) StatusReader *reader = status_reader_new(s->config);
        _cleanup_json_ json_object *status = status_json_new();

        status_json_add(status, status_json_node(reader, s->config, s->server->node, &(Target){}));
        status_table_put(out, status, false);
        ring_diagram_put(out, status, 80);
        status_metrics_put(out, status);
}

/* The number of a file and edits for spoil(), then the payloads of its pieces. */
static bool run_file(const Field *fields, size_t n_fields) {
        Cursor first = cursor_of(fields->data, fields->size);
        size_t index = cursor_u8(&first) % N_SAMPLE_FILES;
        const SampleState *s = fuzz_state();
        _cleanup_free_ char *path = sample_path(s, &sample_files[index]);
        _cleanup_(buffer_done) Buffer intact = {}, file = {}, out = {};
        _cleanup_(error_done) Error error = {};
        int r;

        must(file_read_all(path, MIB, &intact) == 0);
        replace_pieces(&intact, fields + 1, LESS_BY(n_fields, 1), &file);
        spoil(first, &file);
        sample_write(path, file.data, file.size);

        r = sample_files[index].read(s, &out, &error);
        if (r < 0 && r != -ERESTART)
                must_explain(&error);
        if (index < SAMPLE_LAYOUT)
                show_status(s, &out);

        sample_write(path, intact.data, intact.size);
        return r >= 0;
}

static void seed_files(Seeds *seeds) {
        for (size_t i = 0; i < N_SAMPLE_FILES; i++) {
                _cleanup_free_ char *path = sample_path(fuzz_state(), &sample_files[i]);
                _cleanup_(buffer_done) Buffer file = {};
                Buffer *seed = seed_begin(seeds);
                Cursor payload;

                must(file_read_all(path, MIB, &file) == 0);
                buffer_putc(seed, (char) i);
                for (size_t offset = 0; offset < file.size; offset++)
                        if (sample_piece_at(&file, offset, &payload)) {
                                seed_next_field(seed);
                                buffer_put(seed, payload.at, cursor_left(&payload));
                        }
        }
}

/* A frame is its type, the number of the frame that has its tables, its floor and position beyond START, and its
 * payload. Returns the position. */
static Position put_frame(const Ring *ring, Segment *segment, Cursor c, uint64_t *addresses, size_t number) {
        Frame frame = {.type = cursor_u8(&c) % N_FRAME_TYPES};
        uint8_t tables = cursor_u8(&c);
        uint64_t address = addresses[number];
        char header[FRAME_HEADER_BYTES];

        frame.tables = tables > 0 ? addresses[(tables - 1U) % (number + 1)] : 0;
        frame.floor = START + cursor_u8(&c);
        frame.position = START + cursor_u8(&c);
        frame.size = (uint32_t) cursor_left(&c);
        frame_encode(&frame, segment, address, c.at, header);

        _cleanup_close_ int fd = segment_open(ring, segment, O_RDWR, NULL);
        must(fd >= 0 && file_write_at(fd, header, sizeof header, segment_offset(segment, address)) == 0 &&
             file_write_at(fd, c.at, frame.size, segment_offset(segment, address) + sizeof header) == 0);
        addresses[number + 1] = address + sizeof header + frame.size;

        if (frame.type == FRAME_END && segment->file < strv_length(ring->server->queue_files)) {
                *segment =
                        (Segment){segment->file + 1, addresses[number + 1], segment->base, segment->file, frame.floor};
                closep(&fd);
                fd = segment_begin(ring, segment, NULL);
        }
        return frame.position;
}

static bool read_ring(const ServerConfig *server, ServerStatus *status, Position after, uint64_t hint) {
        _cleanup_(ring_reader_freep) RingReader *reader = ring_reader_new(server, status);
        _cleanup_(buffer_done) Buffer out = {};
        _cleanup_(error_done) Error error = {};
        bool in_transaction = false;
        uint64_t usec;
        Event event;
        int r;

        (void) ring_reader_peek_time(reader, after, hint, &usec, NULL);
        r = ring_reader_seek(reader, after, hint, &error);
        while (r >= 0 && (r = ring_reader_next(reader, &event, &error)) > 0) {
                /* Whole transactions, in the order of their positions. */
                must(event.position > after && in_transaction == (event.type != EVENT_BEGIN));
                in_transaction = event.type != EVENT_COMMIT;
                if (event.type == EVENT_COMMIT)
                        after = event.position;
                if (event.type == EVENT_CHANGE)
                        sample_put_change(&out, &event.change);
                if (event.type == EVENT_SCHEMA)
                        record_put_schema(&out, &event.schema);
        }

        if (r < 0)
                must_explain(&error);
        must(r < 0 || !in_transaction);
        return r == 0 && out.size > 0;
}

/* Where to seek and with which frame as the hint, then the frames. */
static bool run_frames(const Field *fields, size_t n_fields) {
        _cleanup_free_ char *folder = path_resolve(fuzz_state()->config->state_folder, "frames");
        _cleanup_free_ char *one = path_resolve(folder, "1"), *two = path_resolve(folder, "2");
        _cleanup_free_ uint64_t *addresses = xnew0(uint64_t, n_fields + 1);
        const ServerConfig server = {"shop", .folder = folder, .queue_files = (char *[]){one, two, NULL},
                                     .queue_file_bytes = SEGMENT_HEADER_BYTES};
        _cleanup_(server_status_freep) ServerStatus *status = NULL;
        Cursor first = cursor_of(fields->data, fields->size);
        Segment segment = {.file = 1, .base = FIRST_ADDRESS};
        ExtractorRecord record = {};
        const Ring ring = {&server};
        size_t n_frames = LESS_BY(n_fields, 1);

        must(folder_create(folder, 0755, NULL) >= 0 && ring_remove(&server, NULL) == 0);
        must(ring_create(&ring, START, FIRST_ADDRESS, NULL) == 0);
        _cleanup_close_ int fd = segment_open(&ring, &segment, O_RDONLY, NULL);

        addresses[0] = FIRST_ADDRESS;
        for (size_t i = 0; i < n_frames; i++)
                record.position = record.last_commit =
                        put_frame(&ring, &segment, cursor_of(fields[i + 1].data, fields[i + 1].size), addresses, i);
        record.address = addresses[n_frames];
        record.segment = segment.base;
        record.segment_file = segment.file;
        must(server_status_create(&server, ring.init_id, &record, NULL) == 0 &&
             server_status_open(&server, false, &status, NULL) == 0);

        Position after = START + cursor_u8(&first);
        return read_ring(&server, status, after, addresses[cursor_u8(&first) % (n_frames + 1)]);
}

static void seed_frame(Buffer *seed, FrameType type, char tables, char floor, char position) {
        seed_next_field(seed);
        buffer_put(seed, (char[]){(char) type, tables, floor, position}, 4);
}

static void seed_tables(Buffer *seed, const Table *table, char floor) {
        seed_frame(seed, FRAME_TABLES, 0, floor, 0);
        buffer_put_varint(seed, 0);
        table_encode(table, seed);
}

static void seed_frames(Seeds *seeds) {
        _cleanup_(table_freep) Table *table = sample_table();
        Value row[N_KINDS];
        const Change changes[] = {
                {OP_INSERT, table, .after = row},
                {OP_UPDATE, table, row, row},
                {OP_DELETE, table, row},
                {OP_TRUNCATE, table},
        };

        sample_row(row);
        row[KIND_OTHER] = (Value){.state = VALUE_NULL};
        FOREACH_ARRAY(change, changes, ELEMENTSOF(changes)) {
                Buffer *seed = seed_begin(seeds);

                buffer_put(seed, "\0\0", 2);
                seed_tables(seed, table, 0);
                seed_frame(seed, FRAME_WHOLE, 1, 0, 10);
                size_t begin = seed->size;
                record_put_begin(seed, &(Transaction){.id = 1});
                record_set_position(seed->data + begin, START + 10);
                record_put_change(seed, 0, &changes[0]);
                record_put_origin(seed, "0123456789abcdef shop\n");
                record_put_change(seed, 0, change);
                record_put_schema(seed,
                                  &(SchemaChange){(SchemaChangeKind) (change - changes), table->id, table, 5, "why"});
                buffer_put(seed, (char[]){RECORD_FORMAT_1_WITHHELD, 0}, 2);
                buffer_putc(seed, RECORD_COMMIT);
                if (change->op != OP_TRUNCATE)
                        continue;

                /* Then one in pieces, which goes on in the next file. */
                seed_frame(seed, FRAME_PIECE, 1, 10, 19);
                record_put_begin(seed, &(Transaction){.id = 2});
                record_put_change(seed, 0, change);
                seed_frame(seed, FRAME_END, 0, 19, 0);
                seed_tables(seed, table, 19);
                seed_frame(seed, FRAME_LAST_PIECE, 5, 19, 20);
                record_put_change(seed, 0, change);
                buffer_putc(seed, RECORD_COMMIT);
        }
}

/* A file of JSON Lines, and how much of it is committed. */
static bool run_lines(const Field *fields, size_t n_fields) {
        _cleanup_free_ char *path = fuzz_write("audit", &fields[0]);
        _cleanup_close_ int fd = line_file_open(path, O_RDONLY, NULL);
        Extent committed = {};

        must(fd >= 0 && line_file_extent(fd, MIN(fields[1].size, fields[0].size), &committed) == 0);
        int r = line_file_compare(fd, &committed);
        must(r == FOUND_INTACT || r == FOUND_ADDED_TO);
        return r == FOUND_INTACT;
}

static void seed_lines(Seeds *seeds) {
        SEED(seeds, "{}\n" ENVELOPE_PREFIX "null}\n{\"bef", "{}\n");
}

static bool run_trace(const Field *fields, size_t n_fields) {
        _cleanup_free_ char *one = fuzz_write("node.trc1", &fields[0]), *two = fuzz_write("node.trc2", &fields[1]);
        _cleanup_(trace_done) Trace trace = {};

        must(trace_read(&trace, fuzz_state()->config->state_folder, "node", NULL) >= 0);
        FOREACH_ARRAY(record, trace.records, trace.n_records) {
                free(trace_record_format(record));
                (void) format_time(record->time_usec);
                (void) trace_period_slow_part(&record->period);
                (void) trace_period_rate(&record->period, record->period.bytes);
        }
        return trace.n_records > 0;
}

static void seed_trace(Seeds *seeds) {
        const TraceRecord records[] = {
                {1, .process = "capture shop", .event = "swap", .text = "to queue file 2"},
                {2, .process = "send shop:audit", .event = TRACE_PERIOD_EVENT, .is_period = true,
                 .period = {5, 6, {7, 8}}},
        };
        Buffer *seed = seed_begin(seeds);

        FOREACH_ARRAY(record, records, ELEMENTSOF(records)) {
                _cleanup_free_ char *line = trace_record_format(record);

                buffer_printf(seed, "%s\n", line);
                seed_next_field(seed);
        }
}

/* A gate's file while its holder lives. Once that is gone, nothing in it may hold a sender back. */
static bool run_gate(const Field *fields, size_t n_fields) {
        const ServerConfig *server = fuzz_state()->server;
        ApplyLimit *gate = NULL;

        must(apply_limit_begin(server, "audit", START, &gate, NULL) == 0 && apply_limit_read(server, "audit") == START);
        free(fuzz_write("shop/gate.audit", fields));

        Position limit = apply_limit_read(server, "audit");
        must(limit == 0 || limit == APPLY_LIMIT_NONE || limit == load_u64(fields->data));
        apply_limit_free(gate);

        free(fuzz_write("shop/gate.audit", fields));
        must(apply_limit_read(server, "audit") == APPLY_LIMIT_NONE);
        return limit == START;
}

static void seed_gate(Seeds *seeds) {
        const uint64_t words[] = {START, INT64_MAX, START + INT64_MAX};

        buffer_put(seed_begin(seeds), words, sizeof words);
}

/* The error that a node master has left in its lock file. */
static bool run_node_lock(const Field *fields, size_t n_fields) {
        const SampleState *s = fuzz_state();
        _cleanup_free_ char *path = fuzz_write("node.lock", fields), *line = NULL;
        _cleanup_(buffer_done) Buffer out = {};

        (void) liveness_node_state(s->config, s->server->node, &line);
        must(!line || (utf8_is_valid(line, strlen(line)) && !strpbrk(line, "\n\r\x1b")));
        show_status(s, &out);
        must(unlink(path) == 0);
        return line;
}

static void seed_node_lock(Seeds *seeds) {
        SEED(seeds, "KFRB00713-E The prep file is older than the initialisation. Run hdeprep.");
}

/* Returns a descriptor from which FIELD can be read as one packet. */
static int packet(const Field *field) {
        int fds[2];

        must(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds) == 0);
        (void) pooled_send(fds[0], field->data, MIN(field->size, (size_t) 4096));
        closep(&fds[0]);
        return fds[1];
}

/* Between the send master and a pooled sender: a greeting, a turn, and the report that ends a turn. */
static bool run_packets(const Field *fields, size_t n_fields) {
        _cleanup_close_ int greeting_fd = packet(&fields[0]), turn_fd = packet(&fields[1]),
                            report_fd = packet(&fields[2]);
        _cleanup_(scheduler_freep) Scheduler *schedule = NULL;
        const SampleState *s = fuzz_state();
        TaskReport report;
        unsigned number;
        Task turn;

        if (pooled_receive_greeting(greeting_fd, &number) <= 0 || pooled_receive_task(turn_fd, &turn) <= 0 ||
            pooled_receive_report(report_fd, &report) <= 0)
                return false;
        must(strlen(turn.destination) <= NAME_LENGTH_MAX);

        must(scheduler_new(s->config, s->server, false, &schedule, NULL) == 0);
        must(scheduler_begin(schedule, number, POOLED_SENDERS_MAX, &turn, NULL) == 1);
        must(scheduler_end(schedule, number, &report, NULL) == 0 && !scheduler_turn_of(schedule, number));
        must(scheduler_tally(schedule).n_in_turn == 0);
        return true;
}

static void seed_packets(Seeds *seeds) {
        for (TaskOutcome outcome = TASK_DONE; outcome <= TASK_MISSED; outcome++) {
                Buffer *seed = seed_begin(seeds);
                Task turn;

                memset(&turn, 0, sizeof turn);
                turn.version = TASK_VERSION;
                strcpy(turn.destination, "audit");

                buffer_put(seed, &(uint32_t){POOLED_SENDERS_MAX}, sizeof(uint32_t));
                seed_next_field(seed);
                buffer_put(seed, &turn, sizeof turn);
                seed_next_field(seed);
                buffer_put(seed, &(TaskReport){outcome, MSG_DESTINATION_REJECTED, 1, START}, sizeof(TaskReport));
        }
}

const FuzzPart fuzz_parts[] = {
        {run_file, seed_files}, {run_frames, seed_frames},       {run_lines, seed_lines},     {run_trace, seed_trace},
        {run_gate, seed_gate},  {run_node_lock, seed_node_lock}, {run_packets, seed_packets}, {},
};
