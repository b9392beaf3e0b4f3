#pragma once

/* The format of the status file, shared by server_status.c and destination_list.c.
 *
 * The file consists of pages of 4 KiB. The first page has two sectors, each a checked record: the initialisation's id,
 * and the size that the file has reached, which reveals truncation. Each further page is one worker's record, starting
 * with the extractor's:
 *
 *   offset  size  field
 *        0  1536  the numbers; see state/atomic_record.h
 *     1536   512  the destination's name, as a checked record; zeros if the page is unused
 *     2048  2048  the last error, as a checked record
 *
 * A record's lock is on the first byte of its page. A lock on the file's first byte guards adding and removing records.
 * The extractor locks the second byte of its page to let senders read unsynced frames; see
 * server_status_allow_unsynced_reads(). */

#include "state/server_status.h"
#include "state/wakeup.h"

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
        char *wakeup_path;
        Wakeup *waker, *listener; /* NULL until they are needed */
};

static inline uint64_t page_offset(size_t index) {
        return (index + 1) * PAGE_BYTES;
}

static inline AtomicRecord atomic_record_of(int fd, size_t index) {
        if (index == STATUS_EXTRACTOR)
                return (AtomicRecord){fd, page_offset(index), "hdeEXTRA", sizeof(ExtractorRecord)};
        return (AtomicRecord){fd, page_offset(index), "hdeDESTI", sizeof(DestinationRecord)};
}
