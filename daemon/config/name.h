#pragma once

/* The names of nodes, servers, destinations and groups. */

#include "base/buffer.h"

#define NAME_LENGTH_MAX 32

bool name_is_valid(const char *name);
/* Compares names, ignoring letter case and treating - as _. Names that compare as equal would collide in a slot name or
 * on the bus. */
int name_compare(const char *a, const char *b);
/* Returns NAME in lower case, with each - replaced by _. */
char *name_mangle(const char *name);

/* Finds the known name that is closest to a misspelled one. Set `word`, then call nearest_offer() for each known
 * name. */
typedef struct Nearest {
        const char *word;
        const char *name; /* the best so far, or NULL */
        size_t distance;
} Nearest;

void nearest_offer(Nearest *n, const char *name);
/* Whether the best name is close enough to suggest. */
bool nearest_is_close(const Nearest *n);
