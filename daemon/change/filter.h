#pragma once

/* The `where` of a route. One evaluator serves the first copy and the stream. */

#include "base/error.h"
#include "change/row.h"

#define FILTER_BYTES_MAX (64 * KIB)
#define FILTER_DEPTH_MAX 64 /* of parentheses */

typedef struct FilterVariable {
        char *name;
        char *value; /* a number in decimal, a string as it is, a boolean as "true" or "false" */
} FilterVariable;

/* NULL if there is none. Letter case does not count. */
const FilterVariable *filter_variable_find(const FilterVariable *variables, size_t n_variables, const char *name);

typedef struct Filter Filter;

/* Checks the syntax alone. The names of the columns and of the :variables that it uses come back as lists; either
 * pointer may be NULL. Errors here and below have the code MSG_CONFIG, and the caller adds where the text stands. */
int filter_parse(const char *text, char ***ret_columns, char ***ret_variables, Error *error);

/* Binds it to a table and to one destination's variables. Refuses what is unknown, and a comparison that the
 * column's kind rules out or that hde could not make exactly. */
int filter_new(const char *text, const Table *table, const FilterVariable *variables, size_t n_variables, Filter **ret,
               Error *error);
Filter *filter_free(Filter *f);
DEFINE_CLEANUP(Filter *, filter_free)

/* 1 if the condition is true for ROW, 0 if it is false or unknown as SQL has it, -ENODATA if it needs an absent value,
 * -EBADMSG if it needs one that is not spelled as its kind requires. Allocates nothing. */
int filter_matches(const Filter *f, const Value *row);
