#pragma once

/* A pair of rotating text files, STEM1 and STEM2, to which any number of processes append lines. When one file is full,
 * the other is emptied and written. Nothing is cached or kept open between calls, so the files may be removed at any
 * time, and a restart does not affect them. */

#include "base/buffer.h"

typedef struct FilePair {
        char *stem; /* "/var/log/hde/node.err" */
        uint64_t limit_bytes;
} FilePair;

/* Creates the two files if they are missing. */
int file_pair_create(const FilePair *p);

/* Appends LINE, which has no line break, with a single write. A line longer than half the limit is shortened. A file
 * exceeds the limit only when several processes append at the same instant. */
int file_pair_add(const FilePair *p, const char *line);

/* Adds the lines of both files to INTO, the older file first. -ENOENT if neither exists. */
int file_pair_read(const char *stem, Buffer *into);
