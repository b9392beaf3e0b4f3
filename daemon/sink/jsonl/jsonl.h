#pragma once

/* What the files of the JSON Lines driver share. */

#include "sink/jsonl/line_file.h"
#include "sink/jsonl/spool.h"

extern const SinkOps jsonl_sink;

typedef struct JsonlSink {
        Sink sink;
        char *path;
        char *side_path;
        char *spool_path;
        char *owner;

        /* Set by a claim. */
        Spool spool; /* locked */
        int fd;      /* locked too */
        int side_fd;
        CheckpointRecord record;
        uint64_t length;   /* of the file: the record's extent, and what was appended since */
        uint64_t appended; /* the offset in the spool of the next pending byte */
        Buffer lines;      /* not in the spool yet */

        /* After a failure in a commit, only a new claim can tell what has become of it. */
        int failure;
        Error failure_error;
} JsonlSink;

/* recover.c */
/* Refuses a side file that is another's. */
int jsonl_read_record(const JsonlSink *s, CheckpointRecord *ret, Error *error);
/* Takes over from the last sender, and fills in the members from `spool` to `appended`. AFRESH is
 * PROGRESS_CLAIM_AFRESH. */
int jsonl_recover(JsonlSink *s, bool afresh, Error *error);
/* Opens the file that is at the path now, or begins a new one, and stores in the record what it has found. */
int jsonl_attach(JsonlSink *s, bool afresh, Error *error);
/* Gives -ESTALE. */
int jsonl_refuse_changed_file(const JsonlSink *s, FileCondition condition, Error *error);

/* append.c */
/* Goes on in a new file if this one has been moved. Fails if someone else has changed its length. */
int jsonl_follow_rotation(JsonlSink *s, Error *error);
/* Adds the record's pending lines to the file, durably. */
int jsonl_append_pending(JsonlSink *s, Error *error);
