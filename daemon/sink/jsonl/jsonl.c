/* A destination that is a file of JSON Lines. The file only ever gets lines that are committed, so that it can be read,
 * moved or compressed at any moment, and nothing has to be taken back from it. A commit has four steps, each synced:
 *
 *   1. The lines go to the spool, PATH.pending.
 *   2. The side file, PATH.position, gets the new progress, and names those lines as pending. This commits them.
 *   3. They are copied to the file.
 *   4. The side file gets the file's new length, and has no pending lines any more.
 *
 * A sender that finds pending lines when it starts goes on with step 3; see recover.c. */

#include "sink/jsonl/jsonl.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "change/envelope.h"
#include "sink/group_access.h"

#define BUFFERED_BYTES_MAX (256 * KIB)

static JsonlSink *jsonl_of(Sink *sink) {
        return (JsonlSink *) sink;
}

static char *jsonl_path(const SinkSpec *spec) {
        return endpoint_path(&spec->destination->endpoint, spec->config->state_folder, spec->server->name);
}

static void jsonl_check_config(const DestinationConfig *destination, ErrorList *problems) {
        const Endpoint *endpoint = &destination->endpoint;
        const char *colon = strchr(endpoint->url, ':');

        if (colon && colon[1] && endpoint->url[strlen(endpoint->url) - 1] != '/')
                return;

        Error *error = error_list_add(problems);
        error_fill(error, -EINVAL, MSG_CONFIG, "%s: The url of destination %s names no file.", endpoint->location,
                   endpoint->name);
        error_hint(error, "Write it as jsonl:PATH, as in \"jsonl:changes-{server}.jsonl\".");
}

static int jsonl_open(const SinkSpec *spec, Sink **ret, Error *error) {
        JsonlSink *s = xnew0(JsonlSink, 1);

        *s = (JsonlSink){
                .sink = {.ops = &jsonl_sink, .spec = *spec},
                .path = jsonl_path(spec),
                .owner = xasprintf("%s:%s of hdeid %s", spec->server->name, spec->destination->name,
                                   spec->config->hdeid),
                .spool = SPOOL_CLOSED,
                .fd = -EBADF,
                .side_fd = -EBADF,
        };
        s->side_path = xasprintf("%s.position", s->path);
        s->spool_path = xasprintf("%s.pending", s->path);

        *ret = &s->sink;
        return 0;
}

static void jsonl_rollback(Sink *sink) {
        JsonlSink *s = jsonl_of(sink);

        buffer_reset(&s->lines);
        if (s->failure == 0 && s->spool.end > SPOOL_START)
                spool_clear(&s->spool);
}

static void close_files(JsonlSink *s) {
        jsonl_rollback(&s->sink);
        closep(&s->fd);
        closep(&s->side_fd);
        spool_close(&s->spool);
        checkpoint_record_done(&s->record);
        s->failure = 0;
        error_done(&s->failure_error);
}

/* Gives the failure that has made the sink unusable, or 0. */
static int repeat_failure(const JsonlSink *s, Error *error) {
        if (s->failure < 0)
                error_copy(error, &s->failure_error);
        return s->failure;
}

static Sink *jsonl_free(Sink *sink) {
        JsonlSink *s = jsonl_of(sink);

        close_files(s);
        buffer_done(&s->lines);
        free(s->spool_path);
        free(s->path);
        free(s->side_path);
        free(s->owner);
        return mfree(s);
}

static int jsonl_check(Sink *sink, Error *error) {
        _cleanup_(checkpoint_record_done) CheckpointRecord record = {};
        JsonlSink *s = jsonl_of(sink);
        int r;

        r = line_file_check_access(s->path, error);
        if (r >= 0)
                r = group_access_check(&sink->spec, s->path, error);
        return r < 0 ? r : jsonl_read_record(s, &record, error);
}

static int jsonl_read_progress(Sink *sink, Progress *ret, Error *error) {
        _cleanup_(checkpoint_record_done) CheckpointRecord record = {};
        JsonlSink *s = jsonl_of(sink);
        int r;

        r = jsonl_read_record(s, &record, error);
        if (r < 0)
                return r;

        /* This is the only call that an idle sender makes, so close a rotated file here. */
        if (s->fd >= 0 && s->failure == 0 && record.serial == s->record.serial)
                s->failure = jsonl_follow_rotation(s, &s->failure_error);
        if (s->failure < 0)
                return repeat_failure(s, error);

        *ret = TAKE_STRUCT(record.progress);
        return 0;
}

static int jsonl_claim(Sink *sink, bool afresh, Progress *ret, Error *error) {
        JsonlSink *s = jsonl_of(sink);
        int r;

        assert(!sink->spec.read_only);

        close_files(s);
        r = jsonl_recover(s, afresh, error);
        if (r >= 0)
                r = jsonl_append_pending(s, error);
        if (r < 0) {
                close_files(s);
                return r;
        }

        *ret = checkpoint_record_progress(&s->record);
        return 0;
}

