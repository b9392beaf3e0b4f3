#include "base/strv.h"

#include "base/buffer.h"

size_t strv_length(char *const *list) {
        size_t n = 0;

        STRV_FOREACH(s, list)
                n++;
        return n;
}

bool strv_contains(char *const *list, const char *s) {
        STRV_FOREACH(i, list)
                if (streq(*i, s))
                        return true;
        return false;
}

void strv_add(char ***list, const char *s) {
        size_t n = strv_length(*list);

        *list = xreallocarray(*list, n + 2, sizeof(char *));
        (*list)[n] = xstrdup(s);
        (*list)[n + 1] = NULL;
}

char **strv_copy(char *const *list) {
        size_t n = strv_length(list);
        char **copy = n > 0 ? xnew0(char *, n + 1) : NULL;

        for (size_t i = 0; i < n; i++)
                copy[i] = xstrdup(list[i]);
        return copy;
}

char *strv_join(char *const *list, const char *separator) {
        Buffer b = {};

        STRV_FOREACH(s, list)
                buffer_printf(&b, "%s%s", s == list ? "" : separator, *s);
        return buffer_take_string(&b);
}

char **strv_free(char **list) {
        STRV_FOREACH(s, list)
                free(*s);
        return mfree(list);
}
