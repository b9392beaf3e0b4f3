#pragma once

/* What is said of a server's queue, status or linkage file that cannot be trusted. */

#include "base/error.h"

/* Fills ERROR with "PATH WHAT." and the way out. Returns -EBADMSG. */
int server_file_damaged(const char *server, const char *path, const char *what, Error *error);
/* The same for one that reading or checked_record_decode() has turned down with R. */
int server_file_error(const char *server, const char *path, int r, Error *error);
/* For a failure of atomic_record_write(), which reads before it writes. */
int server_file_write_error(const char *server, const char *path, int r, Error *error);
