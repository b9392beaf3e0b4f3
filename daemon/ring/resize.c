/* The unsent changes are read from the old ring and written to a new one, called the draft, as the extractor would
 * write them. Whatever the extractor had not synced, such as half of a transaction, is left behind, since the source
 * still has it. */

#include "ring/resize.h"

#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/file.h"
#include "base/map.h"
#include "base/strv.h"
#include "base/text.h"
#include "base/wait.h"
#include "ring/reader.h"
#include "ring/resize_staging.h"
#include "ring/writer.h"

typedef struct Resize {
        const ServerConfig *server;
        Layout built, draft;
        char *draft_folder;

        ServerStatus *status;
        ExtractorRecord end;
        Retention holds; /* by ascending position */
        RingReader *reader;
        Position floor; /* every transaction after this position is kept */
        uint64_t unsent_bytes;

        ServerStatus *draft_status;
        RingWriter *writer;
        size_t n_placed; /* how many of `holds` have been given their address in the draft */
} Resize;

static void resize_done(Resize *z) {
        ring_writer_free(z->writer);
        server_status_free(z->draft_status);
        ring_reader_free(z->reader);
        retention_done(&z->holds);
        server_status_free(z->status);
        layout_done(&z->built);
        layout_done(&z->draft);
        free(z->draft_folder);
}

static uint64_t capacity(const ServerConfig *server) {
        return strv_length(server->queue_files) * server->queue_file_bytes;
}

/* A ring that is made smaller must hold the changes without overflow files, unless the old ring needed them too. A ring
 * that is not made smaller may overflow, because it may pack the changes less tightly. */
static bool may_overflow(const Resize *z) {
        return z->end.overflow_bytes > 0 || capacity(z->server) >= capacity(&z->built.server);
}

static int does_not_fit(const Resize *z, Error *error) {
        _cleanup_free_ char *names = retention_names(&z->holds, z->end.last_commit);
        const ServerConfig *server = z->server;

        error_fill(error, -ENOBUFS, MSG_RESIZE_REFUSED,
                   "The ring of %s has %s that %s %s not been sent, which would not fit in %zu files of %s%s.",
                   server->name, FORMAT_BYTES(z->unsent_bytes), names, strchr(names, ' ') ? "have" : "has",
                   strv_length(server->queue_files), FORMAT_BYTES(server->queue_file_bytes),
                   may_overflow(z) ? " and overflowsize" : "");
        error_hint(error, "The ring is as it was. Choose a larger one, or set the queue settings back until hdectl "
                          "wait has returned.");
        return -ENOBUFS;
}

/* Finds the device of PATH, or of its nearest parent folder that exists. */
static int find_disk(const char *path, dev_t *ret_device, uint64_t *ret_free_bytes, Error *error) {
        _cleanup_free_ char *folder = path_parent(path);
        struct statvfs disk;
        struct stat st;

        for (; stat(folder, &st) < 0; string_replace(&folder, path_parent(folder)))
                if (errno != ENOENT)
                        return file_error(error, -errno, "look at", folder);
        if (statvfs(folder, &disk) < 0)
                return file_error(error, -errno, "look at", folder);

        *ret_device = st.st_dev;
        *ret_free_bytes = (uint64_t) disk.f_bavail * disk.f_frsize;
        return 0;
}

static int check_disks(const Resize *z, Error *error) {
        const ServerConfig *server = z->server;
        size_t n = strv_length(server->queue_files);
        dev_t devices[QUEUE_FILES_MAX + 1] = {};
        uint64_t free_bytes[QUEUE_FILES_MAX + 1] = {};

        /* The last round is for the folder of the overflow files. */
        for (size_t i = 0; i <= n; i++) {
                int r = find_disk(i < n ? server->queue_files[i] : z->draft_folder, &devices[i], &free_bytes[i], error);

                if (r < 0)
                        return r;
        }

        for (size_t i = 0; i <= n; i++) {
                uint64_t needed = 0;

                for (size_t k = 0; k <= n; k++)
                        if (devices[k] == devices[i])
                                needed += k < n ? server->queue_file_bytes : LESS_BY(z->unsent_bytes, capacity(server));
                if (needed <= free_bytes[i])
                        continue;

                error_fill(error, -ENOSPC, MSG_RESIZE_REFUSED,
                           "The new ring of %s needs %s on the disk of %s, which has %s free.", server->name,
                           FORMAT_BYTES(needed), i < n ? server->queue_files[i] : server->folder,
                           FORMAT_BYTES(free_bytes[i]));
                error_hint(error, "The ring is as it was, and its files go only once the new ones are whole. Free some "
                                  "space, or choose smaller files or another disk.");
                return -ENOSPC;
        }
        return 0;
}

static int compare_positions(const void *a, const void *b) {
        Position x = ((const DestinationEntry *) a)->record.position,
                 y = ((const DestinationEntry *) b)->record.position;

        return (x > y) - (x < y);
}

