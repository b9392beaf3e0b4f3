#pragma once

#include "apply/table_checkpoints.h"
#include "config/prep.h"

/* Adds to L the checkpoints that release 0.1.0 stored as TEXT. Returns -EBADMSG if TEXT is malformed; L may then hold
 * some of them. */
int checkpoints_parse_format_1(TableCheckpoints *l, const char *text);
/* The ring of that release has no SCHEMA_GAP before the changes that follow a rewrite. So this stops the changes of
 * each table whose copy is older than a gap in TABLES. The sender then treats it as any table that has missed changes.
 */
void checkpoints_mark_format_1_gaps(TableCheckpoints *l, const PrepServer *tables);
