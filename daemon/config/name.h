#pragma once

/* The names of nodes, servers, destinations and groups. */

#include "base/buffer.h"

#define NAME_LENGTH_MAX 32

bool name_is_valid(const char *name);
/* Zero for names that would collide in a slot or on the bus: letter case does not count, and - is _. */
int name_compare(const char *a, const char *b);
/* In lower case, with _ for -. */
char *name_mangle(const char *name);

/* Finds the known name that a misspelled one is nearest to. Set `word`, then offer each. */
typedef struct Nearest {
        const char *word;
        const char *name; /* the best so far, or NULL */
        size_t distance;
} Nearest;

void nearest_offer(Nearest *n, const char *name);
/* Whether it is near enough to be what was meant. */
bool nearest_is_close(const Nearest *n);
