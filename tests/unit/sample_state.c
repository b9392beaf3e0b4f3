#include "sample_state.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <unistd.h>

#include "apply/rejected_rows.h"
#include "base/checked_record.h"
#include "base/file.h"
#include "base/strv.h"
#include "change/envelope.h"
#include "ring/consistency_check.h"
#include "ring/layout.h"
#include "ring/reader.h"
#include "ring/record.h"
#include "ring/writer.h"
#include "schema/startup_check.h"
#include "sink/checkpoint_file.h"
#include "source/postgresql/driver.h"
#include "state/master_status.h"
#include "state/request.h"
#include "state/resume_token.h"

#define START ((Position) 1000)
#define ROOM_BYTES 1500
#define LARGE_TRANSACTION 2

static const char settings[] =
        "statedir = \".\"; servers = { name = shop; url = \"postgresql:///shop\"; qufiles = 3; };"
        "destinations = { name = audit; url = \"jsonl:audit\"; };"
        "tables = { name = public.item; columns = [\"integer\", \"text\"]; origin = shard;"
        "           send = { to = audit; where = \"integer > 0\"; as = \"copy.thing\"; }; };";

const char *const sample_values[N_KINDS] = {
        [KIND_OTHER] = "{1,2}",
        [KIND_TEXT] = "caf\u00e9 \"a\"\n",
        [KIND_BOOLEAN] = "t",
        [KIND_INTEGER] = "-12",
        [KIND_FLOAT] = "1.5e-07",
        [KIND_DECIMAL] = "12345.60",
        [KIND_BYTES] = "\\x00ff",
        [KIND_DATE] = "2024-02-29",
        [KIND_TIME] = "04:05:06+05:30",
        [KIND_TIMESTAMP] = "2026-02-03 04:05:06.789",
        [KIND_TIMESTAMPTZ] = "0044-03-15 04:05:06+00 BC",
        [KIND_INTERVAL] = "P1Y2M-3DT4H5M6.7S",
        [KIND_PADDED_TEXT] = "ab  ",
};

void must_at(bool holds, const char *condition, const char *file, int line) {
        if (holds)
                return;
        fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition);
        abort();
}

Table *sample_table(void) {
        static const char *const names[N_KINDS] = {"other",       "text",     "boolean", "integer", "float",
                                                   "decimal",     "bytes",    "date",    "time",    "timestamp",
                                                   "timestamptz", "interval", "padded"};
        Table *t = table_new(7, PG_DIALECT, "public", "item");

        for (ValueKind kind = 0; kind < N_KINDS; kind++)
                table_add_column(t, &(Column){(char *) names[kind], "t", kind + 1, kind, .key = kind == KIND_INTEGER,
                                              .fill = kind == KIND_TEXT ? "old" : NULL});
        *ARRAY_ADD(t->derived, t->n_derived) = (DerivedColumn){xstrdup("twice"), xstrdup("t"), xstrdup("2"), 20, 1};
        *ARRAY_ADD(t->types, t->n_types) =
                user_type_copy(&(UserType){1, TYPE_ENUM, "public", "mood", NULL, &(TypePart){1, "glad"}, 1});
        t->identity = IDENTITY_KEY;
        t->last_id = 20;
        return t;
}

void sample_row(Value ret[N_KINDS]) {
        for (size_t i = 0; i < N_KINDS; i++)
                ret[i] = value_of(sample_values[i], strlen(sample_values[i]));
}

void sample_put_change(Buffer *out, const Change *change) {
        _cleanup_free_ char *key =
                change_identity(change) ? row_describe_key(change->table, change_identity(change)) : xstrdup("");

        _cleanup_(buffer_done) Buffer json = {};

        buffer_printf(out, "%s %" PRIu64 " %" PRIu64, key, change->transaction->position, change->seq);
        table_encode(change->table, out);
        record_put_change(out, 0, change);
        envelope_put(&json, &(EnvelopeSource){"shop", "shop", pg_format_position}, change);
}

