#pragma once

/* The JSON Lines file itself: opening it, and telling what in it is hde's. */

#include "sink/side_file.h"

typedef enum Finding {
        FOUND_INTACT,   /* the committed part, and after it at most what a sender left that did not commit */
        FOUND_MISSING,  /* no file */
        FOUND_SHORTER,  /* less than the committed part */
        FOUND_REPLACED, /* other contents */
        FOUND_ADDED_TO, /* the committed part, and then lines that are not hde's */
        FOUND_AHEAD,    /* more that was committed than the side file says */
} Finding;

/* Returns the descriptor, or -ENOENT without an error if there is no file and FLAGS lack O_CREAT. */
int line_file_open(const char *path, int flags, Error *error);
/* Whether PATH could be written, or created with its folders, and a file beside it too. */
int line_file_check_access(const char *path, Error *error);

/* These return a plain errno. */
int line_file_extent(int fd, uint64_t length, Extent *ret);
/* Returns a Finding. */
int line_file_compare(int fd, const Extent *committed);