/* Leaves the reader at the first change that is kept. */
static int find_unsent(Resize *z, Error *error) {
        Position oldest = 0;
        int r;

        z->reader = ring_reader_new(&z->built.server, z->status);
        r = server_status_read_extractor(z->status, NULL, &z->end, error);
        if (r >= 0)
                r = retention_read(&z->holds, z->server, z->status, error);
        if (r >= 0)
                r = ring_reader_oldest(z->reader, &oldest, error);
        if (r < 0)
                return r;

        if (z->holds.n_entries > 0)
                qsort(z->holds.entries, z->holds.n_entries, sizeof *z->holds.entries, compare_positions);

        /* A destination whose changes the old ring has already overwritten finds that out from the new ring too. */
        z->floor = MAX(oldest, MIN(z->holds.oldest, z->end.last_commit));
        r = ring_reader_seek(z->reader, z->floor, z->holds.n_entries > 0 ? z->holds.entries[0].record.address : 0,
                             error);
        if (r >= 0)
                z->unsent_bytes = LESS_BY(z->end.address, ring_reader_address(z->reader));
        return r;
}

/* Returns 0 if the ring is as configured. */
static int examine(Resize *z, Error *error) {
        const ServerConfig *server = z->server;
        int r;

        z->draft_folder = path_resolve(server->folder, RESIZE_DRAFT);
        r = resize_staging_discard(server, error);
        if (r >= 0)
                r = layout_load(server, &z->built, error);
        if (r == -ENOENT || r == -EBADMSG) {
                error_fill(error, r, MSG_FILE_DAMAGED, "%s/layout is %s.", server->folder,
                           r == -ENOENT ? "missing" : "damaged");
                error_hint(
                        error,
                        "Nothing is lost. Set the queue settings back and restart the extractor, which writes it anew.");
        }
        if (r < 0 || layout_is_same(server, &z->built.server))
                return r;
        if (layout_is_as_configured(&(Ring){server, server_status_init_id(z->status)})) {
                layout_done(&z->built);
                z->built.server = *server;
                z->built.server.queue_files = strv_copy(server->queue_files);
                return 0;
        }

        r = resize_staging_plan(server, &z->built.server, &z->draft, error);
        z->draft.server.folder = z->draft_folder;
        if (r >= 0)
                r = find_unsent(z, error);
        /* Running workers have moved on in the meantime, so few changes are unsent. */
        if (r == -ERANGE && server_status_is_locked(z->status, STATUS_EXTRACTOR))
                r = 0;
        if (r < 0)
                return r;

        if (LESS_BY(z->unsent_bytes, capacity(server)) > (may_overflow(z) ? server->overflow_bytes : 0))
                return does_not_fit(z, error);
        r = check_disks(z, error);
        return r < 0 ? r : 1;
}

int resize_examine(const ServerConfig *server, Error *error) {
        _cleanup_(resize_done) Resize z = {server};
        int r = server_status_open(server, false, &z.status, error);

        if (r < 0)
                return r;
        return resize_staging_is_committed(server) ? 1 : examine(&z, error);
}

/* Finds an address past all that the old ring has written, synced or not. */
static int find_first_address(Resize *z, uint64_t *ret, Error *error) {
        _cleanup_free_ Segment *segments = NULL;
        size_t n = 0, first, last;
        int r;

        r = segments_list(&(Ring){&z->built.server, server_status_init_id(z->status)}, z->end.address, &segments, &n,
                          &first, &last, error);
        if (r < 0)
                return r;
        *ret = MAX(z->end.address, segments[n - 1].base) + 1;
        return 0;
}

/* Adds each destination that needs the ring to the draft's status file, under its own index and needing the whole
 * draft. It is marked as being copied, because that lets the writer use overflow files. */
static int add_holders(Resize *z, Error *error) {
        _cleanup_free_ DestinationEntry *entries = xnew0(DestinationEntry, z->holds.n_entries + 1);

        for (size_t i = 0; i < z->holds.n_entries; i++) {
                entries[i] = z->holds.entries[i];
                entries[i].record = (DestinationRecord){
                        .state = WORKER_WAITING, .holding = true, .catching_up = may_overflow(z), .position = z->floor};
        }
        return server_status_put(z->draft_status, entries, z->holds.n_entries, error);
}

static int begin_draft(Resize *z, Error *error) {
        const Ring ring = {&z->draft.server, server_status_init_id(z->status)};
        ExtractorRecord record = {
                .generation = z->end.generation, .position = z->floor, .last_commit = z->floor, .current_file = 1};
        int r;

        r = find_first_address(z, &record.address, error);
        record.segment = record.address;
        if (r >= 0)
                r = folder_create(z->draft_folder, 0755, error);
        if (r >= 0)
                r = ring_create(&ring, z->floor, record.address, error);
        if (r >= 0)
                r = server_status_create(ring.server, ring.init_id, &record, error);
        if (r >= 0)
                r = server_status_open(ring.server, true, &z->draft_status, error);
        if (r >= 0)
                r = add_holders(z, error);
        return r < 0 ? r : ring_writer_open(ring.server, z->draft_status, NULL, &z->writer, error);
}

