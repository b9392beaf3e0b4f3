/* Opens the status file, and accesses its records by index. destination_list.c finds records by name. */

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/checked_record.h"
#include "base/file.h"
#include "base/text.h"
#include "log/message.h"
#include "state/corruption_errors.h"
#include "state/linkage.h"
#include "state/status_format.h"

char *server_status_path(const ServerConfig *server) {
        return xasprintf("%s/status", server->folder);
}

int server_status_create(const ServerConfig *server, sd_id128_t init_id, const ExtractorRecord *record, Error *error) {
        _cleanup_free_ char *path = server_status_path(server);
        _cleanup_(buffer_done) Buffer b = {};
        AtomicRecord atomic = atomic_record_of(-EBADF, STATUS_EXTRACTOR);

        checked_record_encode(&b, "hdeSTATU", &init_id, sizeof init_id);
        pad_to(&b, PAGE_BYTES);
        atomic_record_format(&atomic, record, &b);
        pad_to(&b, PAGE_BYTES);
        return file_replace(path, b.data, b.size, 0644, error);
}

static int refuse_missing(const ServerConfig *server, const char *path, Error *error) {
        _cleanup_free_ char *linkage = linkage_path(server);

        if (file_stamp(linkage) != 0) {
                (void) server_file_damaged(server->name, path, "is missing", error);
                return -ENOENT;
        }
        error_fill(error, -ENOENT, MSG_NOT_INITIALISED, "Server %s is not initialised: there is no %s.", server->name,
                   path);
        error_hint(error,
                   "Run hdectl init. If that was done before, put the folder back or mount its disk; if it is lost, "
                   "run: hdectl reattach --force %s",
                   server->name);
        return -ENOENT;
}

/* Detects a truncated file. Otherwise a destination whose record was cut off would look new, and would join the ring at
 * its end and miss changes. */
static int check_size(ServerStatus *s, const char *sector) {
        struct stat st;
        Cursor c;

        if (fstat(s->fd, &st) < 0)
                return -errno;
        return checked_record_decode(sector, SECTOR_BYTES, "hdeSSIZE", &c) >= 0 &&
                               cursor_u64(&c) > (uint64_t) st.st_size
                       ? -ENODATA
                       : 0;
}

int server_status_open(const ServerConfig *server, bool writable, ServerStatus **ret, Error *error) {
        _cleanup_(server_status_freep) ServerStatus *s = xnew0(ServerStatus, 1);
        char header[SIZE_OFFSET + SECTOR_BYTES];
        Cursor c;
        int r;

        s->server = xstrdup(server->name);
        s->path = server_status_path(server);
        s->wakeup_path = xasprintf("%s/wakeup", server->folder);
        s->fd = open(s->path, (writable ? O_RDWR : O_RDONLY) | O_CLOEXEC);
        if (s->fd < 0 && errno == ENOENT)
                return refuse_missing(server, s->path, error);
        if (s->fd < 0)
                return file_error(error, -errno, "open", s->path);

        r = file_read_at(s->fd, header, sizeof header, 0);
        if (r >= 0)
                r = checked_record_decode(header, SECTOR_BYTES, "hdeSTATU", &c);
        if (r >= 0 && cursor_left(&c) != sizeof s->init_id)
                r = -EBADMSG;
        if (r >= 0)
                r = check_size(s, header + SIZE_OFFSET);
        if (r < 0)
                return server_file_error(s->server, s->path, r, error);
        memcpy(&s->init_id, c.at, sizeof s->init_id);

        *ret = TAKE_PTR(s);
        return 0;
}

ServerStatus *server_status_free(ServerStatus *s) {
        if (!s)
                return NULL;
        wakeup_free(s->waker);
        wakeup_free(s->listener);
        free(s->wakeup_path);
        closep(&s->fd);
        free(s->path);
        free(s->server);
        return mfree(s);
}

sd_id128_t server_status_init_id(const ServerStatus *s) {
        return s->init_id;
}

int server_status_lock(ServerStatus *s, size_t index, Error *error) {
        int r = file_lock(s->fd, page_offset(index));

        if (r != -EBUSY)
                return r < 0 ? file_error(error, r, "lock", s->path) : 0;

        error_fill(error, r, MSG_ALREADY_RUNNING, "This %s is already running: another process holds its lock in %s.",
                   index == STATUS_EXTRACTOR ? "extractor" : "sender", s->path);
        error_hint(error, "Stop that process first.");
        return r;
}

