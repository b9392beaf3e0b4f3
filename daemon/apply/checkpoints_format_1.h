#pragma once

#include "apply/table_checkpoints.h"

/* Adds to L the checkpoints that release 0.1.0 stored as TEXT. Returns -EBADMSG if TEXT is malformed; L may then hold
 * some of them. */
int checkpoints_parse_format_1(TableCheckpoints *l, const char *text);
