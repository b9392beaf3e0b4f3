#include "base/checked_record.h"

#include "base/checksum.h"
#include "base/file.h"
#include "base/text.h"

#define MAGIC_BYTES 8

void checked_record_encode(Buffer *out, const char *magic, const void *payload, size_t size) {
        size_t start = out->size;

        assert(strlen(magic) == MAGIC_BYTES);

        buffer_put(out, magic, MAGIC_BYTES);
        buffer_put_u64(out, FORMAT_VERSION);
        buffer_put_u64(out, size);
        buffer_put(out, payload, size);
        buffer_put_u64(out, checksum(out->data + start, out->size - start, 0));
}

int checked_record_decode(const void *data, size_t size, const char *magic, Cursor *ret) {
        Cursor c = cursor_of(data, size);
        const char *found = cursor_take(&c, MAGIC_BYTES);
        uint64_t version = cursor_u64(&c), payload_size = cursor_u64(&c);
        const char *payload = cursor_take(&c, payload_size);
        uint64_t sum = cursor_u64(&c);

        if (c.bad || !found || memcmp(found, magic, MAGIC_BYTES) != 0 ||
            sum != checksum(data, payload_size + CHECKED_RECORD_OVERHEAD - sizeof sum, 0))
                return -EBADMSG;
        if (version > FORMAT_VERSION)
                return -EPROTONOSUPPORT;

        *ret = cursor_of(payload, payload_size);
        return 0;
}

uint64_t checked_record_version(const void *data) {
        return load_u64((const char *) data + MAGIC_BYTES);
}

int checked_record_error(Error *error, int r, const char *path) {
        if (r == -EPROTONOSUPPORT) {
                error_fill(error, r, MSG_FILE_VERSION, "%s was written by a newer release of hde.", path);
                error_hint(error, "Install that release again.");
                return r;
        }
        if (r != -EBADMSG && r != -ENODATA)
                return file_error(error, r, "read", path);

        r = error_set(error, -EBADMSG, MSG_FILE_DAMAGED, "%s is %s.", path, r == -ENODATA ? "cut short" : "damaged");
        error_hint(error, "Restore the correct file.");
        return r;
}

int checked_file_write(const char *path, const char *magic, const Buffer *payload, unsigned mode, Error *error) {
        _cleanup_(buffer_done) Buffer b = {};

        if (payload->size > CHECKED_FILE_MAX - CHECKED_RECORD_OVERHEAD)
                return error_set(error, -EFBIG, MSG_FILE_IO, "%s would be larger than the %s that hde allows it.", path,
                                 FORMAT_BYTES(CHECKED_FILE_MAX));

        checked_record_encode(&b, magic, payload->data, payload->size);
        return file_replace(path, b.data, b.size, mode, error);
}

int checked_file_read(const char *path, const char *magic, Buffer *storage, Cursor *ret, Error *error) {
        int r;

        r = file_read_all(path, CHECKED_FILE_MAX, storage);
        if (r == -EFBIG)
                r = -EBADMSG;
        if (r >= 0)
                r = checked_record_decode(storage->data, storage->size, magic, ret);
        return r < 0 ? checked_record_error(error, r, path) : 0;
}
