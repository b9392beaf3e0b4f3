/* Maps destinations to their records in the status file: lists, finds, adds and removes them. */

#include <sys/stat.h>
#include <unistd.h>

#include "base/checked_record.h"
#include "base/file.h"
#include "base/strv.h"
#include "base/wait.h"
#include "state/corruption_errors.h"
#include "state/status_format.h"

/* Returns 0 if the page is unused, and 1 otherwise. An unreadable name is an error, because that destination may still
 * need changes in the ring. */
static int read_name(ServerStatus *s, size_t index, char *ret, Error *error) {
        static const char unused[SECTOR_BYTES];
        char sector[SECTOR_BYTES];
        Cursor c;
        int r = -EBADMSG;

        for (unsigned try = 0; try < 20 && r == -EBADMSG; try++) {
                r = file_read_at(s->fd, sector, sizeof sector, page_offset(index) + NAME_OFFSET);
                if (r >= 0 && memcmp(sector, unused, sizeof sector) == 0)
                        return 0;
                if (r >= 0)
                        r = checked_record_decode(sector, sizeof sector, "hdeDNAME", &c);
        }
        if (r >= 0 && cursor_left(&c) > NAME_LENGTH_MAX)
                r = -EBADMSG;
        if (r < 0)
                return server_file_error(s->server, s->path, r, error);

        memcpy(ret, c.at, cursor_left(&c));
        ret[cursor_left(&c)] = 0;
        return 1;
}

static int count_records(ServerStatus *s, size_t *ret, Error *error) {
        struct stat st;

        if (fstat(s->fd, &st) < 0)
                return file_error(error, -errno, "read", s->path);
        *ret = LESS_BY((size_t) st.st_size / PAGE_BYTES, 1);
        return 0;
}

int server_status_lock_all(ServerStatus *s, Error *error) {
        size_t n_records = 0;
        int r = count_records(s, &n_records, error);

        for (size_t index = 0; r >= 0 && index < n_records; index++)
                r = server_status_lock(s, index, error);
        return r;
}

int server_status_list(ServerStatus *s, DestinationEntry **ret, size_t *ret_n, Error *error) {
        _cleanup_free_ DestinationEntry *entries = NULL;
        size_t n_records = 0, n = 0;
        int r;

        r = count_records(s, &n_records, error);
        if (r < 0)
                return r;

        entries = xnew0(DestinationEntry, n_records);
        for (size_t index = 1; index < n_records; index++) {
                r = read_name(s, index, entries[n].name, error);
                if (r > 0) {
                        entries[n].index = index;
                        r = server_status_read_destination(s, index, &entries[n++].record, error);
                }
                if (r < 0)
                        return r;
        }

        *ret = TAKE_PTR(entries);
        *ret_n = n;
        return 0;
}

int server_status_find_at(ServerStatus *s, size_t index, const char *name, DestinationEntry *ret, Error *error) {
        DestinationEntry entry = {.index = index};
        int r;

        r = read_name(s, index, entry.name, error);
        if (r <= 0 || !streq(entry.name, name))
                return MIN(r, 0);

        r = server_status_read_destination(s, index, &entry.record, error);
        if (r < 0)
                return r;
        *ret = entry;
        return 1;
}

int server_status_find(ServerStatus *s, const char *name, DestinationEntry *ret, Error *error) {
        size_t n_records = 0;
        int r;

        r = count_records(s, &n_records, error);
        for (size_t index = 1; r == 0 && index < n_records; index++)
                r = server_status_find_at(s, index, name, ret, error);
        return r;
}

static int lock_destination_list(ServerStatus *s, Error *error) {
        int r;

        while ((r = file_lock(s->fd, 0)) == -EBUSY) {
                r = wait_until(now_usec() + 5 * USEC_PER_MSEC);
                if (r < 0)
                        return r;
        }
        return r < 0 ? file_error(error, r, "lock", s->path) : 0;
}

static int write_size(ServerStatus *s) {
        _cleanup_(buffer_done) Buffer b = {};
        char size[sizeof(uint64_t)];
        struct stat st;

        if (fstat(s->fd, &st) < 0)
                return -errno;
        store_u64(size, (uint64_t) st.st_size);
        checked_record_encode(&b, "hdeSSIZE", size, sizeof size);
        return file_write_at(s->fd, b.data, b.size, SIZE_OFFSET);
}

