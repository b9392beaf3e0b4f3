#pragma once

/* The table hde.removed_object keeps the definitions of constraints and defaults that hde has dropped and may make
 * again. It is created when it is first needed. It is used only if hde's user owns it, because its statements are run.
 * Without it these functions do nothing, and the operator has only the warning that quotes each definition.
 *
 * An object is filed under a quoted table name and a column name. Both are empty for a foreign key whose two ends have
 * different types for the time being. */

#include "sink/postgresql/ddl/dependents.h"

int pg_removed_object_store(PgSink *s, const char *table, const char *column, const PgDependent *object, Error *error);
/* Adds the objects to D. With FORGET, they are deleted from the table. */
int pg_removed_objects_read(PgSink *s, const char *table, const char *column, bool forget, PgDependents *d,
                            Error *error);