static void write_prep(const SampleState *s, LinkageFile *file) {
        _cleanup_(master_status_done) MasterStatus master = {};
        _cleanup_(prep_freep) Prep *prep = xnew0(Prep, 1);
        PrepServer server = {.name = xstrdup("shop"), .database = xstrdup("shop")};
        PrepTable *t = ARRAY_ADD(server.tables, server.n_tables);
        Linkage linkage = {};

        must(master_status_load(s->config, &master, NULL) == 0 && linkage_read(file, &linkage, NULL) == 0);
        server.init_usec = master.time_usec;
        server.time_usec = linkage.prep_usec = master.time_usec + s->sent;

        *t = (PrepTable){.table = sample_table(), .fingerprint = xstrdup("0 1 2 3 4 5")};
        table_rule_copy(s->config->rules, &t->rule);
        table_rule_copy(s->config->rules, ARRAY_ADD(server.rules, server.n_rules));
        *ARRAY_ADD(t->earlier, t->n_earlier) = (EarlierTable){table_new(7, PG_DIALECT, "public", "thing"), START};
        *ARRAY_ADD(server.left_out, server.n_left_out) = (LeftOut){xstrdup("public.log"), xstrdup("it has no key")};
        *ARRAY_ADD(server.excluded, server.n_excluded) = 9;

        prep_put_server(prep, &server);
        must(prep_save(s->config, prep, NULL) == 0 && linkage_write(file, &linkage, DURABLE, NULL) == 0);
}

static void fill_ring(RingWriter *w) {
        _cleanup_(table_freep) Table *table = sample_table();
        char large[ROOM_BYTES];
        Value row[N_KINDS];
        int r = 0;

        memset(large, 'x', sizeof large);
        for (unsigned n = 0; r != -ENOBUFS; n++) {
                Position position = w->through.position + 10;
                _cleanup_(buffer_done) ResumeToken token = {};

                buffer_printf(&token, "0-1-%" PRIu64, position);
                sample_row(row);
                if (n == LARGE_TRANSACTION)
                        row[KIND_TEXT] = value_of(large, sizeof large);
                ring_writer_begin(w, &(Transaction){position - 1, n, n});
                ring_writer_add(w, ring_writer_table(w, table), &(Change){OP_INSERT, table, .after = row});
                if (n == 0)
                        ring_writer_add_schema(w, &(SchemaChange){SCHEMA_GAP, table->id, .since = position, "why"});
                ring_writer_note_resume(w, &token, 0);
                ring_writer_commit(w, position);

                r = ring_writer_flush(w, NULL);
                must(r == 0 || r == -ENOBUFS);
        }
        must(ring_allocator_sync(&w->space, NULL) == 0);
}

void sample_state_advance(SampleState *s) {
        _cleanup_(server_status_freep) ServerStatus *status = NULL;
        _cleanup_(linkage_freep) LinkageFile *file = NULL;
        _cleanup_(ring_writer_freep) RingWriter *w = NULL;
        DestinationEntry entry = {};
        Linkage linkage = {};

        must(server_status_open(s->server, true, &status, NULL) == 0 &&
             server_status_find(status, "audit", &entry, NULL) == 1);
        must(linkage_open(s->server, server_status_init_id(status), true, &file, NULL) == 0);
        must(ring_writer_open(s->server, status, NULL, &w, NULL) == 0);

        s->sent = entry.record.position = w->space.record.position;
        must(server_status_write_destination(status, entry.index, &entry.record, DURABLE, NULL) == 0);
        write_prep(s, file);
        fill_ring(w);

        must(linkage_read(file, &linkage, NULL) == 0);
        linkage.released = w->space.synced;
        must(linkage_write(file, &linkage, DURABLE, NULL) == 0);
}

/* The same record twice, as after a sender's start. */
static void write_side_file(const SampleState *s) {
        _cleanup_free_ char *path = path_resolve(s->config->state_folder, sample_files[SAMPLE_SIDE_FILE].pattern);
        CheckpointRecord record = {
                .owner = "shop:audit of hdeid 00",
                .extent = {100, 7},
                .progress = {.position = START, .tables = {"format 2", &(StoredCheckpoint){7, START, "text"}, 1}}};
        _cleanup_close_ int fd = -EBADF;

        for (int i = 0; i < 2; i++)
                must(checkpoint_file_write(path, &fd, &record, NULL) == 0);
}

