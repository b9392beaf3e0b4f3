#pragma once

/* The WAL does not describe a table again when one of its types is altered, and it prints a value by the form that the
 * type had when the row was written. This finds the changes that may have been written under a form that the prep file
 * does not have.
 *
 * - An enum's value shows that by itself: its label is unknown, or has got its name only after the row was written.
 * - A composite's value does not, since its fields have no names. So the source is asked whether any composite has
 *   gained or lost a field. One answer covers all transactions that had committed by then.
 * - Nor does a label that has just taken another's name. The next poll has its table repaired, but until then a sender
 *   would stop at a conflict if the label identifies the row. So the source is asked about such enums too. */

#include "change/change.h"
#include "config/prep.h"
#include "db/postgresql/connection.h"

typedef struct TypeGuard {
        char *composites;              /* the text of an array of their OIDs; NULL until it is needed */
        uint64_t n_events;             /* how many fields they have gained and lost, by the prep file */
        char *label_ids, *label_names; /* the texts of two arrays, for the enums that may identify rows */
        char *snapshot;                /* of the last answer that has agreed with the prep file */
} TypeGuard;

/* Also needed whenever other tables are known. */
void type_guard_done(TypeGuard *guard);
/* Whether type_guard_check() is needed for the changes of T that have the definition TABLE. */
bool type_guard_is_needed(const PrepTable *t, const Table *table);
/* Returns 1 if the types that the source is asked about had the forms of KNOWN when TRANSACTION committed, and 0 if one
 * may have had another. */
int type_guard_check(TypeGuard *guard, PgConnection *c, const PrepServer *known, const Transaction *transaction,
                     Error *error);

/* The columns of one definition whose values have to be looked at. */
typedef struct TypedColumns TypedColumns;

/* Returns NULL if there are none. TABLE must outlive the result. Its changes were made after the table had the
 * definition BEFORE, which may lack some of its types. */
TypedColumns *typed_columns_new(const Table *table, const Table *before);
TypedColumns *typed_columns_free(TypedColumns *columns);
/* Whether the values of CHANGE were written under the definition's forms of their types. FROM gives each column's place
 * in the rows. */
bool typed_columns_fit(const TypedColumns *columns, const Change *change, const size_t *from);
