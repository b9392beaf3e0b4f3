#pragma once

#include "base/text.h"

/* A place in a source's log, between two transactions. It grows by about one per byte of log; beyond that only the
 * source's driver knows what it means. A transaction's position is the place just after it. */
typedef uint64_t Position;

/* Spells a position as the source's own tools do. */
typedef ShortText (*PositionFormat)(Position position);
