/* Takes the file over from the last sender. The file is in one of three states:
 *
 *   intact    It has the committed extent, and after that perhaps some of the pending lines. The rest are added.
 *   rotated   There is no file at the path, or a new, empty one. The pending lines that have not reached the old
 *             file go to the new one.
 *   changed   Someone has truncated it, replaced it or added to it. It is left alone until a resync. */

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/strv.h"
#include "base/wait.h"
#include "log/log.h"
#include "sink/group_access.h"
#include "sink/jsonl/jsonl.h"

/* Long enough for a sender that was just killed to be gone. */
#define LOCK_WAIT_USEC USEC_PER_SEC
/* logrotate's "create" complains if the new file is there before it has made it, so it is given this long. */
#define CREATE_WAIT_USEC (500 * USEC_PER_MSEC)
#define NAP_USEC (20 * USEC_PER_MSEC)

int jsonl_read_record(const JsonlSink *s, CheckpointRecord *ret, Error *error) {
        _cleanup_(checkpoint_record_done) CheckpointRecord record = {};
        int r;

        r = checkpoint_file_read(&s->sink.spec, s->side_path, &record, error);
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

int jsonl_refuse_changed_file(const JsonlSink *s, FileCondition condition, Error *error) {
        static const char *const what[] = {
                [FOUND_TRUNCATED] = "was truncated in place, as logrotate's copytruncate does, and that can lose lines",
                [FOUND_SHORTER] = "is shorter than hde left it",
                [FOUND_REPLACED] = "was replaced by a file with other contents",
                [FOUND_ADDED_TO] = "has lines at its end that hde did not write",
                [FOUND_AHEAD] = "has committed lines that its .position file does not record",
                [FOUND_SPOOL_LOST] = "lacks committed lines that are gone from its .pending file too",
        };
        const char *server = s->sink.spec.server->name, *destination = s->sink.spec.destination->name;

        error_fill(error, -ESTALE, MSG_NEEDS_RESYNC, "%s %s.", s->path, what[condition]);
        if (s->record.serial == 0)
                error_detail(error, "%s is missing.", s->side_path);
        else
                error_detail(error, "%s says that it had %" PRIu64 " bytes at the last commit.", s->side_path,
                             s->record.extent.length);

        if (condition == FOUND_TRUNCATED)
                error_hint(
                        error,
                        "Rotate it by moving it, without copytruncate. To go on with the next change, move this file "
                        "away and start the sender again. To add a new copy of all tables, run hdectl resync %s:%s.",
                        server, destination);
        else
                error_hint(error, "Run hdectl resync %s:%s, which adds a new copy of all tables to the file as it is.",
                           server, destination);
        return -ESTALE;
}

static int lock_file(const JsonlSink *s, int fd, Error *error) {
        uint64_t until_usec = now_usec() + LOCK_WAIT_USEC;
        int r;

        while ((r = file_lock(fd, 0)) == -EBUSY && now_usec() < until_usec) {
                r = wait_until(now_usec() + NAP_USEC);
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

/* Returns the descriptor of a file whose name is durable. */
static int create_file(const char *path, Error *error) {
        _cleanup_free_ char *folder = path_parent(path);
        _cleanup_close_ int fd = -EBADF;
        int r;

        r = folder_create(folder, 0755, NULL);
        if (r < 0)
                return sink_io_error(error, r, "create", folder);

        fd = line_file_open(path, O_RDWR | O_CREAT, error);
        if (fd < 0)
                return fd;

        r = file_sync_parent(path, NULL);
        return r < 0 ? sink_io_error(error, r, "sync", folder) : TAKE_FD(fd);
}

/* Waits briefly if the folder has just changed, since a rotation may be under way. That may not have created the new
 * file yet, or not have given it to hde's user. */
static int wait_for_rotation(const JsonlSink *s) {
        _cleanup_free_ char *folder = path_parent(s->path);
        uint64_t until_usec;
        struct stat st;
        int r = 0;

        if (s->record.serial == 0 || stat(folder, &st) < 0)
                return 0;

        uint64_t changed_usec = (uint64_t) st.st_mtim.tv_sec * USEC_PER_SEC + (uint64_t) st.st_mtim.tv_nsec / 1000;
        uint64_t now = wall_usec(), age_usec = LESS_BY(now, changed_usec);
        until_usec = now_usec() + LESS_BY(CREATE_WAIT_USEC, age_usec);
        while (r >= 0 && faccessat(AT_FDCWD, s->path, R_OK | W_OK, AT_EACCESS) < 0 && now_usec() < until_usec)
                r = wait_until(now_usec() + NAP_USEC);
        return r;
}

/* Returns whether it is a new file that takes the place of the record's. */
static int open_file(JsonlSink *s, uint64_t *ret_id, Error *error) {
        struct stat st;
        bool missing;
        int r;

        closep(&s->fd);
        r = wait_for_rotation(s);
        if (r >= 0)
                r = line_file_open(s->path, O_RDWR, error);
        missing = r == -ENOENT;
        if (missing)
                r = create_file(s->path, error);
        if (r < 0)
                return r;
        s->fd = r;

        r = lock_file(s, s->fd, error);
        if (r >= 0)
                r = group_access_apply(&s->sink.spec, s->path, NULL, error);
        if (r < 0)
                return r;

        if (fstat(s->fd, &st) < 0)
                return sink_io_error(error, -errno, "use", s->path);
        *ret_id = line_file_id(s->fd, "");

        /* A sender that was killed just after it had made the file, or logrotate, has not synced its name. */
        r = !missing && *ret_id != s->record.file_id ? file_sync_parent(s->path, NULL) : 0;
        if (r < 0)
                return sink_io_error(error, r, "sync the folder of", s->path);
        return s->record.serial > 0 && st.st_size == 0 && (missing || *ret_id != s->record.file_id);
}

/* Treats the file's present contents as someone else's, and continues after them. */
static int adopt_file(JsonlSink *s) {
        struct stat st;
        int r;

        string_replace(&s->record.owner, xstrdup(s->owner));
        s->record.lines_init_id = SD_ID128_NULL;

        if (fstat(s->fd, &st) < 0)
                return -errno;
        s->length = (uint64_t) st.st_size;
        s->appended = s->record.pending.from;

        r = file_sync_data(s->fd);
        return r < 0 ? r : line_file_extent(s->fd, s->length, &s->record.extent);
}

static uint64_t pending_bytes(const JsonlSink *s) {
        return LESS_BY(s->record.pending.to, s->record.pending.from);
}

/* Returns the file's FileCondition. This must also notice a side file that is lost or from a backup, or committed
 * lines would be removed for good, or be written twice. */
static int examine_file(const JsonlSink *s, uint64_t id, bool spool_is_lost) {
        int r = s->record.serial > 0 ? line_file_compare(s->fd, &s->record.extent) : FOUND_INTACT;
        uint64_t complete_length = s->record.extent.length + pending_bytes(s);
        struct stat st;

        if (r > FOUND_INTACT && id == s->record.file_id && s->record.extent.length > 0 &&
            line_file_lacks_byte(s->fd, s->record.extent.length - 1))
                return FOUND_TRUNCATED;
        if (r != FOUND_INTACT)
                return r;
        if (fstat(s->fd, &st) < 0)
                return -errno;
        /* An empty extent fits any file, such as a rotated one that has been moved back. */
        if (s->record.extent.length == 0 && s->record.file_id != 0 && id != s->record.file_id)
                return FOUND_REPLACED;
        if (spool_is_lost && (uint64_t) st.st_size < complete_length)
                return FOUND_SPOOL_LOST;
        if (s->record.progress.position < s->sink.spec.floor && (uint64_t) st.st_size > complete_length)
                return FOUND_AHEAD;
        return FOUND_INTACT;
}

/* Keeps the pending lines that the file has. Whatever follows them is left from a power cut, or is later than a side
 * file from a backup, and is cut off to be written again. */
static int resume_file(JsonlSink *s, bool spool_is_lost) {
        CheckpointRecord *record = &s->record;
        int r;

        /* If the side file was backed up in the middle of a commit, its spool is gone. The file already has those
         * lines. */
        if (spool_is_lost) {
                record->extent.length += pending_bytes(s);
                record->pending = (PendingLines){};
        }

        r = spool_match(&s->spool, &record->pending, s->fd, record->extent.length, &s->appended);
        if (r < 0)
                return r;

        s->length = record->extent.length + (s->appended - record->pending.from);
        r = file_truncate(s->fd, s->length);
        return r < 0 ? r : line_file_extent(s->fd, record->extent.length, &record->extent);
}

/* Returns 1 and the end of the last whole pending line in the moved file, which is cut there, or 0 if it is gone. */
static int examine_moved_file(const JsonlSink *s, uint64_t *ret) {
        const CheckpointRecord *record = &s->record;
        _cleanup_close_ int fd = line_file_find_moved(s->path, record->file_id);
        int r = fd < 0 ? FOUND_REPLACED : line_file_compare(fd, &record->extent);

        if (r != FOUND_INTACT)
                return MIN(r, 0);

        r = spool_match(&s->spool, &record->pending, fd, record->extent.length, ret);
        if (r >= 0)
                r = spool_line_start(&s->spool, &record->pending, *ret, ret);
        if (r >= 0)
                r = file_truncate(fd, record->extent.length + (*ret - record->pending.from));
        if (r >= 0)
                r = file_sync_data(fd);
        return r < 0 ? r : 1;
}

/* Finds the first pending line that the moved file lacks. */
static int find_first_missing_line(const JsonlSink *s, uint64_t *ret) {
        int r;

        r = examine_moved_file(s, ret);
        if (r != 0)
                return r;

        r = spool_copied_until(&s->spool, ret);
        if (r != 0)
                return r < 0 ? r : spool_line_start(&s->spool, &s->record.pending, *ret, ret);

        log_message(MSG_LINES_MAY_REPEAT, "The first lines of %s may also be at the end of the file before it.",
                    s->path);
        *ret = s->record.pending.from;
        return 0;
}

static int continue_in_new_file(JsonlSink *s) {
        int r;

        s->appended = s->record.pending.from;
        r = pending_bytes(s) > 0 ? find_first_missing_line(s, &s->appended) : 0;
        if (r < 0)
                return r;

        if (s->record.file_id != 0 || s->record.extent.length > 0)
                log_message(MSG_FILE_ROTATED, "%s was moved or removed. Destination %s of %s goes on in a new file.",
                            s->path, s->sink.spec.destination->name, s->sink.spec.server->name);
        s->record.pending.from = s->appended;
        s->length = 0;
        return line_file_extent(s->fd, 0, &s->record.extent);
}

int jsonl_attach(JsonlSink *s, bool afresh, Error *error) {
        bool rotated, spool_is_lost;
        uint64_t id = 0;
        int r;

        r = open_file(s, &id, error);
        if (r < 0)
                return r;
        rotated = r > 0;

        r = pending_bytes(s) > 0 ? spool_holds(&s->spool, &s->record.pending) : 1;
        if (r < 0)
                return sink_io_error(error, r, "read", s->spool_path);
        spool_is_lost = r == 0;

        r = !rotated ? examine_file(s, id, spool_is_lost) : spool_is_lost ? FOUND_SPOOL_LOST : FOUND_INTACT;
        if (r > FOUND_INTACT && !afresh)
                return jsonl_refuse_changed_file(s, r, error);
        if (r > FOUND_INTACT && spool_is_lost)
                s->record.pending = (PendingLines){};
        /* In these two cases the stored position is wrong. In the others it still holds, so that the resync can
         * first deliver the changes that follow it. */
        if (r == FOUND_AHEAD || r == FOUND_SPOOL_LOST)
                progress_done(&s->record.progress);

        if (r == FOUND_INTACT && s->record.serial > 0)
                r = rotated ? continue_in_new_file(s) : resume_file(s, spool_is_lost);
        else if (r >= 0)
                r = adopt_file(s);
        if (r < 0)
                return sink_io_error(error, r, "use", s->path);

        /* Write the record even if it is unchanged: the last sender may have died between writing and syncing it. */
        s->record.file_id = id;
        r = checkpoint_file_write(s->side_path, &s->side_fd, &s->record, error);
        if (r < 0 || pending_bytes(s) == 0)
                return r;

        r = spool_note(&s->spool, &s->record.pending, s->appended);
        return r < 0 ? sink_io_error(error, r, "write", s->spool_path) : 0;
}

int jsonl_recover(JsonlSink *s, bool afresh, Error *error) {
        int r;

        /* Check the owner first, so that nothing is created beside another sender's file. */
        r = jsonl_read_record(s, &s->record, error);
        if (r < 0)
                return r;

        /* The spool's lock keeps other senders off, since the file itself may be moved. */
        r = s->record.file_id != 0 ? line_file_open(s->spool_path, O_RDWR, error) : -ENOENT;
        if (r == -ENOENT)
                r = create_file(s->spool_path, error);
        if (r < 0)
                return r;
        s->spool.fd = r;

        r = lock_file(s, s->spool.fd, error);
        if (r < 0)
                return r;

        /* Read the record again, since the last sender may have committed until it released the lock. */
        checkpoint_record_done(&s->record);
        r = jsonl_read_record(s, &s->record, error);
        return r < 0 ? r : jsonl_attach(s, afresh, error);
}
