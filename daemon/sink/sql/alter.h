#pragma once

/* What the SQL dialects share for altering a table. */

#include "sink/sql/table.h"

/* While a table is being altered from one definition to the next, it matches neither. So each step uses a definition
 * that has only COLUMN, if that is not NULL, and then the origin. The SqlTable for it is `partial`. */
Table *sql_partial_table(const SinkTableSpec *spec, const Column *column);

/* The counterpart of sql_key_names() for the key that the table had. */
char **sql_old_key_names(const Alteration *a);
/* Whether both have the same names, in any order. */
bool sql_names_equal(const SqlDialect *dialect, char *const *a, char *const *b);
/* Whether a new key may rule out NULL. Other servers' rows may not have its columns yet. */
bool sql_new_key_is_primary(const Alteration *a);

/* For a rename that finds both names. WHAT is "table" or "column". */
int sql_refuse_rename(const SqlTable *t, const char *what, const char *old_name, const char *name, Error *error);

/* A column that is to be added may exist already, created by the operator or for another server. Its NULLs may be
 * set to the fill (the value that the source's old rows got), but no value is ever replaced. This says which values
 * in this server's rows would prevent that. */
typedef enum SqlObstacle {
        OBSTACLE_NONE,
        OBSTACLE_OTHER_VALUE, /* neither NULL nor the fill */
        OBSTACLE_NULL,        /* a NULL, which may be another server's and intended */
} SqlObstacle;

SqlObstacle sql_fill_obstacle(const Sink *sink, const SqlTable *partial);
int sql_refuse_fill(const SqlTable *partial, SqlObstacle obstacle, Error *error);
