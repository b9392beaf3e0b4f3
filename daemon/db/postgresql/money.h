#pragma once

/* Finds the columns whose types are or contain money, and converts their values between PostgreSQL's spelling and plain
 * amounts. money_text.h describes both. */

#include "change/row.h"
#include "db/postgresql/connection.h"

/* A regular expression, as an SQL literal, that finds an amount other than zero in what pg_get_expr() prints. */
#define PG_MONEY_CONSTANT "'[$][0-9,.]*[1-9]'"

typedef struct PgMoney {
        char **layouts; /* for each column; NULL for one without money */
        size_t n_columns;
        unsigned digits; /* the decimal places of the database's currency */
        Buffer text;
} PgMoney;

/* TYPES has the OID of each column's type, as the text of an array. *ret is NULL if none has money, which the functions
 * below accept. Gives -ENOTCONN if lc_monetary has changed since C was opened. */
int pg_money_new(PgConnection *c, const char *types, PgMoney **ret, Error *error);
/* The same for those columns of TABLE that have amounts, by their types in the database's table with the OID ID. */
int pg_money_of_table(PgConnection *c, const char *id, const Table *table, PgMoney **ret, Error *error);
PgMoney *pg_money_free(PgMoney *m);
DEFINE_CLEANUP(PgMoney *, pg_money_free)

/* Notes in COLUMN, which is the one with this INDEX, whether its values are amounts, and converts its fill. */
void pg_money_describe(const PgMoney *m, size_t index, Column *column);

/* These convert N_ROWS rows, which lie one after the other, in place. The values are valid until the next call. */
void pg_money_to_amounts(PgMoney *m, const Table *table, Value *rows, size_t n_rows);
/* Returns NULL, or a value that this database's money cannot hold. The rows are of no use then. */
const Value *pg_money_from_amounts(PgMoney *m, Value *rows, size_t n_rows);

/* For PgHashedColumn.currency. */
static inline unsigned pg_money_currency(const PgMoney *m, size_t index) {
        return m && m->layouts[index] ? m->digits + 1 : 0;
}
