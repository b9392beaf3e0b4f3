#pragma once

/* Row filters: the `where` setting of an entry in `tables`. The first copy and the change stream use the same
 * evaluator. */

#include "base/error.h"
#include "change/row.h"

#define FILTER_BYTES_MAX (64 * KIB)
#define FILTER_DEPTH_MAX 64 /* of parentheses */

typedef struct FilterVariable {
        char *name;
        char *value; /* a number in decimal, a string as it is, a boolean as "true" or "false" */
} FilterVariable;

/* Finds a variable by name, ignoring letter case. Returns NULL if there is none. */
const FilterVariable *filter_variable_find(const FilterVariable *variables, size_t n_variables, const char *name);

typedef struct Filter Filter;

/* Checks only the syntax, and returns lists of the columns and :variables that TEXT uses. Either list pointer may be
 * NULL. Errors from this function and from filter_new() have the code MSG_CONFIG; the caller adds the file and line. */
int filter_parse(const char *text, char ***ret_columns, char ***ret_variables, Error *error);

/* Parses TEXT and binds it to a table and to one destination's variables. Fails for an unknown column or variable, and
 * for a comparison that the column's kind does not allow or that hde cannot evaluate exactly. */
int filter_new(const char *text, const Table *table, const FilterVariable *variables, size_t n_variables, Filter **ret,
               Error *error);
Filter *filter_free(Filter *f);
DEFINE_CLEANUP(Filter *, filter_free)

/* Returns 1 if the condition is true for ROW, and 0 if it is false or unknown in SQL's three-valued logic. Returns
 * -ENODATA if the result depends on an absent value, and -EBADMSG if it depends on a value whose text is invalid for
 * its kind. Allocates nothing. */
int filter_matches(const Filter *f, const Value *row);