static int jsonl_progress(Sink *sink, ProgressMode mode, Progress *ret, Error *error) {
        return progress_mode_claims(mode) ? jsonl_claim(sink, mode == PROGRESS_CLAIM_AFRESH, ret, error)
                                          : jsonl_read_progress(sink, ret, error);
}

/* Returns whether the file has lines from before this initialisation. Once the operator has let this initialisation
 * append to such lines, they no longer count. */
static int jsonl_inspect(Sink *sink, const SinkTableSpec *spec, sd_id128_t init_id, Error *error) {
        _cleanup_(checkpoint_record_done) CheckpointRecord record = {};
        JsonlSink *s = jsonl_of(sink);
        _cleanup_close_ int fd = -EBADF;
        struct stat st;
        int r;

        r = jsonl_read_record(s, &record, error);
        if (r < 0)
                return r;

        fd = line_file_open(s->path, O_RDONLY, error);
        if (fd < 0)
                return fd == -ENOENT ? 0 : fd;
        if (fstat(fd, &st) < 0)
                return sink_io_error(error, -errno, "read", s->path);
        if (st.st_size == 0 || record.serial == 0)
                return st.st_size > 0;

        r = s->fd >= 0 ? FOUND_INTACT : line_file_compare(fd, &record.extent);
        if (r < 0)
                return sink_io_error(error, r, "read", s->path);
        if (r != FOUND_INTACT)
                return 1;
        return record.extent.length > 0 &&
               (sd_id128_is_null(record.lines_init_id) || !sd_id128_equal(record.lines_init_id, init_id));
}

static int jsonl_open_table(Sink *sink, const SinkTableSpec *spec, OpenTableMode mode, SinkTable **ret, Error *error) {
        *ret = xnew0(SinkTable, 1);
        **ret = (SinkTable){.spec = *spec, .ordered = true};
        return 0;
}

static SinkTable *jsonl_close_table(Sink *sink, SinkTable *t) {
        return mfree(t);
}

static int spool_lines(JsonlSink *s, Error *error) {
        int r = repeat_failure(s, error);

        if (r < 0)
                return r;
        r = spool_add(&s->spool, &s->lines);
        return r < 0 ? sink_io_error(error, r, "write", s->spool_path) : 0;
}

static int jsonl_write(Sink *sink, SinkTable *t, SinkRows rows, Error *error) {
        JsonlSink *s = jsonl_of(sink);
        /* Not kept from open(), since a reload frees what the spec pointed to then. */
        EnvelopeSource source = {sink->spec.server->name, sink->spec.database, sink->spec.format_position};
        Change mapped = *rows.change;

        mapped.table = t->spec.table;
        envelope_put(&s->lines, &source, &mapped);
        return s->lines.size >= BUFFERED_BYTES_MAX ? spool_lines(s, error) : 0;
}

/* No error is caused by a single change, so lines can stay in the buffer. */
static int jsonl_flush(Sink *sink, Error *error) {
        return 0;
}

static int commit_spooled(JsonlSink *s, const Progress *progress, Error *error) {
        CheckpointRecord *record = &s->record;
        bool has_lines = s->spool.end > SPOOL_START;
        int r;

        if (!file_is_at(s->side_fd, s->side_path))
                return checkpoint_file_fenced(&s->sink.spec, s->side_path, error);
        if (!file_is_at(s->spool.fd, s->spool_path))
                return sink_io_error(error, -ENOENT, "go on with", s->spool_path);

        /* Nothing is committed to a file that cannot take it. */
        r = jsonl_follow_rotation(s, error);
        if (r < 0)
                return r;

        if (has_lines) {
                record->pending = (PendingLines){.batch = record->serial, .from = SPOOL_START, .to = s->spool.end};
                record->lines_init_id = progress->init_id;
                s->appended = SPOOL_START;

                r = spool_note(&s->spool, &record->pending, s->appended);
                if (r >= 0)
                        r = file_sync_data(s->spool.fd);
                if (r < 0)
                        return sink_io_error(error, r, "write", s->spool_path);
        }

        checkpoint_record_advance(record, progress);
        r = checkpoint_file_write(s->side_path, &s->side_fd, record, error);
        return r < 0 || !has_lines ? r : jsonl_append_pending(s, error);
}

static int jsonl_commit(Sink *sink, const Progress *progress, Error *error) {
        JsonlSink *s = jsonl_of(sink);
        int r = spool_lines(s, error);

        if (r < 0)
                return r;
        s->failure = commit_spooled(s, progress, &s->failure_error);
        return repeat_failure(s, error);
}

const SinkOps jsonl_sink = {
        .scheme = "jsonl",
        .features = SINK_ONE_SERVER,
        .path = jsonl_path,
        .check_config = jsonl_check_config,
        .open = jsonl_open,
        .free = jsonl_free,
        .check = jsonl_check,
        .progress = jsonl_progress,
        .inspect = jsonl_inspect,
        .open_table = jsonl_open_table,
        .close_table = jsonl_close_table,
        .write = jsonl_write,
        .flush = jsonl_flush,
        .commit = jsonl_commit,
        .rollback = jsonl_rollback,
};
