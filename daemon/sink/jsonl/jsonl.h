#pragma once

/* What the files of the JSON Lines driver share. */

#include "sink/jsonl/line_file.h"

extern const SinkOps jsonl_sink;

typedef struct JsonlSink {
        Sink sink;
        char *path;
        char *side_path;
        char *owner;

        /* From claim() on. */
        int fd; /* locked */
        int side_fd;
        SideRecord record;
        uint64_t length; /* the committed lines and all that was appended since */
        Buffer pending;
        bool in_doubt; /* the side file may or may not have the last record, so nothing may be cut or added */
} JsonlSink;

/* recover.c */
/* Refuses a side file that is another's. */
int jsonl_read_record(const JsonlSink *s, SideRecord *ret, Error *error);
/* Locks the file, cuts off what was not committed, and fills in fd, side_fd and record. AFRESH is as for claim(). */
int jsonl_recover(JsonlSink *s, bool afresh, Error *error);
/* Whether the file is still in its place, and nobody else has changed its length. */
int jsonl_check_untouched(const JsonlSink *s, Error *error);
