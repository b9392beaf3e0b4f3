#pragma once

#include "send/copy/copier.h"

/* Compares the destination's checkpoints with the prep file, and copies or repairs the tables that need it. A large
 * table is only cut into ranges if there are jobs to copy those. Ends soon after UNTIL_USEC, or when the stream needs a
 * turn, but never inside a table or a range. Returns 1 if the stream can go on, and 0 if it must be called again at
 * once. It must be called again later if it has set copier->has_more. */
int snapshot_copy(Copier *copier, uint64_t until_usec, Error *error);

/* Fails with KFRB00866-E unless the snapshot, whose tables CATALOGUE describes, has T as it is prepared. */
int snapshot_check_definition(const Session *s, const Source *source, const PrepTable *t, const Catalogue *catalogue,
                              Error *error);
/* Moves the record's position up to SNAPSHOT if no table needs the changes before that. */
void snapshot_skip_earlier_changes(Session *s, Position snapshot);
