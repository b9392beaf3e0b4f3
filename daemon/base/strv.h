#pragma once

/* Strings, and NULL-terminated lists of them. A NULL list is an empty one. */

#include "base/alloc.h"

#define STRV_FOREACH(s, list) for (typeof((list)[0]) *s = (list); s && *s; s++)

static inline bool streq(const char *a, const char *b) {
        return strcmp(a, b) == 0;
}

static inline bool streq_ptr(const char *a, const char *b) {
        return a && b ? streq(a, b) : a == b;
}

static inline bool isempty(const char *s) {
        return !s || !*s;
}

/* Returns the rest of S after PREFIX, or NULL if S does not begin with PREFIX. */
static inline const char *startswith(const char *s, const char *prefix) {
        size_t size = strlen(prefix);

        return strncmp(s, prefix, size) == 0 ? s + size : NULL;
}

size_t strv_length(char *const *list);
bool strv_contains(char *const *list, const char *s);
void strv_add(char ***list, const char *s); /* adds a copy */
char **strv_copy(char *const *list);
char *strv_join(char *const *list, const char *separator);
char **strv_free(char **list);
DEFINE_CLEANUP(char **, strv_free)
