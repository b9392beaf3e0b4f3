/* Whether the file and its side file are as the last sender left them, and taking them over from it. */

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/strv.h"
#include "base/wait.h"
#include "sink/jsonl/jsonl.h"

/* Long enough for a sender that was just killed to be gone. */
#define LOCK_WAIT_USEC USEC_PER_SEC
#define LOCK_NAP_USEC (20 * USEC_PER_MSEC)

int jsonl_read_record(const JsonlSink *s, SideRecord *ret, Error *error) {
        _cleanup_(side_record_done) SideRecord record = {};
        int r;

        r = side_file_read(&s->sink.spec, s->side_path, &record, error);
        if (r < 0)
                return r;

        if (record.owner && !streq(record.owner, s->owner)) {
                r = error_set(error, -EPERM, MSG_CONFIG, "%s: %s takes the changes for %s, not for %s.",
                              s->sink.spec.destination->endpoint.location, s->path, record.owner, s->owner);
                error_hint(
                        error,
                        "Give each its own file, as with {server} in the url. If the other is gone for good, remove %s.",
                        s->side_path);
                return r;
        }

        *ret = TAKE_STRUCT(record);
        return 0;
}

static int refuse_changed_file(const JsonlSink *s, Finding finding, Error *error) {
        static const char *const what[] = {
                [FOUND_MISSING] = "is gone",
                [FOUND_SHORTER] = "is shorter than hde left it",
                [FOUND_REPLACED] = "was moved, removed or replaced",
                [FOUND_ADDED_TO] = "has lines at its end that hde did not write",
                [FOUND_AHEAD] = "has committed lines that its side file does not know of",
        };

        error_fill(error, -ESTALE, MSG_NEEDS_RESYNC, "%s %s.", s->path, what[finding]);
        if (s->record.serial == 0)
                error_detail(error, "%s is missing.", s->side_path);
        else
                error_detail(error, "%s says that it had %" PRIu64 " bytes at the last commit.", s->side_path,
                             s->record.extent.length);
        error_hint(error, "Run hdectl resync %s:%s, which adds a new copy of all tables to the file as it is.",
                   s->sink.spec.server->name, s->sink.spec.destination->name);
        return -ESTALE;
}

static int open_locked(JsonlSink *s, bool create, Error *error) {
        _cleanup_free_ char *folder = path_parent(s->path);
        uint64_t until_usec = now_usec() + LOCK_WAIT_USEC;
        int r;

        r = create ? folder_create(folder, 0755, NULL) : 0;
        if (r < 0)
                return sink_io_error(error, r, "create", folder);

        r = line_file_open(s->path, O_RDWR | O_APPEND | (create ? O_CREAT : 0), error);
        if (r < 0)
                return r;
        s->fd = r;

        r = create ? file_sync_parent(s->path, NULL) : 0;
        if (r < 0)
                return sink_io_error(error, r, "sync", folder);

        while ((r = file_lock(s->fd, 0)) == -EBUSY && now_usec() < until_usec) {
                r = wait_until(now_usec() + LOCK_NAP_USEC);
                if (r < 0)
                        return r;
        }
        if (r == -EBUSY) {
                error_fill(error, r, MSG_DESTINATION_FENCED, "Another sender is writing to %s.", s->path);
                error_hint(error, "Stop that one, or give each its own file.");
                return r;
        }
        return r < 0 ? sink_io_error(error, r, "lock", s->path) : 0;
}

/* Takes all that is in the file for someone else's. No progress is kept: after a crash it would hide what is missing.
 */
static int adopt_file(JsonlSink *s) {
        struct stat st;

        progress_done(&s->record.progress);
        string_replace(&s->record.owner, xstrdup(s->owner));
        s->record.lines_init_id = SD_ID128_NULL;

        if (fstat(s->fd, &st) < 0 || fdatasync(s->fd) < 0)
                return -errno;
        return line_file_extent(s->fd, (uint64_t) st.st_size, &s->record.extent);
}

static int cut_back(JsonlSink *s) {
        if (ftruncate(s->fd, (off_t) s->record.extent.length) < 0)
                return -errno;
        return line_file_extent(s->fd, s->record.extent.length, &s->record.extent);
}

/* With a side file that is lost or from a backup, committed lines would be cut for good, or be written twice. */
static int compare(const JsonlSink *s) {
        int r = s->record.serial > 0 ? line_file_compare(s->fd, &s->record.extent) : FOUND_INTACT;
        struct stat st;

        if (r != FOUND_INTACT || s->record.progress.position >= s->sink.spec.floor)
                return r;
        if (fstat(s->fd, &st) < 0)
                return -errno;
        return (uint64_t) st.st_size > s->record.extent.length ? FOUND_AHEAD : FOUND_INTACT;
}

int jsonl_recover(JsonlSink *s, bool afresh, Error *error) {
        int r;

        r = jsonl_read_record(s, &s->record, error);
        if (r < 0)
                return r;

        r = open_locked(s, afresh || s->record.extent.length == 0, error);
        if (r < 0)
                return r == -ENOENT ? refuse_changed_file(s, FOUND_MISSING, error) : r;

        /* Only with the lock is the last commit of the sender before known. */
        side_record_done(&s->record);
        r = jsonl_read_record(s, &s->record, error);
        if (r < 0)
                return r;

        r = compare(s);
        if (r > FOUND_INTACT && !afresh)
                return refuse_changed_file(s, r, error);
        if (r >= 0)
                r = r == FOUND_INTACT && s->record.serial > 0 ? cut_back(s) : adopt_file(s);
        if (r < 0)
                return sink_io_error(error, r, "use", s->path);

        /* Also if nothing has changed: the sender before may have died between writing its record and syncing it. */
        return side_file_write(s->side_path, &s->side_fd, &s->record, error);
}

int jsonl_check_untouched(const JsonlSink *s, Error *error) {
        struct stat st;

        assert(s->fd >= 0);

        if (s->in_doubt)
                return sink_io_error(error, -EIO, "go on with", s->path);
        if (fstat(s->fd, &st) < 0)
                return sink_io_error(error, -errno, "use", s->path);
        if (!file_is_at(s->fd, s->path))
                return refuse_changed_file(s, FOUND_REPLACED, error);
        if ((uint64_t) st.st_size != s->length)
                return refuse_changed_file(s, (uint64_t) st.st_size < s->length ? FOUND_SHORTER : FOUND_ADDED_TO,
                                           error);
        return 0;
}
