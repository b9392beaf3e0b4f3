/* The file is two slots of equal size, a multiple of 4 KiB. A record goes to slot (serial mod 2), so a torn write
 * leaves the one before it whole; of two whole records, the higher serial counts. When a record outgrows its slot, the
 * file is replaced by a larger one. A slot holds a checked record with this payload:
 *
 *   u64     serial
 *   string  owner
 *   u64     length of the committed lines
 *   u64     checksum of their last bytes
 *   16      the initialisation that wrote the last line
 *   16      progress: initialisation
 *   u64     progress: position
 *   string  progress: the format of the checkpoints; a record of release 0.1.0 ends here
 *   u64     progress: stamp
 *   u64     the file's id
 *   u64     pending lines: batch
 *   u64     pending lines: from
 *   u64     pending lines: to
 *   ...     progress: the checkpoint of each table; see stored_checkpoints_encode_entries()
 */

#include "sink/checkpoint_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/checked_record.h"
#include "base/file.h"

#define MAGIC "HDEJSONL"
#define SLOT_BYTES_MIN (4 * KIB)
#define FILE_BYTES_MAX (256 * MIB)

void checkpoint_record_done(CheckpointRecord *record) {
        free(record->owner);
        progress_done(&record->progress);
        *record = (CheckpointRecord){};
}

Progress checkpoint_record_progress(const CheckpointRecord *record) {
        Progress copy = record->progress;

        copy.tables = (StoredCheckpoints){};
        stored_checkpoints_apply(&copy.tables, &record->progress.tables);
        return copy;
}

void checkpoint_record_advance(CheckpointRecord *record, const Progress *progress) {
        record->progress.init_id = progress->init_id;
        record->progress.position = progress->position;
        record->progress.stamp = progress->stamp;
        stored_checkpoints_apply(&record->progress.tables, &progress->tables);
}

static void record_encode(const CheckpointRecord *record, Buffer *out) {
        _cleanup_(buffer_done) Buffer b = {};

        buffer_put_u64(&b, record->serial);
        buffer_put_string(&b, record->owner);
        buffer_put_u64(&b, record->extent.length);
        buffer_put_u64(&b, record->extent.end_checksum);
        buffer_put(&b, &record->lines_init_id, sizeof(sd_id128_t));
        buffer_put(&b, &record->progress.init_id, sizeof(sd_id128_t));
        buffer_put_u64(&b, record->progress.position);
        buffer_put_string(&b, record->progress.tables.format);
        buffer_put_u64(&b, record->progress.stamp);
        buffer_put_u64(&b, record->file_id);
        buffer_put_u64(&b, record->pending.batch);
        buffer_put_u64(&b, record->pending.from);
        buffer_put_u64(&b, record->pending.to);
        stored_checkpoints_encode_entries(&record->progress.tables, &b);
        checked_record_encode(out, MAGIC, b.data, b.size);
}

static void take_id(Cursor *c, sd_id128_t *ret) {
        const char *bytes = cursor_take(c, sizeof *ret);

        if (bytes)
                memcpy(ret, bytes, sizeof *ret);
}

static int record_decode(const char *slot, size_t size, CheckpointRecord *record) {
        Cursor c;
        int r;

        r = checked_record_decode(slot, size, MAGIC, &c);
        if (r < 0)
                return r;

        record->serial = cursor_u64(&c);
        record->owner = cursor_required_string(&c);
        record->extent.length = cursor_u64(&c);
        record->extent.end_checksum = cursor_u64(&c);
        take_id(&c, &record->lines_init_id);
        take_id(&c, &record->progress.init_id);
        record->progress.position = cursor_u64(&c);
        record->progress.tables.format = cursor_string(&c);
        if (cursor_left(&c) > 0) {
                record->progress.stamp = cursor_u64(&c);
                record->file_id = cursor_u64(&c);
                record->pending.batch = cursor_u64(&c);
                record->pending.from = cursor_u64(&c);
                record->pending.to = cursor_u64(&c);
                stored_checkpoints_decode_entries(&c, &record->progress.tables);
        }
        return c.bad || record->pending.from > record->pending.to ? -EBADMSG : 0;
}

