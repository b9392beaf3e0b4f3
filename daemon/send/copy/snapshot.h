#pragma once

#include "send/copy/copier.h"

/* Compares the destination's checkpoints with the prep file, and copies or repairs the tables that need it. Ends soon
 * after UNTIL_USEC, but never inside a table. Returns 1 if the stream can go on, and 0 if it must be called again. */
int snapshot_copy(Copier *copier, uint64_t until_usec, Error *error);
