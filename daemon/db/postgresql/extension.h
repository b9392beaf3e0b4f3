#pragma once

/* An extension's configuration table may hold rows of the extension's own beside the user's. Only the user's are
 * replicated, compared and removed; see source/postgresql/extension_tables.c. */

#include "base/strv.h"

/* SQL for the WHERE clause that chooses the user's rows of the table with this OID. It is NULL if all are the user's.
 */
#define PG_EXTENSION_CONDITION(oid)                                                                     \
        "(SELECT nullif(btrim(extcondition[array_position(extconfig, " oid ")]), '') FROM pg_extension" \
        " WHERE " oid " = ANY (extconfig) LIMIT 1)"

/* The condition that a row is among those which CLAUSE chooses, after the clause FROM. The clause may end in a comment.
 */
static inline char *pg_extension_rows(const char *from, const char *clause) {
        return xasprintf("(tableoid, ctid) IN (SELECT tableoid, ctid %s %s\n)", from, clause);
}
