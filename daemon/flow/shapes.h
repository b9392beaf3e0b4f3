#pragma once

/* Holds the shapes that the source's log gives against the prep file, and turns their changes into the ring's. */

#include "change/change.h"
#include "queue/ring_writer.h"
#include "settings/prep.h"

typedef struct Shapes {
        Map by_address; /* of the log's shape */
} Shapes;

/* Forgets all, for a new prep file or a new connection. */
void shapes_done(Shapes *s);

/* Adds CHANGE to the ring. Returns 0 if PREP does not ask for it, else 1. Fails with KFRB00866-E if the table has
 * changed since PREP was made. */
int shapes_add(Shapes *s, const PrepServer *prep, RingWriter *writer, const Change *change, Error *error);
