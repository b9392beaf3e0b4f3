#pragma once

/* Reads a database's objects. The source and the destination use the same query, objects.sql. */

#include "change/schema_object.h"
#include "db/postgresql/connection.h"

/* C must not be in a transaction. "" among the SCHEMAS stands for all of the users' schemas. Gives -EAGAIN if DDL has
 * got in the way. */
int pg_objects_read(PgConnection *c, char *const *schemas, SchemaObjects *ret, Error *error);
/* Gives a number that changes whenever an object does, at far less cost. It is never 0. */
int pg_objects_stamp(PgConnection *c, uint64_t *ret, Error *error);
