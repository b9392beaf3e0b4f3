/* A destination that is a file of JSON Lines. Lines are appended and synced, and then the side file commits them by
 * giving the new length. What lies beyond that length is cut off, but only if hde wrote it. */

#include "sink/jsonl/jsonl.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "change/envelope.h"

#define PENDING_BYTES_MAX (256 * KIB)

static JsonlSink *jsonl_of(Sink *sink) {
        return (JsonlSink *) sink;
}

static char *jsonl_path(const SinkSpec *spec) {
        return endpoint_path(&spec->destination->endpoint, spec->config->state_folder, spec->server->name);
}

static int jsonl_check_url(const Endpoint *endpoint, Error *error) {
        const char *colon = strchr(endpoint->url, ':');

        if (colon && colon[1] && endpoint->url[strlen(endpoint->url) - 1] != '/')
                return 0;

        error_fill(error, -EINVAL, MSG_CONFIG, "%s: The url of destination %s names no file.", endpoint->location,
                   endpoint->name);
        error_hint(error, "Write it as jsonl:PATH, as in \"jsonl:changes-{server}.jsonl\".");
        return -EINVAL;
}

static int jsonl_open(const SinkSpec *spec, Sink **ret, Error *error) {
        JsonlSink *s = xnew0(JsonlSink, 1);

        *s = (JsonlSink){
                .sink = {.ops = &jsonl_sink, .spec = *spec},
                .path = jsonl_path(spec),
                .owner = xasprintf("%s:%s of hdeid %s", spec->server->name, spec->destination->name,
                                   spec->config->hdeid),
                .fd = -EBADF,
                .side_fd = -EBADF,
        };
        s->side_path = xasprintf("%s.position", s->path);

        *ret = &s->sink;
        return 0;
}

static void jsonl_rollback(Sink *sink) {
        JsonlSink *s = jsonl_of(sink);
        uint64_t committed = s->record.extent.length;
        struct stat st;

        buffer_reset(&s->pending);
        if (s->fd < 0 || s->in_doubt || s->length == committed)
                return;

        /* With another size, someone else has written or cut, and the next append or commit says so. */
        if (fstat(s->fd, &st) >= 0 && (uint64_t) st.st_size != s->length)
                return;
        if (ftruncate(s->fd, (off_t) committed) < 0)
                s->in_doubt = true;
        s->length = committed;
}

static void release(JsonlSink *s) {
        jsonl_rollback(&s->sink);
        closep(&s->fd);
        closep(&s->side_fd);
        side_record_done(&s->record);
        s->in_doubt = false;
}

static Sink *jsonl_free(Sink *sink) {
        JsonlSink *s = jsonl_of(sink);

        release(s);
        buffer_done(&s->pending);
        free(s->path);
        free(s->side_path);
        free(s->owner);
        return mfree(s);
}

static int jsonl_check(Sink *sink, Error *error) {
        _cleanup_(side_record_done) SideRecord record = {};
        JsonlSink *s = jsonl_of(sink);
        int r;

        r = line_file_check_access(s->path, error);
        return r < 0 ? r : jsonl_read_record(s, &record, error);
}

static int jsonl_progress(Sink *sink, Progress *ret, Error *error) {
        _cleanup_(side_record_done) SideRecord record = {};
        int r;

        r = jsonl_read_record(jsonl_of(sink), &record, error);
        if (r < 0)
                return r;

        *ret = TAKE_STRUCT(record.progress);
        return 0;
}

static int jsonl_claim(Sink *sink, bool afresh, Progress *ret, Error *error) {
        JsonlSink *s = jsonl_of(sink);
        int r;

        assert(!sink->spec.look_only);

        release(s);
        r = jsonl_recover(s, afresh, error);
        s->length = s->record.extent.length;
        if (r < 0) {
                release(s);
                return r;
        }

        *ret = side_record_progress(&s->record);
        return 0;
}

/* Once this initialisation has written after older lines, which takes the operator's word, they count no longer. */
static int jsonl_inspect(Sink *sink, const SinkTableSpec *spec, sd_id128_t init_id, Error *error) {
        _cleanup_(side_record_done) SideRecord record = {};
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

static int jsonl_prepare(Sink *sink, const SinkTableSpec *spec, bool create, SinkTable **ret, Error *error) {
        *ret = xnew0(SinkTable, 1);
        **ret = (SinkTable){.spec = *spec, .ordered = true};
        return 0;
}

static SinkTable *jsonl_free_table(Sink *sink, SinkTable *t) {
        return mfree(t);
}

static int append_pending(JsonlSink *s, Error *error) {
        int r;

        r = jsonl_check_untouched(s, error);
        if (r < 0)
                return r;

        while (s->pending.size > 0) {
                ssize_t n = write(s->fd, s->pending.data, s->pending.size);

                if (n < 0 && errno != EINTR)
                        return sink_io_error(error, -errno, "write", s->path);
                if (n > 0) {
                        s->length += (size_t) n;
                        buffer_shift(&s->pending, (size_t) n);
                }
        }
        return 0;
}

static int jsonl_write(Sink *sink, SinkTable *t, const Change *change, Error *error) {
        JsonlSink *s = jsonl_of(sink);
        /* Not kept from open(), since a reload frees what the spec pointed to then. */
        EnvelopeSource source = {sink->spec.server->name, sink->spec.database, sink->spec.format_position};
        Change routed = *change;

        if (s->record.extent.ends_within_line && s->length == s->record.extent.length && s->pending.size == 0)
                buffer_putc(&s->pending, '\n');

        routed.table = t->spec.table;
        envelope_put(&s->pending, &source, &routed);
        return s->pending.size >= PENDING_BYTES_MAX ? append_pending(s, error) : 0;
}

/* No error is any one change's own, so lines can stay in the buffer, where no reader sees them before their time. */
static int jsonl_flush(Sink *sink, Error *error) {
        return 0;
}

static int jsonl_commit(Sink *sink, const Progress *progress, Error *error) {
        JsonlSink *s = jsonl_of(sink);
        SideRecord *record = &s->record;
        int r;

        r = append_pending(s, error);
        if (r < 0)
                return r;

        if (s->length > record->extent.length && fdatasync(s->fd) < 0)
                return sink_io_error(error, -errno, "sync", s->path);

        /* Once more, since a sync takes long enough for a rotation to fall into it. */
        r = jsonl_check_untouched(s, error);
        if (r < 0)
                return r;
        if (!file_is_at(s->side_fd, s->side_path))
                return side_file_fenced(&sink->spec, s->side_path, error);

        if (s->length > record->extent.length) {
                r = line_file_extent(s->fd, s->length, &record->extent);
                if (r < 0)
                        return sink_io_error(error, r, "read", s->path);
                record->lines_init_id = progress->init_id;
        }
        side_record_advance(record, progress);

        r = side_file_write(s->side_path, &s->side_fd, record, error);
        s->in_doubt = r < 0;
        return r;
}

const SinkOps jsonl_sink = {
        .scheme = "jsonl",
        .one_server = true,
        .path = jsonl_path,
        .check_url = jsonl_check_url,
        .open = jsonl_open,
        .free = jsonl_free,
        .check = jsonl_check,
        .progress = jsonl_progress,
        .claim = jsonl_claim,
        .inspect = jsonl_inspect,
        .prepare = jsonl_prepare,
        .free_table = jsonl_free_table,
        .write = jsonl_write,
        .flush = jsonl_flush,
        .commit = jsonl_commit,
        .rollback = jsonl_rollback,
};
