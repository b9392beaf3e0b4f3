#pragma once

#include "base/alloc.h"

enum {
        EXIT_USAGE = 2,
        EXIT_UNHEALTHY = 3,
        EXIT_DATA = 65,
        EXIT_UNREACHABLE = 69,
        EXIT_CONFIG = 78,
};

typedef enum MessageCode {
        MSG_NONE,
#define MESSAGE(name, code, exit_status, subject, explanation) MSG_##name,
#include "base/message-table.h"
#undef MESSAGE
        N_MESSAGES,
} MessageCode;

/* Put row values only in the detail, because the message and the hint are shown to anyone who may read the status. */
typedef struct Error {
        MessageCode code;
        char *message; /* what happened, to what */
        char *detail;  /* the evidence, or NULL */
        char *hint;    /* what to do, or NULL */
        char *table;   /* the table that it is about, or NULL */
        /* The SQL statements that would remove the cause, or NULL. The hint quotes them; this list lets a caller merge
         * the statements of several errors. */
        char **statements;
} Error;

void error_done(Error *error);

/* These functions accept a NULL error, and arguments that point into the error. %m expands to the text of the errno R.
 * error_set() returns R. */
void error_fill(Error *error, int r, MessageCode code, const char *format, ...) _printf_(4, 5);
#define error_set(error, r, ...)                            \
        ({                                                  \
                int error_r_ = (r);                         \
                if (error_r_ >= 0)                          \
                        __builtin_unreachable();            \
                error_fill((error), error_r_, __VA_ARGS__); \
                error_r_;                                   \
        })
void error_detail(Error *error, const char *format, ...) _printf_(2, 3);
void error_hint(Error *error, const char *format, ...) _printf_(2, 3);
/* Adds the STATEMENTS that the error lacks, and replaces the hint with INTRODUCTION followed by all of them. */
void error_add_statements(Error *error, const char *introduction, char *const *statements);
void error_table(Error *error, const char *table);
void error_move(Error *to, Error *from);
void error_copy(Error *to, const Error *from);

/* For callers that report all problems at once. The list may hold warnings and notices too. */
typedef struct ErrorList {
        Error *errors;
        size_t n_errors;
} ErrorList;

void error_list_done(ErrorList *list);
/* Appends an empty entry. The pointer is valid until the next entry is added. */
Error *error_list_add(ErrorList *list);
