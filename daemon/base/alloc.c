#include "base/alloc.h"

#include <stdio.h>
#include <unistd.h>

void out_of_memory(void) {
        (void) fputs("hde: out of memory\n", stderr);
        _exit(EXIT_FAILURE);
}

static void *exit_if_null(void *p) {
        if (!p)
                out_of_memory();
        return p;
}

void *xcalloc(size_t n, size_t size) {
        return exit_if_null(calloc(n > 0 ? n : 1, size));
}

void *xreallocarray(void *p, size_t n, size_t size) {
        return exit_if_null(reallocarray(p, n > 0 ? n : 1, size));
}

char *xstrdup(const char *s) {
        return s ? exit_if_null(strdup(s)) : NULL;
}

char *xstrndup(const char *s, size_t size) {
        return exit_if_null(strndup(s, size));
}

char *xvasprintf(const char *format, va_list ap) {
        char *s;

        if (vasprintf(&s, format, ap) < 0)
                out_of_memory();
        return s;
}

char *xasprintf(const char *format, ...) {
        va_list ap;
        char *s;

        va_start(ap, format);
        s = xvasprintf(format, ap);
        va_end(ap);
        return s;
}

void *array_grow(void *array, size_t n, size_t size) {
        /* The capacity is the next power of two, so it need not be stored. */
        if (!array || (n & (n - 1)) == 0)
                array = xreallocarray(array, n > 0 ? 2 * n : 1, size);
        memset((char *) array + n * size, 0, size);
        return array;
}
