#pragma once

#include "base/text.h"

/* A position in a source's log (the WAL, for PostgreSQL), between two transactions. It grows by about one for each byte
 * of log; only the source's driver knows more about its meaning. A transaction's position is the one just after its
 * commit. */
typedef uint64_t Position;

/* Formats a position as the source database's own tools do. */
typedef ShortText (*PositionFormat)(Position position);
