#pragma once

/* User types at the destination. T is the table that needs them, which the messages name. */

#include "sink/postgresql/driver.h"

/* types.c */
/* Writes the function's name with the types of its arguments. */
void pg_put_signature(Buffer *b, const char *name, const UserType *function);
/* Reads the type that has the name of LIKE. Returns 0 if there is none. The caller frees RET. */
int pg_type_find(PgSink *s, const UserType *like, UserType *ret, Error *error);
/* Creates the user types of TABLE that are missing. With READ_ONLY, only checks that it could. */
int pg_types_create(PgSink *s, const PgTable *t, const Table *table, bool with_functions, bool read_only, Error *error);
int pg_type_create(PgSink *s, const PgTable *t, const Table *table, const UserType *type, bool read_only, Error *error);

/* alter_type.c: ALTER_TYPE, ALTER_SET_TYPE_ASIDE and ALTER_DROP_TYPE. */
int pg_type_alter(PgSink *s, const PgTable *t, const Alteration *a, Error *error);
/* Like pg_column_change_type(), for a column that goes from one user type to another. The destination's views, indexes,
 * constraints and defaults get constants of the new type. */
int pg_column_replace_type(PgSink *s, const PgTable *t, const Column *column, const char *change, Error *error);

/* meaning.c */
/* Whether THERE takes the values of the source's TYPE, and gives them the same meaning. */
bool pg_type_means_the_same(const UserType *there, const UserType *type);
int pg_type_refuse_other_meaning(const PgTable *t, const UserType *there, const UserType *type, Error *error);
/* Refuses a table whose values would mean something else here. T has an oid if the table exists. */
int pg_table_check_meaning(PgSink *s, const PgTable *t, Error *error);
/* Refuses a generated column that would be computed otherwise here. Unless it is about to be created, it is refused
 * only if the table has it with the source's expression. */
int pg_derived_check_locale(PgSink *s, const PgTable *t, const DerivedColumn *column, bool creating, Error *error);
/* Returns whether the two types, at any depth, have composites with other fields or with fields in another order. The
 * text of a value would then be misread. */
int pg_types_differ_in_fields(PgSink *s, const char *a, const char *b, Error *error);

/* functions.c */
/* Creates or replaces FUNCTION, or refuses to. */
int pg_function_create(PgSink *s, const PgTable *t, const Table *table, const UserType *function, bool read_only,
                       Error *error);
