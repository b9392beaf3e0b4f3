#pragma once

/* These allocators never return NULL: the process exits when memory runs out. That is safe, because hde must survive
 * being killed at any point anyway. */

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/macro.h"

__attribute__((noreturn)) void out_of_memory(void);

__attribute__((returns_nonnull)) void *xcalloc(size_t n, size_t size);
__attribute__((returns_nonnull)) void *xreallocarray(void *p, size_t n, size_t size);
char *xstrdup(const char *s); /* NULL gives NULL */
__attribute__((returns_nonnull)) char *xstrndup(const char *s, size_t size);
__attribute__((returns_nonnull)) char *xasprintf(const char *format, ...) _printf_(1, 2);
__attribute__((returns_nonnull)) char *xvasprintf(const char *format, va_list ap) _printf_(1, 0);

#define xnew0(type, n) ((type *) xcalloc((n), sizeof(type)))

/* Adds a zeroed element to an array that only this macro has allocated, and gives its address. */
#define ARRAY_ADD(array, n)                                                   \
        ({                                                                    \
                (array) = array_grow((array), (n), sizeof(typeof(*(array)))); \
                &(array)[(n)++];                                              \
        })
__attribute__((returns_nonnull)) void *array_grow(void *array, size_t n, size_t size);

static inline void freep(void *p) {
        free(*(void **) p);
}
#define _cleanup_free_ _cleanup_(freep)

static inline void *mfree(void *p) {
        free(p);
        return NULL;
}

/* Frees *p and stores VALUE there. *p takes ownership of VALUE. */
static inline void string_replace(char **p, char *value) {
        free(*p);
        *p = value;
}
