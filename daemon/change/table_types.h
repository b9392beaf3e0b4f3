#pragma once

/* The user types of a table, and the names by which its columns and those types refer to each other. */

#include "change/table.h"

/* Finds the type that TEXT, such as a Column.type, names or is an array of. NULL if it is no user type. */
UserType *table_find_type(const Table *t, const char *text);
/* NULL if there is none, or if ID is 0. */
UserType *table_type_by_id(const Table *t, uint64_t id);
/* Finds the type whose name collides with that of LIKE. NULL if there is none. */
UserType *table_type_by_name(const Table *t, const UserType *like);
/* Finds the form that T has of a type of another definition: by its id, or by its name if either has no id. */
UserType *table_type_counterpart(const Table *t, const UserType *type);

/* Whether TEXT_A in A and TEXT_B in B are one type. A user type stays the same when it is renamed, but not when another
 * takes its name. */
bool table_same_type(const Table *a, const char *text_a, const Table *b, const char *text_b);
/* The same for two collations, either of which may be NULL. */
bool table_same_collation(const Table *a, const char *name_a, const Table *b, const char *name_b);

/* Gives TYPE, which is one of T's, this name, and corrects the columns and types that refer to it. */
void table_rename_type(Table *t, UserType *type, const char *schema, const char *name);
void table_remove_type(Table *t, UserType *type);
/* Removes the types that no column needs, except the table's own row type. */
void table_prune_types(Table *t);
size_t table_count_types(const Table *t, UserTypeKind kind);

/* Describes the first difference between the types that both definitions have, as in "type mood was renamed to
 * feeling". Returns NULL if there is none but new labels. The caller frees the text. */
char *table_types_difference(const Table *before, const Table *now);
/* Whether a type of BEFORE was replaced, or was altered as user_type_changes_values() says. */
bool table_types_change_values(const Table *before, const Table *now);
bool table_types_gain_labels(const Table *before, const Table *now);
