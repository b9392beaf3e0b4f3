#pragma once

/* A record of numbers that is rewritten in place and survives a torn write.
 *
 * It has three slots of one sector each, all sealed (base/checked_record.h) around a sequence number and the fields.
 * Durable writes take turns between the first two, so one of them is always whole. Once synced, a record is copied to
 * the other, so that damage to either does not bring back an earlier one. Every write also goes to the third, the
 * gauge, which is never synced for its own sake. Fields that a slot lacks read as zero. */

#include "base/buffer.h"

#define SECTOR_BYTES ((size_t) 512)
#define ATOMIC_RECORD_BYTES (3 * SECTOR_BYTES)
/* Where the gauge's sequence number stands. */
#define SLOTS_SEQUENCE_OFFSET (2 * SECTOR_BYTES + 24)

typedef enum Durability {
        GAUGE,   /* seen at once by all, but a power cut may bring back an earlier value */
        DURABLE, /* synced, and with it every gauge that anyone has written to this file */
} Durability;

typedef struct AtomicRecord {
        int fd;
        uint64_t offset;
        const char *magic;
        size_t record_bytes; /* of a struct of uint64_t */
} AtomicRecord;

/* Any of the outputs may be NULL. RET_WORD is the first four bytes at SLOTS_SEQUENCE_OFFSET. Errors are as
 * checked_record_decode()'s.
 */
int atomic_record_read(const AtomicRecord *s, void *ret_newest, void *ret_durable, uint32_t *ret_word);
int atomic_record_write(const AtomicRecord *s, const void *record, Durability durability);
/* Adds the ATOMIC_RECORD_BYTES of a new record to OUT. */
void atomic_record_format(const AtomicRecord *s, const void *record, Buffer *out);

/* Pads OUT with zeros to a multiple of UNIT. */
void pad_to(Buffer *out, size_t unit);
