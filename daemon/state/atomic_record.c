#include "state/atomic_record.h"

#include <sched.h>
#include <unistd.h>

#include "base/checked_record.h"
#include "base/file.h"

#define UNSYNCED_SECTOR 2
#define READ_TRIES 20

typedef struct Image {
        char bytes[ATOMIC_RECORD_BYTES];
        uint64_t sequence[3]; /* 0 for a sector that is torn or damaged */
        Cursor fields[3];
        size_t durable; /* the index of the newer of the first two sectors */
        size_t newest;
} Image;

static int image_read(const AtomicRecord *s, Image *image) {
        int r;

        /* A read can overlap a concurrent write, so retry. A sector that stays invalid is really torn. */
        for (unsigned try = 0; try < READ_TRIES; try++) {
                bool whole = true;

                r = file_read_at(s->fd, image->bytes, ATOMIC_RECORD_BYTES, s->offset);
                if (r < 0)
                        return r;

                for (size_t i = 0; i < 3; i++) {
                        r = checked_record_decode(image->bytes + i * SECTOR_BYTES, SECTOR_BYTES, s->magic,
                                                  &image->fields[i]);
                        if (r == -EPROTONOSUPPORT)
                                return r;
                        image->sequence[i] = r < 0 ? 0 : cursor_u64(&image->fields[i]);
                        whole = whole && r >= 0;
                }
                if (whole)
                        break;
                (void) sched_yield();
        }

        image->durable = image->sequence[1] > image->sequence[0];
        image->newest =
                image->sequence[UNSYNCED_SECTOR] > image->sequence[image->durable] ? UNSYNCED_SECTOR : image->durable;
        return image->sequence[image->durable] > 0 ? 0 : -EBADMSG;
}

static void decode_fields(const AtomicRecord *s, Cursor c, uint64_t *ret) {
        for (size_t i = 0; ret && i < s->record_bytes / sizeof *ret; i++)
                ret[i] = cursor_u64(&c);
}

static void encode_sector(const AtomicRecord *s, uint64_t sequence, const uint64_t *record, Buffer *out) {
        char payload[SECTOR_BYTES - CHECKED_RECORD_OVERHEAD];

        assert(sizeof sequence + s->record_bytes <= sizeof payload);

        store_u64(payload, sequence);
        for (size_t i = 0; i < s->record_bytes / sizeof *record; i++)
                store_u64(payload + (i + 1) * sizeof *record, record[i]);
        checked_record_encode(out, s->magic, payload, sizeof sequence + s->record_bytes);
        pad_to(out, SECTOR_BYTES);
}

int atomic_record_read(const AtomicRecord *s, void *ret_newest, void *ret_durable) {
        Image image;
        int r;

        r = image_read(s, &image);
        if (r < 0)
                return r;

        decode_fields(s, image.fields[image.newest], ret_newest);
        decode_fields(s, image.fields[image.durable], ret_durable);
        return 0;
}

int atomic_record_write(const AtomicRecord *s, const void *record, Durability durability) {
        _cleanup_(buffer_done) Buffer sector = {}, copy = {};
        Image image;
        int r;

        r = image_read(s, &image);
        if (r < 0)
                return r;
        encode_sector(s, image.sequence[image.newest] + 2, record, &sector);

        if (durability == DURABLE) {
                r = file_write_at(s->fd, sector.data, sector.size, s->offset + (1 - image.durable) * SECTOR_BYTES);
                if (r < 0)
                        return r;
                if (file_sync_data(s->fd) < 0)
                        return -errno;

                /* The copy is not synced. Give it the lower sequence number, so that the next durable write overwrites
                 * it and not the synced sector. */
                encode_sector(s, image.sequence[image.newest] + 1, record, &copy);
                r = file_write_at(s->fd, copy.data, copy.size, s->offset + image.durable * SECTOR_BYTES);
                if (r < 0)
                        return r;
        }
        return file_write_at(s->fd, sector.data, sector.size, s->offset + UNSYNCED_SECTOR * SECTOR_BYTES);
}

void atomic_record_format(const AtomicRecord *s, const void *record, Buffer *out) {
        for (size_t i = 0; i < 3; i++)
                encode_sector(s, 1, record, out);
}

void pad_to(Buffer *out, size_t unit) {
        size_t missing = (unit - out->size % unit) % unit;

        memset(buffer_reserve(out, missing), 0, missing);
        out->size += missing;
}
