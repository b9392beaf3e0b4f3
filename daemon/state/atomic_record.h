#pragma once

/* An atomic record is a struct of numbers that is rewritten in place and survives a torn write.
 *
 * It is stored in three sectors. Each is a checked record (base/checked_record.h) of a sequence number and the fields.
 * Durable writes alternate between the first two sectors, so one of them is always intact. Once synced, a record is
 * also copied to the other of the two, so that damage to either does not bring back an older record. Every write also
 * goes to the third sector, which is never synced for its own sake; a write with UNSYNCED goes only there. Fields that
 * are missing from a stored record read as zero. */

#include "base/buffer.h"

#define SECTOR_BYTES ((size_t) 512)
#define ATOMIC_RECORD_BYTES (3 * SECTOR_BYTES)

typedef enum Durability {
        UNSYNCED, /* not synced: visible to all processes at once, but a power cut may bring back an older value */
        DURABLE,  /* synced, along with every earlier UNSYNCED write to this file by any process */
} Durability;

typedef struct AtomicRecord {
        int fd;
        uint64_t offset;
        const char *magic;
        size_t record_bytes; /* the size of the record, which is a struct of uint64_t */
} AtomicRecord;

/* Reads the newest record and the newest durable one. Either output may be NULL. Returns the same errors as
 * checked_record_decode(). */
int atomic_record_read(const AtomicRecord *s, void *ret_newest, void *ret_durable);
int atomic_record_write(const AtomicRecord *s, const void *record, Durability durability);
/* Adds the ATOMIC_RECORD_BYTES of a new record to OUT. */
void atomic_record_format(const AtomicRecord *s, const void *record, Buffer *out);

/* Pads OUT with zeros to a multiple of UNIT. */
void pad_to(Buffer *out, size_t unit);
