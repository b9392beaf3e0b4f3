#pragma once

/* Error messages for a server's queue, status or linkage file that is damaged or does not belong to it. */

#include "base/error.h"

/* Fills ERROR with "PATH WHAT." and a hint on how to recover. Returns -EBADMSG. */
int server_file_damaged(const char *server, const char *path, const char *what, Error *error);
/* Like server_file_damaged(), for a read or a checked_record_decode() that failed with R. */
int server_file_error(const char *server, const char *path, int r, Error *error);
/* For a failure of atomic_record_write(), which reads before it writes. */
int server_file_write_error(const char *server, const char *path, int r, Error *error);