int checkpoint_file_read(const SinkSpec *spec, const char *path, CheckpointRecord *ret, Error *error) {
        _cleanup_(checkpoint_record_done) CheckpointRecord newest = {};
        _cleanup_(buffer_done) Buffer b = {};
        int r;

        r = file_read_all(path, FILE_BYTES_MAX, &b);
        if (r == -ENOENT) {
                *ret = (CheckpointRecord){};
                return 0;
        }
        if (r < 0)
                return sink_io_error(error, r, "read", path);

        for (size_t i = 0; i < 2; i++) {
                _cleanup_(checkpoint_record_done) CheckpointRecord record = {};

                r = record_decode(b.data + i * (b.size / 2), b.size / 2, &record);
                if (r == -EPROTONOSUPPORT)
                        return checked_record_error(error, r, path);
                if (r >= 0 && record.serial > newest.serial) {
                        checkpoint_record_done(&newest);
                        newest = TAKE_STRUCT(record);
                }
        }
        if (newest.serial == 0) {
                r = checked_record_error(error, -EBADMSG, path);
                error_hint(error, "Remove it, then run: hdectl resync %s:%s", spec->server->name,
                           spec->destination->name);
                return r;
        }

        *ret = TAKE_STRUCT(newest);
        return 0;
}

static int open_existing(const char *path, int *fd) {
        closep(fd);
        *fd = open(path, O_RDWR | O_CLOEXEC);
        return *fd < 0 ? -errno : 0;
}

static int replace_with_larger(const char *path, int *fd, const Buffer *piece, unsigned slot) {
        _cleanup_free_ char *contents = NULL;
        size_t slot_bytes = SLOT_BYTES_MIN;
        int r;

        while (slot_bytes < piece->size)
                slot_bytes *= 2;
        contents = xcalloc(2, slot_bytes);
        memcpy(contents + slot * slot_bytes, piece->data, piece->size);

        r = file_replace(path, contents, 2 * slot_bytes, SINK_FILE_MODE, NULL);
        return r < 0 ? r : open_existing(path, fd);
}

static int write_slot(const char *path, int *fd, const Buffer *piece, unsigned slot) {
        struct stat st = {};
        int r;

        if (*fd < 0) {
                r = open_existing(path, fd);
                if (r < 0 && r != -ENOENT)
                        return r;
        }
        if (*fd >= 0 && fstat(*fd, &st) < 0)
                return -errno;
        if (piece->size > (uint64_t) st.st_size / 2)
                return replace_with_larger(path, fd, piece, slot);

        r = file_write_at(*fd, piece->data, piece->size, slot * ((uint64_t) st.st_size / 2));
        if (r < 0)
                return r;
        return file_sync_data(*fd);
}

int checkpoint_file_write(const char *path, int *fd, CheckpointRecord *record, Error *error) {
        _cleanup_(buffer_done) Buffer piece = {};
        int r;

        record->serial++;
        record_encode(record, &piece);
        r = write_slot(path, fd, &piece, record->serial % 2);
        return r < 0 ? sink_io_error(error, r, "write", path) : 0;
}

bool file_is_at(int fd, const char *path) {
        struct stat held, named;

        return fstat(fd, &held) >= 0 && stat(path, &named) >= 0 && held.st_dev == named.st_dev &&
               held.st_ino == named.st_ino;
}

int checkpoint_file_fenced(const SinkSpec *spec, const char *path, Error *error) {
        error_fill(error, -ESTALE, MSG_DESTINATION_FENCED, "%s was removed, or changed by someone else.", path);
        error_hint(error,
                   "Stop any other sender and start this one again. If the file is lost, run: hdectl resync %s:%s",
                   spec->server->name, spec->destination->name);
        return -ESTALE;
}
