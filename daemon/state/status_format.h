#pragma once

/* What server_status.c and destination_list.c share.
 *
 * The status file is made of pages of 4 KiB. The first has a sector that is sealed around the initialisation's id, and
 * one around the size that the file has reached, by which a cut is known. Each further one is a record, the extractor's
 * first:
 *
 *   offset  size  field
 *        0  1536  the numbers; see state/atomic_record.h
 *     1536   512  the destination's name, sealed; zeros if the page is unused
 *     2048  2048  the last error, sealed
 *
 * A record's lock is on the first byte of its page. That on the file's first byte guards adding and removing.
 * The extractor vouches for its gauge with the second byte of its page. */

#include "state/server_status.h"

#define PAGE_BYTES ((size_t) 4096)
#define SIZE_OFFSET SECTOR_BYTES
#define NAME_OFFSET ATOMIC_RECORD_BYTES
#define ERROR_OFFSET (NAME_OFFSET + SECTOR_BYTES)
#define ERROR_BYTES (PAGE_BYTES - ERROR_OFFSET)

struct ServerStatus {
        char *server;
        char *path;
        int fd;
        sd_id128_t init_id;
        char *map;     /* only handed to futex(), never read, so a failing disk cannot raise SIGBUS */
        uint32_t seen; /* the futex word when the extractor's record was last read */
};

static inline uint64_t page_offset(size_t index) {
        return (index + 1) * PAGE_BYTES;
}

static inline AtomicRecord atomic_record_of(int fd, size_t index) {
        if (index == STATUS_EXTRACTOR)
                return (AtomicRecord){fd, page_offset(index), "hdeEXTRA", sizeof(ExtractorRecord)};
        return (AtomicRecord){fd, page_offset(index), "hdeDESTI", sizeof(DestinationRecord)};
}
