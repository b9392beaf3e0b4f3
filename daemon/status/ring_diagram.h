#pragma once

/* Each server's ring as one line, file by file, with a mark where the slowest destinations are reading:
 *
 *   shop [........|....####|##>.....|........] 21% unsent
 *                      ^ replica
 */

#include "status/json.h"

/* Appends the diagram, formatted for a standard output that is N_COLUMNS wide. */
void ring_diagram_put(Buffer *b, json_object *status, unsigned n_columns);
