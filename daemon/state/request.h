#pragma once

/* What commands ask of a destination's sender. A request is a file in STATEDIR/SERVER/requests, which the sender
 * removes once it has durably taken it up. It waits there for as long as no sender runs. */

#include "base/buffer.h"
#include "config/config.h"

typedef enum RequestKind {
        REQUEST_RESYNC,  /* the arguments are tables' labels; none means all */
        REQUEST_DETACH,  /* stop holding the ring */
        REQUEST_SKIP,    /* the arguments name what was agreed to; see apply/rejected_rows.h */
        REQUEST_INHERIT, /* take over what an earlier initialisation has stored at the destination */
} RequestKind;

/* For any file in that folder: as checked_file_write() and checked_file_read(), but the file knows its server and its
 * own name, so that one from elsewhere counts as damaged. */
int request_file_write(const ServerConfig *server, const char *path, const char *magic, const Buffer *payload,
                       unsigned mode, Error *error);
int request_file_read(const ServerConfig *server, const char *path, const char *magic, Buffer *storage, Cursor *ret,
                      Error *error);
/* The way out of a damaged file that is about rows to skip. */
void request_hint_skip_again(const ServerConfig *server, const char *destination, Error *error);

/* A resync is added to one that is still waiting. */
int request_put(const ServerConfig *server, const char *destination, RequestKind kind, char *const *arguments,
                Error *error);
bool request_is_pending(const ServerConfig *server, const char *destination, RequestKind kind);
/* Returns 0 if there is none, else 1. RET_STAMP is for request_finish(). */
int request_get(const ServerConfig *server, const char *destination, RequestKind kind, char ***ret_arguments,
                uint64_t *ret_stamp, Error *error);
/* Removes it, unless it was added to since request_get(). A STAMP of 0 removes whatever is there. */
int request_finish(const ServerConfig *server, const char *destination, RequestKind kind, uint64_t stamp, Error *error);
/* The destinations for which one is waiting. */
char **request_list(const ServerConfig *server, RequestKind kind);