/* The destinations whose position is before NEXT will resume reading at the frame that is written next. */
static int place_holders(Resize *z, Position next, Error *error) {
        for (; z->n_placed < z->holds.n_entries && z->holds.entries[z->n_placed].record.position < next;
             z->n_placed++) {
                size_t index = z->holds.entries[z->n_placed].index;
                DestinationRecord record;
                int r;

                r = server_status_read_destination(z->draft_status, index, &record, error);
                record.address = z->writer->space.address;
                if (r >= 0)
                        r = server_status_write_destination(z->draft_status, index, &record, UNSYNCED, error);
                if (r < 0)
                        return r;
        }
        return 0;
}

static int copy_event(Resize *z, const Event *event, Map *numbers, Error *error) {
        const Table *table = event->change.table;

        if (event->type == EVENT_BEGIN) {
                ring_writer_begin(z->writer, event->change.transaction);
                return place_holders(z, event->position, error);
        }
        if (event->type == EVENT_COMMIT) {
                ring_writer_commit(z->writer, event->position);
                return 0;
        }

        ring_writer_note_change(z->writer, event->change.origin);
        if (event->type == EVENT_SCHEMA) {
                ring_writer_add_schema(z->writer, &event->schema);
                return 0;
        }

        uint32_t *number = map_get(numbers, (uintptr_t) table);
        if (!number) {
                number = xnew0(uint32_t, 1);
                *number = ring_writer_table(z->writer, table);
                map_put(numbers, (uintptr_t) table, number);
        }
        ring_writer_add(z->writer, *number, &event->change);
        return 0;
}

static void numbers_done(Map *numbers) {
        FOREACH_ARRAY(entry, numbers->entries, numbers->n_entries)
                free(entry->value);
        map_done(numbers);
}

static int copy_changes(Resize *z, void (*show)(uint64_t, uint64_t), Error *error) {
        _cleanup_(numbers_done) Map numbers = {}; /* by the table's address */
        Event event;
        int r;

        while ((r = ring_reader_next(z->reader, &event, error)) > 0) {
                r = copy_event(z, &event, &numbers, error);
                if (r >= 0 && ring_writer_is_due(z->writer)) {
                        if (show)
                                show(LESS_BY(z->unsent_bytes + ring_reader_address(z->reader), z->end.address),
                                     z->unsent_bytes);
                        r = wait_check();
                        if (r >= 0)
                                r = ring_writer_flush(z->writer, error);
                }
                if (r < 0)
                        break;
        }
        if (r >= 0)
                r = ring_writer_flush(z->writer, error);
        return r == -ENOBUFS || (r < 0 && error->code == MSG_QUEUE_OVERFLOW_LIMIT) ? does_not_fit(z, error) : r;
}

static int finish_draft(Resize *z, Error *error) {
        ExtractorRecord *record = &z->writer->space.record;
        int r = place_holders(z, UINT64_MAX, error);

        record->state = WORKER_STOPPED;
        record->position = z->end.position;
        record->stamp = z->end.stamp;
        record->replay_from = z->end.replay_from;
        record->unsynced = z->end.unsynced;
        record->token_sum = z->end.token_sum;
        record->schema_revision = z->end.schema_revision;
        record->schema_position = z->end.schema_position;
        record->n_changes = z->end.n_changes;
        record->complete_usec = z->end.complete_usec;
        /* The extractor will log that there is room again, if there is. */
        record->full = z->end.full;
        return r < 0 ? r : ring_allocator_sync(&z->writer->space, error);
}

int resize(const ServerConfig *server, void (*show)(uint64_t done, uint64_t total), uint64_t *ret_unsent_bytes,
           Error *error) {
        _cleanup_(resize_done) Resize z = {server};
        int r;

        r = server_status_open(server, true, &z.status, error);
        if (r >= 0)
                r = server_status_lock_all(z.status, error);

        /* The configuration may have changed again since the committed draft was made. */
        if (r >= 0 && resize_staging_is_committed(server))
                r = resize_staging_install(server, error);
        if (r >= 0)
                r = examine(&z, error);
        if (r == 0)
                r = find_unsent(&z, error);
        *ret_unsent_bytes = z.unsent_bytes;
        if (r <= 0)
                return r;

        r = begin_draft(&z, error);
        if (r >= 0)
                r = copy_changes(&z, show, error);
        if (r >= 0)
                r = finish_draft(&z, error);
        /* Some of the old files may have been moved by hand. */
        if (r >= 0)
                r = layout_save(&(Ring){&z.built.server, server_status_init_id(z.status)}, error);
        if (r >= 0)
                r = resize_staging_commit(server, error);
        if (r >= 0)
                r = resize_staging_install(server, error);

        if (r < 0 && r != -ECANCELED && resize_staging_is_committed(server))
                error_hint(error, "Nothing is lost. Once that is fixed, finish with: hdectl resize %s", server->name);
        else if (r < 0)
                (void) resize_staging_discard(server, NULL);
        return r;
}
