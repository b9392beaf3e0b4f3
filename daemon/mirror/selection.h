#pragma once

/* Which of the source's objects a mirror gets. */

#include "source/source.h"

typedef struct Selection {
        char **schemas;
        SchemaObjects objects; /* those that the destination does not get have `left_out` */
} Selection;

void selection_done(Selection *selection);

/* Reads the source's present objects. Unless the destination takes ALL_OBJECTS, it gets only plain indexes, whose
 * definitions are then in no dialect. */
int selection_read(Source *source, const PrepServer *tables, const DestinationConfig *destination, bool all_objects,
                   Selection *ret, Error *error);
