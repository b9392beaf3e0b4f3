#pragma once

/* What the dialects share in bringing a table along. */

#include "sink/sql/table.h"

/* While a table is on its way from one definition to the next, it fits neither. A step sees it through a definition
 * that has only COLUMN, if that is not NULL, and then the origin; the SqlTable for it is `partial`. */
Table *sql_partial_table(const SinkTableSpec *spec, const Column *column);

/* The counterpart of sql_key_names() for the key that the table had. */
char **sql_old_key_names(const Alteration *a);
/* Whether both have the same names, in any order. */
bool sql_names_equal(const SqlDialect *dialect, char *const *a, char *const *b);
/* Whether a new key may rule out NULL. Other servers' rows may not have its columns yet. */
bool sql_new_key_is_primary(const Alteration *a);

/* For a rename that finds both names. WHAT is "table" or "column". */
int sql_refuse_rename(const SqlTable *t, const char *what, const char *old_name, const char *name, Error *error);

/* A column that is to be added may be there already, from the operator or another server. Its NULLs may get the fill,
 * but no value is ever replaced. This says which of this server's rows would stand in the way of that. */
typedef enum SqlObstacle {
        OBSTACLE_NONE,
        OBSTACLE_OTHER_VALUE, /* neither NULL nor the fill */
        OBSTACLE_NULL,        /* it may be another server's, and meant */
} SqlObstacle;

SqlObstacle sql_fill_obstacle(const Sink *sink, const SqlTable *partial);
int sql_refuse_fill(const SqlTable *partial, SqlObstacle obstacle, Error *error);
