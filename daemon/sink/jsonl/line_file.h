#pragma once

/* The JSON Lines file itself: opening it, and telling what in it is hde's. */

#include "sink/checkpoint_file.h"

typedef enum FileCondition {
        FOUND_INTACT,     /* the committed part, and after it at most lines of hde's */
        FOUND_TRUNCATED,  /* the same file, with less than the committed part */
        FOUND_SHORTER,    /* less than the committed part, in a file that is not known to be the same */
        FOUND_REPLACED,   /* other contents */
        FOUND_ADDED_TO,   /* the committed part, and then lines that are not hde's */
        FOUND_AHEAD,      /* more that was committed than the side file says */
        FOUND_SPOOL_LOST, /* less than was committed, and the spool does not have the rest */
} FileCondition;

/* Returns the descriptor, or -ENOENT without an error if there is no file and FLAGS lack O_CREAT. */
int line_file_open(const char *path, int flags, Error *error);
/* Whether PATH could be written, or created with its folders, and a file beside it too. */
int line_file_check_access(const char *path, Error *error);

/* An id for the file NAME in the folder FD, or with "" for the file FD. It differs from that of any other file that
 * has had the same path. Returns 0 if there is no such file. */
uint64_t line_file_id(int fd, const char *name);

/* Whether the file ends before OFFSET, or has a hole there. */
bool line_file_lacks_byte(int fd, uint64_t offset);

/* These return a plain errno. */
/* Opens the file with that id, under whatever name it has in the folder of PATH. */
int line_file_find_moved(const char *path, uint64_t id);
int line_file_extent(int fd, uint64_t length, Extent *ret);
/* Returns a FileCondition. */
int line_file_compare(int fd, const Extent *committed);
