#pragma once

/* Requests from commands to a destination's sender. A request is a file in STATEDIR/SERVER/requests. It stays there
 * while no sender runs, and the sender removes it after durably recording or carrying out the request. */

#include "base/buffer.h"
#include "config/config.h"

typedef enum RequestKind {
        REQUEST_RESYNC,  /* the arguments are tables' labels; none means all */
        REQUEST_DETACH,  /* stop holding the ring; see state/retention.h */
        REQUEST_SKIP,    /* the arguments identify the rows to skip; see apply/rejected_rows.h */
        REQUEST_INHERIT, /* adopt the checkpoint that an earlier initialisation stored at the destination */
} RequestKind;

/* Like checked_file_write() and checked_file_read(), for any file in the requests folder. The file also stores its
 * server and its own name, so that a file copied from elsewhere is reported as damaged. */
int request_file_write(const ServerConfig *server, const char *path, const char *magic, const Buffer *payload,
                       unsigned mode, Error *error);
int request_file_read(const ServerConfig *server, const char *path, const char *magic, Buffer *storage, Cursor *ret,
                      Error *error);
/* Adds a hint on how to recover from a damaged file that lists rows to skip. */
void request_hint_skip_again(const ServerConfig *server, const char *destination, Error *error);

/* Stores a request. If one of the same kind is pending, as a resync may be, the arguments are added to it. */
int request_put(const ServerConfig *server, const char *destination, RequestKind kind, char *const *arguments,
                Error *error);
bool request_is_pending(const ServerConfig *server, const char *destination, RequestKind kind);
/* Returns 1 if a request is pending, and 0 otherwise. Pass RET_STAMP to request_finish(). */
int request_get(const ServerConfig *server, const char *destination, RequestKind kind, char ***ret_arguments,
                uint64_t *ret_stamp, Error *error);
/* Removes the request, unless it has changed since request_get() returned STAMP. A STAMP of 0 removes it in any
 * case. */
int request_finish(const ServerConfig *server, const char *destination, RequestKind kind, uint64_t stamp, Error *error);
/* Returns the destinations that have a pending request of this KIND. */
char **request_list(const ServerConfig *server, RequestKind kind);
