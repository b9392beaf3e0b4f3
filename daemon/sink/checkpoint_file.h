#pragma once

/* The side file in which a change log (JSON Lines, Kafka) keeps its position, since it has no table for that. For
 * JSON Lines it also says how much of the file is committed. */

#include "sink/io_error.h"
#include "sink/sink.h"

/* The mode of a new side file, and of a new JSON Lines file. */
#define SINK_FILE_MODE 0640

/* The part of a file that is committed. The checksum, rather than an inode, tells whether a file is still the same, so
 * that it can be moved to another disk or restored together with its side file. */
typedef struct Extent {
        uint64_t length;
        uint64_t end_checksum;
        bool ends_within_line; /* not stored */
} Extent;

/* Lines that are committed, and are still to be copied from the spool to the file. There are none if `from` equals
 * `to`. */
typedef struct PendingLines {
        uint64_t batch; /* tells them from other lines that the spool has had */
        uint64_t from, to;
} PendingLines;

typedef struct CheckpointRecord {
        uint64_t serial;          /* counts the writes; 0 if there is no side file */
        char *owner;              /* the driver's description of the destination that the position belongs to */
        Extent extent;            /* of the committed lines that the file has durably */
        sd_id128_t lines_init_id; /* the initialisation that wrote the last of them; null if hde did not */
        Progress progress;
        uint64_t file_id; /* see line_file_id(); 0 if it is not known */
        PendingLines pending;
} CheckpointRecord;

void checkpoint_record_done(CheckpointRecord *record);
/* A copy, as progress() gives it. */
Progress checkpoint_record_progress(const CheckpointRecord *record);
/* Takes PROGRESS as commit() is given it. */
void checkpoint_record_advance(CheckpointRecord *record, const Progress *progress);

/* Gives an empty record if there is no such file. */
int checkpoint_file_read(const SinkSpec *spec, const char *path, CheckpointRecord *ret, Error *error);

/* Counts RECORD's serial up and stores it durably. *fd is -EBADF the first time, and the caller closes it in the end.
 * After a failure, the file may have either this record or the one before. */
int checkpoint_file_write(const char *path, int *fd, CheckpointRecord *record, Error *error);

/* Whether PATH is still the file that FD has open. */
bool file_is_at(int fd, const char *path);
/* For a side file that is not as this sender left it. Gives -ESTALE. */
int checkpoint_file_fenced(const SinkSpec *spec, const char *path, Error *error);
