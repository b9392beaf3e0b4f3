#include "base/error.h"

#include "base/strv.h"

void error_done(Error *error) {
        free(error->message);
        free(error->detail);
        free(error->hint);
        free(error->table);
        strv_free(error->statements);
        *error = (Error){};
}

void error_fill(Error *error, int r, MessageCode code, const char *format, ...) {
        char *message;
        va_list ap;

        if (!error)
                return;

        errno = -r;
        va_start(ap, format);
        message = xvasprintf(format, ap);
        va_end(ap);

        error_done(error);
        *error = (Error){.code = code, .message = message};
}

void error_detail(Error *error, const char *format, ...) {
        va_list ap;

        va_start(ap, format);
        if (error)
                string_replace(&error->detail, xvasprintf(format, ap));
        va_end(ap);
}

void error_hint(Error *error, const char *format, ...) {
        va_list ap;

        va_start(ap, format);
        if (error)
                string_replace(&error->hint, xvasprintf(format, ap));
        va_end(ap);
}

void error_add_statements(Error *error, const char *introduction, char *const *statements) {
        if (!error)
                return;

        STRV_FOREACH(statement, statements)
                if (!strv_contains(error->statements, *statement))
                        strv_add(&error->statements, *statement);

        _cleanup_free_ char *all = strv_join(error->statements, " ");
        error_hint(error, "%s %s", introduction, all);
}

void error_table(Error *error, const char *table) {
        if (error)
                string_replace(&error->table, xstrdup(table));
}

void error_move(Error *to, Error *from) {
        if (!to)
                return;
        error_done(to);
        *to = TAKE_STRUCT(*from);
}

void error_copy(Error *to, const Error *from) {
        if (to)
                error_move(to, &(Error){from->code, xstrdup(from->message), xstrdup(from->detail), xstrdup(from->hint),
                                        xstrdup(from->table), strv_copy(from->statements)});
}

void error_list_done(ErrorList *list) {
        FOREACH_ARRAY(error, list->errors, list->n_errors)
                error_done(error);
        free(list->errors);
        *list = (ErrorList){};
}

Error *error_list_add(ErrorList *list) {
        return ARRAY_ADD(list->errors, list->n_errors);
}
