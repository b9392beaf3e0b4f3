#pragma once

/* A connection's search_path is empty, so that names print with their schemas and hde's statements mean only what is
 * built in. But users' functions often leave schemas out, and they run in indexes, checks, triggers and event triggers.
 * Even planning a SELECT reads the functions in the table's indexes. So every statement on a user's table, and all DDL,
 * runs with the user path: the session's own search_path, after pg_catalog, and less any schema in which everyone may
 * create.
 *
 * An overload in one of those schemas would be chosen if it fitted its arguments better than the built-in one. In such
 * a statement, write pg_catalog before each function, and OPERATOR(pg_catalog.=) unless there is a built-in operator
 * for exactly the types of the operands. Do not read the catalogue in it. */

#include "db/postgresql/connection.h"

#define PG_SET_EMPTY_PATH "SET LOCAL search_path = ''"

/* Sets c->user_path from the present privileges. The functions below need that. */
int pg_user_path_load(PgConnection *c, Error *error);
/* The statement that sets the user path for the rest of the transaction, or until a rollback to a savepoint. */
void pg_user_path_put_set(const PgConnection *c, Buffer *b);
/* Gives the statements SQL between two that set the user path and the empty one. A savepoint that SQL may be rolled
 * back to must come before all three. */
char *pg_user_path_wrap(const PgConnection *c, const char *sql);
/* Like pg_query(), with the user path. */
int pg_query_with_user_path(PgConnection *c, const char *sql, const char *doing, PGresult **ret, Error *error);
/* What to do if RESULT has failed for want of a schema that the user path leaves out; else NULL. */
char *pg_user_path_advice(const PgConnection *c, const PGresult *result);

/* Whether values of TYPE may hold a regclass or another reg* type, whose text depends on the search path. */
bool pg_type_may_print_names(const char *type);
/* A condition for a WHERE clause, which is true. It empties the search path once the query is planned and before any
 * row is read, so that the query prints its values as the log does. */
#define PG_PRINT_WITH_EMPTY_PATH "(SELECT pg_catalog.set_config('search_path', '', true) IS NOT NULL)"
/* An expression that computes VALUE with USER_PATH and gives the text that it has with the empty one. */
void pg_put_printed_with_empty_path(Buffer *b, const char *value, const char *user_path);
