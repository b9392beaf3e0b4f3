#pragma once

/* Builds the statements that write rows. sql_plan() decides how each column is used, and the other functions write
 * the SQL for the table's latest plan. An operand is written as PREFIX and then the parameter's number, from 1. */

#include "sink/sql/table.h"

typedef enum SqlVerb {
        SQL_INSERT,
        SQL_INSERT_NEW, /* inserts nothing if the key is taken */
        SQL_UPDATE,
        SQL_DELETE,
        SQL_FIND, /* gives a row for each that is found */
} SqlVerb;

/* For any operation but a truncate. */
SqlVerb sql_verb(const SqlTable *t, Operation op);

/* BEFORE and AFTER are as in a Change. An update with nothing to set becomes SQL_FIND. Fails if a value that is needed
 * is absent. The plan borrows the rows. */
int sql_plan(SqlTable *t, SqlVerb verb, const Value *before, const Value *after, Error *error);
/* Turns the written columns that an update cannot set into conditions, so that the update finds no row if one of
 * them has changed. */
void sql_plan_match_fixed(SqlTable *t);
/* Refuses what no text column can hold. */
int sql_plan_check_text(const SqlTable *t, Error *error);

static inline SqlVerb sql_plan_verb(const SqlTable *t) {
        return (SqlVerb) t->plan.shape[t->table->n_columns];
}

/* The place in the cache for the plan's statement. Valid until the next call. */
SqlStatement *sql_statement(SqlTable *t);
void sql_statement_done(const SqlTable *t, SqlStatement *statement);

static inline void sql_put_name(Buffer *b, const char *name) {
        buffer_put_quoted(b, name, '"');
}

ShortText sql_operand(const char *prefix, size_t parameter);

void sql_put_written_names(const SqlTable *t, Buffer *b);
void sql_put_written_values(const SqlTable *t, const char *prefix, Buffer *b);
/* INSERT INTO name (columns) SELECT values */
void sql_put_insert(const SqlTable *t, const char *prefix, Buffer *b);
/* UPDATE name AS t SET column = value, ..., without the fixed columns. Returns how many it sets. */
size_t sql_put_update(const SqlTable *t, const char *prefix, Buffer *b);
/* WHERE and what finds the row called `t`. Without a key, that is one of the rows that have all those values. */
void sql_put_where(const SqlTable *t, const char *prefix, Buffer *b);
/* The whole statement, for one row. */
void sql_put_statement(const SqlTable *t, const char *prefix, Buffer *b);

/* LEAD and the condition that the row called `t` is this server's; nothing if all are. Needs no plan. */
void sql_put_own_condition(const SqlTable *t, const char *lead, Buffer *b);
/* FROM and WHERE for all rows of this server. Needs no plan. */
void sql_put_own_rows(const SqlTable *t, Buffer *b);

/* Checks the outcome of a statement that should affect one row, and has affected N_ROWS. -ENOENT and -EEXIST are
 * conflicts. */
int sql_check_outcome(const SqlTable *t, SqlVerb verb, uint64_t n_rows, Error *error);

static inline bool sql_is_conflict(int r) {
        return r == -ENOENT || r == -EEXIST;
}
