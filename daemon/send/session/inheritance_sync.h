#pragma once

/* Makes a destination's tables inherit from each other as the source's do.
 *
 * Each table has its own definition in the stream, and is altered by that, which PostgreSQL would not allow for an
 * inherited column. So a table is parted from its parents and children while it is altered, and joins them again as
 * soon as their columns agree. That is usually in the same transaction, because they are altered alike at once. */

#include "send/session/session.h"

/* Brings all tables' parents into line with the prep file, as far as their columns allow. */
int inheritance_sync_all(Session *s, Error *error);
/* Does what alter_table() does, for a table that may have parents or children. */
int inheritance_sync_alter(Session *s, TableCheckpoint *entry, const Mapping *mapping, bool whole, Buffer *report,
                           Error *error);
