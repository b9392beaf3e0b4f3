#pragma once

#include "sink/postgresql/driver.h"

/* The table ID has ceased to be a partition of T, but still exists. Names the views and functions that use it. */
int pg_partition_warn_of_readers(PgSink *s, const PgTable *t, uint64_t id, Error *error);
/* NAME is the quoted name of a new partition. It gets the views and functions of what had that name before the source
 * dropped it, which is now called NAME_hde_N. */
int pg_hand_over_partition(PgSink *s, const char *name, Error *error);