void server_status_unlock(ServerStatus *s, size_t index) {
        file_unlock(s->fd, page_offset(index));
}

bool server_status_is_locked(const ServerStatus *s, size_t index) {
        return file_is_locked(s->fd, page_offset(index));
}

int server_status_allow_unsynced_reads(ServerStatus *s, Error *error) {
        int r = file_lock(s->fd, page_offset(STATUS_EXTRACTOR) + 1);

        return r < 0 ? file_error(error, r, "lock", s->path) : 0;
}

bool server_status_allows_unsynced_reads(const ServerStatus *s) {
        return file_is_locked(s->fd, page_offset(STATUS_EXTRACTOR) + 1);
}

static int write_record(ServerStatus *s, size_t index, const void *record, Durability durability, Error *error) {
        AtomicRecord atomic = atomic_record_of(s->fd, index);
        int r = atomic_record_write(&atomic, record, durability);

        return r < 0 ? server_file_write_error(s->server, s->path, r, error) : 0;
}

int server_status_read_extractor(ServerStatus *s, ExtractorRecord *ret, ExtractorRecord *ret_synced, Error *error) {
        AtomicRecord atomic = atomic_record_of(s->fd, STATUS_EXTRACTOR);
        int r = atomic_record_read(&atomic, ret, ret_synced);

        return r < 0 ? server_file_error(s->server, s->path, r, error) : 0;
}

int server_status_write_extractor(ServerStatus *s, const ExtractorRecord *record, Durability durability, Error *error) {
        int r = write_record(s, STATUS_EXTRACTOR, record, durability, error);

        if (s->waker)
                wakeup_signal(s->waker);
        return r;
}

void server_status_enable_wakeups(ServerStatus *s) {
        assert(!s->waker);
        s->waker = wakeup_open_waker(s->wakeup_path);
}

/* A new listener has missed the writes since the caller last read the record, so its first wait ends at once. */
static Wakeup *get_listener(ServerStatus *s, uint64_t *until_usec) {
        if (!s->listener) {
                s->listener = wakeup_open_listener(s->wakeup_path);
                *until_usec = 0;
        }
        return s->listener;
}

int server_status_wait(ServerStatus *s, uint64_t until_usec) {
        Wakeup *listener = get_listener(s, &until_usec);

        return wakeup_wait(listener, until_usec);
}

int server_status_wakeup_fd(ServerStatus *s, uint64_t *until_usec) {
        return wakeup_fd(get_listener(s, until_usec), until_usec);
}

int server_status_read_destination(ServerStatus *s, size_t index, DestinationRecord *ret, Error *error) {
        AtomicRecord atomic = atomic_record_of(s->fd, index);
        int r = atomic_record_read(&atomic, ret, NULL);

        return r < 0 ? server_file_error(s->server, s->path, r, error) : 0;
}

int server_status_write_destination(ServerStatus *s, size_t index, const DestinationRecord *record,
                                    Durability durability, Error *error) {
        return write_record(s, index, record, durability, error);
}

char *server_status_read_error(ServerStatus *s, size_t index) {
        char bytes[ERROR_BYTES];
        Cursor c;

        if (file_read_at(s->fd, bytes, sizeof bytes, page_offset(index) + ERROR_OFFSET) < 0 ||
            checked_record_decode(bytes, sizeof bytes, "hdeERROR", &c) < 0 || cursor_left(&c) == 0)
                return NULL;
        return xstrndup(c.at, cursor_left(&c));
}

void server_status_write_error(ServerStatus *s, size_t index, const Error *error) {
        _cleanup_free_ char *line = error && error->code != MSG_NONE ? error_to_line(error, false) : xstrdup("");
        _cleanup_(buffer_done) Buffer b = {};

        checked_record_encode(&b, "hdeERROR", line, utf8_cut(line, ERROR_BYTES - CHECKED_RECORD_OVERHEAD));
        (void) file_write_at(s->fd, b.data, b.size, page_offset(index) + ERROR_OFFSET);
}