SampleState *sample_state_new(const char *folder, uint64_t number) {
        const ExtractorRecord record = {.address = FIRST_ADDRESS,
                                        .segment = FIRST_ADDRESS,
                                        .position = START,
                                        .last_commit = START,
                                        .current_file = 1};
        MasterStatus master = {"00", .time_usec = number * USEC_PER_SEC, .nodes = (char *[]){"node", NULL},
                               .servers = (char *[]){"shop", NULL}};
        _cleanup_free_ char *path = path_resolve(folder, "hde.conf");
        _cleanup_(server_status_freep) ServerStatus *status = NULL;
        _cleanup_(error_list_done) ErrorList problems = {};
        SampleState *s = xnew0(SampleState, 1);
        Ring ring = {.init_id.qwords = {number, number}};

        must(config_parse(path, settings, strlen(settings), &s->config, &problems) == 0);
        s->config->servers->queue_file_bytes = SEGMENT_HEADER_BYTES + ROOM_BYTES;
        ring.server = s->server = s->config->servers;

        must(folder_create(s->server->folder, 0755, NULL) >= 0);
        must(master_status_save(s->config, &master, NULL) == 0);
        must(ring_create(&ring, START, FIRST_ADDRESS, NULL) == 0);
        must(linkage_create(s->server, ring.init_id, &(Linkage){1, 2, 3}, NULL) == 0);
        must(server_status_create(s->server, ring.init_id, &record, NULL) == 0);
        must(server_status_open(s->server, true, &status, NULL) == 0);
        must(server_status_add(status, (char *[]){"audit", NULL}, NULL) == 0);
        server_status_write_error(status, 1, &(Error){MSG_DESTINATION_WAITING, "It is down."});
        must(request_put(s->server, "audit", REQUEST_RESYNC, (char *[]){"public.item", NULL}, NULL) == 0);
        must(rejected_rows_save(s->server, "audit",
                                &(RejectedRows){START, .scope = "a transaction", .message = "No.", .why = "No.",
                                                .path = "/kept", .rows = &(RejectedRow){1, "a row", "No."}, .n_rows = 1,
                                                .n_agreed = 1},
                                NULL) == 0);
        write_side_file(s);
        sample_state_advance(s);
        return s;
}

SampleState *sample_state_free(SampleState *s) {
        config_free(s->config);
        return mfree(s);
}

char *sample_path(const SampleState *s, const SampleFile *file) {
        _cleanup_free_ char *pattern = path_resolve(s->config->state_folder, file->pattern);
        _cleanup_(globfree) glob_t found = {};

        must(glob(pattern, GLOB_NOCHECK, NULL, &found) == 0 && found.gl_pathc == 1);
        return xstrdup(found.gl_pathv[0]);
}

void sample_write(const char *path, const void *data, size_t size) {
        _cleanup_close_ int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

        must(fd >= 0 && file_write_at(fd, data, size, 0) == 0 && ftruncate(fd, (off_t) size) == 0);
}

bool sample_piece_at(const Buffer *contents, size_t offset, Cursor *ret) {
        const char *at = contents->data + offset;

        return offset % SECTOR_BYTES == 0 && checked_record_decode(at, contents->size - offset, at, ret) == 0;
}

static int read_prep(const SampleState *s, Buffer *out, Error *error) {
        _cleanup_(prep_freep) Prep *prep = NULL;
        int r = startup_check_prep(s->config, s->server, &prep, error);

        if (r < 0)
                return r;

        const PrepServer *server = prep_server(prep, "shop");
        buffer_printf(out, "%s %" PRIu64 " %d %d", server->database, server->time_usec, prep_excludes(server, 9),
                      prep_table_or_dropped(server, 7) && prep_left_out(server, "public.log"));
        FOREACH_ARRAY(t, server->tables, server->n_tables) {
                table_encode(t->table, out);
                table_rule_encode(&t->rule, out);
                buffer_puts(out, t->fingerprint);
        }
        return 0;
}

static int read_records(const SampleState *s, ServerStatus *status, Buffer *out, Error *error) {
        _cleanup_(linkage_freep) LinkageFile *file = NULL;
        _cleanup_free_ DestinationEntry *entries = NULL;
        ExtractorRecord records[2];
        Linkage linkage;
        size_t n = 0;
        int r;

        r = linkage_open(s->server, server_status_init_id(status), false, &file, error);
        if (r >= 0)
                r = linkage_read(file, &linkage, error);
        if (r >= 0)
                r = consistency_check_status(s->server, status, &linkage, error);
        if (r >= 0)
                r = server_status_read_extractor(status, &records[0], &records[1], error);
        if (r >= 0)
                r = server_status_list(status, &entries, &n, error);
        if (r < 0)
                return r;

        buffer_printf(out, "%s %" PRIu64, linkage_slot(file), linkage.source_id);
        buffer_put(out, records, sizeof records);
        FOREACH_ARRAY(entry, entries, n) {
                free(server_status_read_error(status, entry->index));
                buffer_puts(out, entry->name);
                buffer_put(out, &entry->record, sizeof entry->record);
        }
        return 0;
}

