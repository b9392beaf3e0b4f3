#pragma once

/* Decides which changes a table gets while it is copied in ranges; see apply/copy_ranges.h. Whatever cannot be applied
 * to a range that is already copied makes that range pending again. */

#include "send/session/session.h"

/* Returns whether CHANGE, which has been through WRITER's mapping, is to be written. An update that moves a row between
 * two ranges, of which only one gets it, becomes a delete or an insert. */
bool range_filter_change(Session *s, TableCheckpoint *entry, const TableWriter *writer, Change *change);
/* Called for something at POSITION that affects all the table's rows in a way that cannot be applied. */
void range_filter_redo_all(Session *s, TableCheckpoint *entry, Position position);
