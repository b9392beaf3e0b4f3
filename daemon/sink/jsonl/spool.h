#pragma once

/* The spool, PATH.pending, holds the lines of one commit until they are in the JSON Lines file. Offsets are those in
 * the spool. The functions fail with a negative errno, and fill no Error. */

#include <sys/types.h>

#include "sink/checkpoint_file.h"

/* Where the first line begins. */
#define SPOOL_START (4 * KIB)

typedef struct SpoolHeader SpoolHeader;

typedef struct Spool {
        int fd;
        SpoolHeader *mapped; /* NULL until spool_copy() needs it */
        uint64_t end;        /* of the lines that spool_add() has written */
} Spool;

#define SPOOL_CLOSED ((Spool){.fd = -EBADF, .end = SPOOL_START})

void spool_close(Spool *spool);

/* Writes LINES after those that it has, and empties that buffer. */
int spool_add(Spool *spool, Buffer *lines);
/* Gives back the disk space of all lines, or of those before OFFSET. */
void spool_clear(Spool *spool);
void spool_release(const Spool *spool, uint64_t offset);

/* Notes that the lines belong to PENDING, and that those before OFFSET have been copied. Does not sync. */
int spool_note(const Spool *spool, const PendingLines *pending, uint64_t offset);
/* Returns whether it has the lines of PENDING. */
int spool_holds(const Spool *spool, const PendingLines *pending);
/* Finds how far the lines had been copied when the last sender ended. Returns 1, or 0 if that is unknown because the
 * machine has rebooted since. */
int spool_copied_until(const Spool *spool, uint64_t *ret);

/* Copies from *OFFSET to END into the file FD, at POSITION. Moves *OFFSET on, also if it fails half-way. */
int spool_copy(Spool *spool, uint64_t *offset, uint64_t end, int fd, uint64_t position);
/* Compares the PENDING lines with FD's contents at POSITION. *RET is the spool offset up to which they are equal. */
int spool_match(const Spool *spool, const PendingLines *pending, int fd, uint64_t position, uint64_t *ret);

/* The start of the line in which OFFSET lies, and the start of the next one. */
int spool_line_start(const Spool *spool, const PendingLines *pending, uint64_t offset, uint64_t *ret);
int spool_line_end(const Spool *spool, const PendingLines *pending, uint64_t offset, uint64_t *ret);