/* Writes in two passes. The records are synced before their names and the file size, so that a crash cannot leave a
 * name or a size without its record. */
static int write_entries(ServerStatus *s, const DestinationEntry *entries, size_t n) {
        _cleanup_(buffer_done) Buffer b = {};

        for (int naming = false; naming <= true && n > 0; naming++) {
                FOREACH_ARRAY(entry, entries, n) {
                        AtomicRecord atomic = atomic_record_of(s->fd, entry->index);
                        int r;

                        b.size = 0;
                        if (naming)
                                checked_record_encode(&b, "hdeDNAME", entry->name, strlen(entry->name));
                        else
                                atomic_record_format(&atomic, &entry->record, &b);
                        pad_to(&b, naming ? SECTOR_BYTES : PAGE_BYTES);

                        r = file_write_at(s->fd, b.data, b.size, atomic.offset + (naming ? NAME_OFFSET : 0));
                        if (r < 0)
                                return r;
                }

                int r = naming ? write_size(s) : 0;
                if (r < 0)
                        return r;
                if (file_sync_data(s->fd) < 0)
                        return -errno;
        }
        return 0;
}

static int erase_name(ServerStatus *s, size_t index) {
        static const char unused[SECTOR_BYTES];

        return file_write_at(s->fd, unused, sizeof unused, page_offset(index) + NAME_OFFSET);
}

int server_status_put(ServerStatus *s, const DestinationEntry *entries, size_t n, Error *error) {
        int r = write_entries(s, entries, n);

        /* After a failed sync, the names are only in the page cache. Erase them, or a retry would assume that they are
         * durable. */
        for (size_t i = 0; r < 0 && i < n; i++)
                if (!server_status_is_locked(s, entries[i].index))
                        (void) erase_name(s, entries[i].index);
        return r < 0 ? file_error(error, r, "write", s->path) : 0;
}

static int compare_names(const void *a, const void *b) {
        return strcmp(((const DestinationEntry *) a)->name, ((const DestinationEntry *) b)->name);
}

static int add_locked(ServerStatus *s, char *const *names, Error *error) {
        _cleanup_free_ DestinationEntry *known = NULL, *added = NULL;
        size_t n_known = 0, n_added = 0, index = STATUS_EXTRACTOR;
        _cleanup_free_ bool *taken = NULL;
        ExtractorRecord ring;
        int r;

        r = server_status_list(s, &known, &n_known, error);
        if (r >= 0)
                r = server_status_read_extractor(s, &ring, NULL, error);
        if (r < 0)
                return r;

        taken = xnew0(bool, (n_known > 0 ? known[n_known - 1].index : 0) + strv_length(names) + 1);
        FOREACH_ARRAY(entry, known, n_known)
                taken[entry->index] = true;
        if (n_known > 0)
                qsort(known, n_known, sizeof *known, compare_names);

        STRV_FOREACH(name, names) {
                DestinationEntry entry = {
                        .record = {.holding = true,
                                   .position = ring.position,
                                   .start = ring.position,
                                   .address = ring.address},
                };

                strncpy(entry.name, *name, NAME_LENGTH_MAX);
                if (n_known > 0 && bsearch(&entry, known, n_known, sizeof *known, compare_names))
                        continue;
                do
                        entry.index = ++index;
                while (taken[index]);
                *ARRAY_ADD(added, n_added) = entry;
        }

        return server_status_put(s, added, n_added, error);
}

int server_status_add(ServerStatus *s, char *const *names, Error *error) {
        int r = lock_destination_list(s, error);

        if (r < 0)
                return r;
        r = add_locked(s, names, error);
        file_unlock(s->fd, 0);
        return r;
}

int server_status_remove(ServerStatus *s, size_t index, Error *error) {
        int r = lock_destination_list(s, error);

        if (r < 0)
                return r;
        r = erase_name(s, index);
        if (r >= 0 && file_sync_data(s->fd) < 0)
                r = -errno;
        file_unlock(s->fd, 0);
        return r < 0 ? file_error(error, r, "write", s->path) : 0;
}
