#pragma once

/* An apply limit keeps a destination's sender from going past a position; hdectl verify uses it to align its snapshots.
 * The limit holds only while the process that set it is alive and keeps renewing it. It expires ten seconds after the
 * last apply_limit_move(), so a suspended process cannot block the sender. */

#include "change/position.h"
#include "config/config.h"

#define APPLY_LIMIT_NONE UINT64_MAX

typedef struct ApplyLimit ApplyLimit;

/* Returns -EBUSY, without filling ERROR, while another process has a limit on this destination. */
int apply_limit_begin(const ServerConfig *server, const char *destination, Position limit, ApplyLimit **ret,
                      Error *error);
int apply_limit_move(ApplyLimit *p, Position limit, Error *error);
ApplyLimit *apply_limit_free(ApplyLimit *p);
DEFINE_CLEANUP(ApplyLimit *, apply_limit_free)

/* The position of the last transaction that the sender may apply, or APPLY_LIMIT_NONE. */
Position apply_limit_read(const ServerConfig *server, const char *destination);
