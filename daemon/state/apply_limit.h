#pragma once

/* Keeps a destination's sender from going past a position, for as long as the process that asks for it lives and
 * goes on asking: a gate that is not moved for ten seconds, as when that process is suspended, is open. */

#include "change/position.h"
#include "config/config.h"

#define APPLY_LIMIT_NONE UINT64_MAX

typedef struct ApplyLimit ApplyLimit;

/* -EBUSY, without ERROR, while another process has one. */
int apply_limit_begin(const ServerConfig *server, const char *destination, Position limit, ApplyLimit **ret,
                      Error *error);
int apply_limit_move(ApplyLimit *p, Position limit, Error *error);
ApplyLimit *apply_limit_free(ApplyLimit *p);
DEFINE_CLEANUP(ApplyLimit *, apply_limit_free)

/* The position of the last transaction that the sender may apply, or APPLY_LIMIT_NONE. */
Position apply_limit_read(const ServerConfig *server, const char *destination);