static int read_server(const SampleState *s, Buffer *out, Error *error) {
        _cleanup_(server_status_freep) ServerStatus *status = NULL;
        _cleanup_(ring_reader_freep) RingReader *reader = NULL;
        _cleanup_(buffer_done) ResumeToken token = {};
        Event event;
        int r;

        r = server_status_open(s->server, false, &status, error);
        if (r >= 0)
                r = read_records(s, status, out, error);
        if (r >= 0)
                r = resume_token_load(s->server, status, &token, error);
        if (r < 0)
                return r;
        buffer_put(out, token.data, token.size);

        reader = ring_reader_new(s->server, status);
        r = ring_reader_seek(reader, s->sent, 0, error);
        while (r >= 0 && (r = ring_reader_next(reader, &event, error)) > 0)
                if (event.type == EVENT_CHANGE)
                        sample_put_change(out, &event.change);
                else if (event.type == EVENT_SCHEMA)
                        record_put_schema(out, &event.schema);
        return r;
}

static int read_layout(const SampleState *s, Buffer *out, Error *error) {
        return layout_check(&(Ring){s->server}, error);
}

static int read_request(const SampleState *s, Buffer *out, Error *error) {
        _cleanup_(strv_freep) char **arguments = NULL;
        uint64_t stamp;
        int r = request_get(s->server, "audit", REQUEST_RESYNC, &arguments, &stamp, error);

        if (r > 0)
                buffer_put_strv(out, arguments);
        return r;
}

static int read_refusal(const SampleState *s, Buffer *out, Error *error) {
        _cleanup_(rejected_rows_done) RejectedRows refusal = {};
        int r = rejected_rows_load(s->server, "audit", &refusal, error);

        FOREACH_ARRAY(row, refusal.rows, refusal.n_agreed)
                buffer_printf(out, "%" PRIu64 " %" PRIu64 " %s", refusal.position, row->print, row->what);
        return r;
}

static int read_side_file(const SampleState *s, Buffer *out, Error *error) {
        _cleanup_free_ char *path = path_resolve(s->config->state_folder, sample_files[SAMPLE_SIDE_FILE].pattern);
        _cleanup_(checkpoint_record_done) CheckpointRecord record = {};
        int r = checkpoint_file_read(&(SinkSpec){s->config, s->server, s->config->destinations}, path, &record, error);

        if (r < 0)
                return r;
        buffer_put_string(out, record.owner);
        buffer_put_string(out, record.progress.tables.format);
        stored_checkpoints_encode_entries(&record.progress.tables, out);
        buffer_printf(out, "%" PRIu64 " %" PRIu64, record.extent.length, record.progress.position);
        return 0;
}

const SampleFile sample_files[N_SAMPLE_FILES] = {
        [SAMPLE_MASTER_STATUS] = {"master.status", read_prep},
        [SAMPLE_PREP] = {"prep", read_prep},
        [SAMPLE_STATUS] = {"shop/status", read_server},
        [SAMPLE_LINKAGE] = {"shop/linkage", read_server},
        [SAMPLE_RESUME] = {"shop/resume", read_server},
        [SAMPLE_QUEUE_1] = {"shop/queue.001", read_server},
        [SAMPLE_QUEUE_2] = {"shop/queue.002", read_server},
        [SAMPLE_QUEUE_3] = {"shop/queue.003", read_server},
        [SAMPLE_OVERFLOW] = {"shop/overflow.*", read_server},
        [SAMPLE_LAYOUT] = {"shop/layout", read_layout},
        [SAMPLE_REQUEST] = {"shop/requests/audit.resync", read_request},
        [SAMPLE_REFUSAL] = {"shop/requests/audit.refused", read_refusal},
        [SAMPLE_SIDE_FILE] = {"audit.position", read_side_file},
};
