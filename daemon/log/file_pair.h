#pragma once

/* Two text files, STEM1 and STEM2, that take turns and that any number of processes add lines to. Nothing is kept in
 * memory or held open between calls, so the files may be removed at any time and a restart changes nothing. */

#include "base/buffer.h"

typedef struct FilePair {
        char *stem; /* "/var/log/hde/node.err" */
        uint64_t limit_bytes;
} FilePair;

/* Creates those that are missing. */
int file_pair_create(const FilePair *p);

/* Adds LINE, which has no line break, in one piece. It is shortened if it would take more than half a file. A file
 * passes the limit only by the lines of writers that come at the same instant. */
int file_pair_add(const FilePair *p, const char *line);

/* Adds the lines of both files to INTO, the older file first. -ENOENT if neither exists. */
int file_pair_read(const char *stem, Buffer *into);
